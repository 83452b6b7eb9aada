"""What rewritten code calls. Outside a trace, each does just what Python would."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from arrc.diagnostics import Located
from arrc.tracing import GRAPH, Symbolic, holds_traced
from arrc.tracing.draws import draw, is_random
from arrc.tracing.graph import Graph, Retrace, current, owner_of
from arrc.tracing.python import comprehensions, iteration
from arrc.tracing.python.branches import (
    both,
    bound,
    catching,
    choose,
    either,
    identical,
    negate,
    printed,
    raised,
    truth,
)
from arrc.tracing.python.heap import installed_package, is_record, is_users
from arrc.tracing.python.lists import TracedList, refuse
from arrc.tracing.python.loops import for_loop, while_loop
from arrc.tracing.python.parallel import Dependent
from arrc.tracing.python.rewrite import rewritten
from arrc.tracing.registry import FUNCTIONS, METHODS, name_of
from arrc.tracing.values import (
    BINARY_OPERATORS,
    Array,
    NeedsList,
    Traced,
    Unknown,
    fail,
    invoke_implementation,
    label,
    operation,
    traced,
)

__all__ = [
    "REFUSALS",
    "both",
    "bound",
    "branch",
    "callee",
    "catching",
    "collected",
    "consumer",
    "contains",
    "either",
    "for_loop",
    "identical",
    "indexable",
    "iterable",
    "listed",
    "made",
    "methods",
    "negate",
    "printed",
    "raised",
    "truth",
    "while_loop",
]

branch = choose
# No `except` of the user's catches these.
REFUSALS = (Located, Retrace, Dependent, NeedsList)

_UNDERSTOOD = ("arrc", "arrkernel", "builtins", "functools", "_functools", "dataclasses")
_ZEROED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}


def callee(function: Any) -> Any:
    """What to call in place of a function, so that it takes traced values."""
    if (g := GRAPH.get()) is None:
        return function
    kind, owner = type(function), getattr(function, "__self__", None)
    if kind is FunctionType and is_users(function.__module__):
        _note_call(g, function)
        return rewritten(function, sys.modules[__name__])
    if kind is MethodType and is_users(getattr(function, "__module__", None)):
        return MethodType(callee(function.__func__), owner)
    if getattr(kind, "traces_in_place", False):  # a `jit` function, or a method that is one
        return callee(function.__wrapped__)
    if kind is MethodType and getattr(type(function.__func__), "traces_in_place", False):
        return MethodType(callee(function.__func__), owner)
    if kind is type and is_users(function.__module__) and function.__new__ is object.__new__:
        return functools.partial(_construct, function)
    if kind is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if kind is np.vectorize:
        return _either_way(function, functools.partial(FUNCTIONS[kind.__call__], function))
    if is_record(function) and isinstance(getattr(kind, "__call__", None), FunctionType):  # noqa: B004
        return callee(function.__call__)
    if kind is BuiltinMethodType and type(owner) is list and function.__name__ == "sort":
        return lambda **options: owner.__setitem__(slice(None), callee(sorted)(owner, **options))
    if function is abs:
        return lambda x: callee(x.__abs__)() if is_record(x) else abs(x)
    if function is map or function is filter or function is functools.reduce:
        site = g.places.here()[0]
        return lambda f, *rest: function(f and (lambda *xs: made(callee(f)(*xs), site)), *rest)
    if is_random(function):
        return functools.partial(draw, function)
    if function is next and g.scope.owner:
        fail("`next` cannot be called in a branch or a loop that data controls")
    if kind is BuiltinMethodType and type(owner) is np.ndarray and function.__name__ in METHODS:
        return _either_way(function, functools.partial(METHODS[function.__name__], owner))
    if (
        isinstance(function, Hashable)
        and kind is not np.ufunc
        and function in FUNCTIONS
        and not _is_operator(function)
    ):
        return _either_way(_ZEROED.get(function, function), FUNCTIONS[function])
    module = getattr(function, "__module__", None) or getattr(kind, "__module__", "")
    if not is_users(module) and module.partition(".")[0] not in _UNDERSTOOD:
        return functools.partial(_call_library, function)
    return function


def _note_call(g: Graph, function: FunctionType) -> None:
    """What an installed package captures matters only once one of its functions is called."""
    package = installed_package(function.__globals__.get("__name__"))
    if is_users(package) and package not in g.plan.packages:
        g.plan.packages.add(package)
        raise Retrace


def _call_library(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Some library functions work on traced values by chance. Names those that do not."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        lacks_value = isinstance(error, Unknown) or isinstance(error.__cause__, Unknown)
        plain = isinstance(error, TypeError | ValueError) and not isinstance(error, Located)
        if not (lacks_value or (plain and holds_traced((args, kwargs)))):
            raise
    named = function if hasattr(function, "__name__") else type(function)
    return fail(
        f"`{name_of(named)}` is not available on traced values",
        "Write it with NumPy's functions or a loop, or call it outside `jit`.",
    )


def _is_operator(function: Any) -> bool:
    """These reach the registry through a traced value's own methods."""
    return getattr(function, "__module__", None) == "_operator"


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = object.__new__(kind)
    callee(instance.__init__)(*args, **kwargs)
    return instance


