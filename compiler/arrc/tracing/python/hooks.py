"""What rewritten code calls. Outside a trace, each does just what Python would."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from arrc.diagnostics import Located
from arrc.tracing import GRAPH, Symbolic, holds_traced
from arrc.tracing.captures import note_call
from arrc.tracing.draws import draw, is_random
from arrc.tracing.graph import Retrace, current, owner_of
from arrc.tracing.python import comprehensions, iteration
from arrc.tracing.python.branches import both, catching, choose, either, negate, raised, truth
from arrc.tracing.python.heap import is_record, is_users
from arrc.tracing.python.loops import for_loop, while_loop
from arrc.tracing.python.parallel import Dependent
from arrc.tracing.python.rewrite import rewritten
from arrc.tracing.registry import FUNCTIONS, METHODS, name_of
from arrc.tracing.values import Traced, fail, invoke_implementation, label, operation, traced

__all__ = [
    "REFUSALS",
    "both",
    "branch",
    "callee",
    "catching",
    "consumer",
    "either",
    "for_loop",
    "indexable",
    "iterable",
    "made",
    "negate",
    "raised",
    "truth",
    "while_loop",
]

branch = choose
# No `except` of the user's catches these.
REFUSALS = (Located, Retrace, Dependent)

_ZEROED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}


def callee(function: Any) -> Any:
    """What to call in place of a function, so that it takes traced values."""
    if (g := GRAPH.get()) is None:
        return function
    kind, owner = type(function), getattr(function, "__self__", None)
    if kind is FunctionType and is_users(function.__module__):
        note_call(g, function)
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
    return function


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
        plain = (list(arg) if isinstance(arg, iteration.Items) else arg for arg in args)
        return callee(function)(*plain, **kwargs)

    return call


def consumer(function: Any, iterable: Any, keeps: Any, element: Callable[[Any], Any]) -> Any:
    """`function`, with a comprehension as its first argument."""

    def call(**kwargs: Any) -> Any:
        items: Any = GRAPH.get() and operation(iteration.items_of)(iterable)
        if items and function is sum and not kwargs:
            total = rewritten(comprehensions.total, sys.modules[__name__])
            return total(iterable, keeps or (lambda _: True), element)
        stacks = items and not keeps and any(function is each for each in comprehensions.STACKING)
        if not stacks or (rows := comprehensions.stacked(items, element)) is None:
            rows = [element(item) for item in iterable if not keeps or keeps(item)]
        return callee(function)(rows, **kwargs)

    return call


def made(value: Any, site: int, name: str = "") -> Any:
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
        return value[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        lifts = isinstance(self.value, np.ndarray) and holds_traced((key, item))
        (operation(traced)(self.value) if lifts else self.value)[key] = item

    def __delitem__(self, key: Any) -> None:
        del self.value[key]