def _either_way(plain: Any, implementation: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if holds_traced((args, kwargs)) or getattr(implementation, "always", False):
            return invoke_implementation(name_of(plain), implementation, *args, **kwargs)
        return plain(*args, **kwargs)

    return call


def iterable(function: Any) -> Any:
    """As `callee`, in the header of a `for` loop."""

    def call(*args: Any, **kwargs: Any) -> Any:
        items = GRAPH.get() and operation(iteration.combined)(function, args, kwargs)
        if items:
            return items
        plain = (_plain(arg) if isinstance(arg, iteration.Items) else arg for arg in args)
        return callee(function)(*plain, **kwargs)

    return call


def _plain(items: iteration.Items) -> Any:
    return iter(items) if items.count == iteration.ENDLESS else list(items)


def collected(iterable: Any, keeps: Any, element: Callable[[Any], Any], result: Any) -> Any:
    """A list comprehension, which starts from an empty `result`."""
    if GRAPH.get() is None:
        return [element(item) for item in iterable if not keeps or keeps(item)]
    extend = rewritten(comprehensions.extend, sys.modules[__name__])
    extend(result, iterable, keeps or (lambda _: True), element)
    return result


def listed(value: Any, site: int) -> Any:
    """Notes where a new list comes from, or traces it if compiled code will change it."""
    if type(value) is list and (g := GRAPH.get()):
        if site in (g.plan.lists or ()):
            return operation(TracedList.of)(value)
        g.lists[id(value)] = value, site
    return value


def contains(item: Any, container: Any) -> Any:
    """`item in container`, of which Python would make a `bool`."""
    if isinstance(container, Array | TracedList):
        return truth(container.__contains__(item))
    if isinstance(item, Array) and type(container) is np.ndarray:
        return truth((item == container).any())
    if type(container) in (list, tuple, set, range) and holds_traced((item, container)):
        if isinstance(container, range) and isinstance(item, Array):
            return contains(item, np.array(container))
        return FUNCTIONS[any](each is item or each == item for each in container)
    return item in container


def consumer(function: Any, iterable: Any, keeps: Any, element: Any, site: int) -> Any:
    """`function`, with a comprehension as its first argument."""

    def call(**kwargs: Any) -> Any:
        if getattr(function, "__name__", "") in ("any", "all", "next"):
            search = comprehensions.SEARCHES.get(function) if GRAPH.get() else None
            if search:
                run = rewritten(search, sys.modules[__name__])
                return run(iterable, keeps or (lambda _: True), element)
            return function((element(x) for x in iterable if not keeps or keeps(x)), **kwargs)
        items: Any = GRAPH.get() and operation(iteration.items_of)(iterable)
        if items and function is sum and not kwargs:
            total = rewritten(comprehensions.total, sys.modules[__name__])
            return total(iterable, keeps or (lambda _: True), element)
        stacks = items and not keeps and any(function is each for each in comprehensions.STACKING)
        if not stacks or (rows := comprehensions.stacked(items, element)) is None:
            rows = collected(iterable, keeps, element, listed([], site))
        return callee(function)(rows, **kwargs)

    return call


def made(value: Any, site: Hashable, name: str = "") -> Any:
    """Notes where a NumPy array comes from, or traces it if compiled code will write to it."""
    if (g := GRAPH.get()) is None:
        return value
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        owner = owner_of(value)
        if id(owner) not in g.sites and not g.memo["captured"].holds_memory(owner):
            if site in g.plan.lifted:
                return _lifted(value, name)
            g.sites[id(owner)] = owner, site
    elif type(value) in (tuple, list) and value and type(value[0]) is np.ndarray:
        parts = [made(part, site) for part in value]
        if any(new is not old for new, old in zip(parts, value)):
            return type(value)(parts)
    elif name and isinstance(value, Symbolic):
        label(value, name)
    return value


@operation
def _lifted(value: Any, name: str) -> Any:
    result = traced(value).copy(order="K")
    label(result, name)
    return result


def methods(value: Any) -> Any:
    """What to take an attribute of, or put on an operator's left, in place of a value."""
    if (g := GRAPH.get()) is None:
        return value
    if type(value) is str and g.memo.get("message"):
        return _Template(value)
    return _Methods(value) if is_record(value) else value


class _Template(str):
    """In a message, `%` leaves its fields as they are if it has no values for them."""

    def __mod__(self, values: Any) -> str:
        return str(self) if holds_traced(values) else str(self) % values


class _Methods:
    """Python would call the properties and operators of a user's class without `callee`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, "value")
        found = inspect.getattr_static(type(value), name, None)
        return callee(found.fget)(value) if type(found) is property else getattr(value, name)


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: _Methods, other: Any) -> Any:
        value = object.__getattribute__(self, "value")
        own = getattr(type(value), name, None)
        if own and (type(other) is type(value) or not isinstance(other, type(value))):
            result = callee(own)(value, other)
            if result is not NotImplemented:
                return result
        return getattr(operator, name)(value, other)

    return method


for _name in BINARY_OPERATORS:
    setattr(_Methods, f"__{_name}__", _forwarded(f"__{_name}__"))


def indexable(value: Any) -> Any:
    """What to subscript in place of a value, so that the subscript may be traced."""
    kind = type(value)
    if kind in (np.ndarray, list, tuple) or (
        kind in FUNCTIONS and kind.__module__[:5] == "numpy" and not isinstance(value, np.generic)
    ):
        return _Indexable(value) if GRAPH.get() else value
    return value


class _Indexable:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getitem__(self, key: Any) -> Any:
        value = self.value
        if not holds_traced(key):
            return value[key]
        if isinstance(value, np.ndarray):
            return operation(traced)(value)[key]
        if not isinstance(value, list | tuple):
            return invoke_implementation("subscript", FUNCTIONS[type(value)], key)
        numbers = set(map(type, value)) in ({int}, {float}, {bool})
        if numbers and isinstance(key, Traced) and not current().assumptions.example(key._atom):
            return Traced(traced(np.array(value))[key]._atom, weak=True)
        self._check_known(key)
        return value[key]

    @operation
    def _check_known(self, key: Any) -> None:
        g, scalar = current(), isinstance(key, Traced) and not key.ndim
        if isinstance(self.value, list) and scalar and not g.assumptions.specialise(key._atom):
            refuse(g, self.value, "data decides which item of a list this is")

    def __setitem__(self, key: Any, item: Any) -> None:
        self._check_known(key)
        lifts = isinstance(self.value, np.ndarray) and holds_traced((key, item))
        (operation(traced)(self.value) if lifts else self.value)[key] = item

    def __delitem__(self, key: Any) -> None:
        del self.value[key]
