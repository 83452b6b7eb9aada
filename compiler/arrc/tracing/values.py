"""The values that traced code handles: they look like NumPy's, and add to the graph instead.

What each operator, method and function does with them is in the `registry`.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from arrc.diagnostics import CompileError, Located
from arrc.ir.types import BOOL, F64, I64, U64, Atom, Const, Scalar, Var
from arrc.stage import trees
from arrc.tracing import Symbolic, arrays, holds_traced
from arrc.tracing.graph import Graph, Shape, current
from arrc.tracing.registry import ATTRIBUTES, FUNCTIONS, METHODS, name_of
from arrc.tracing.scalars import Operand, promoted
from arrc.tracing.source_spans import TracingError
from arrc.tracing.views import Base, View
from arrc.values.leaves import as_array

P = ParamSpec("P")
T = TypeVar("T")

_MAX_LIST = 256

BINARY_OPERATORS = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)


def operation(function: Callable[P, T]) -> Callable[P, T]:
    """Gives what `function` adds to the graph the place, and the name, that its caller wrote."""

    @functools.wraps(function)
    def located(*args: P.args, **kwargs: P.kwargs) -> T:
        g = current()
        outer, (g.span, name) = g.span, g.places.here()
        if g.span is not outer:
            g.reordered = False
        try:
            result = function(*args, **kwargs)
        finally:
            g.span = outer
        label(result, name)
        return result

    return located


def label(value: object, name: str) -> None:
    for leaf in trees.leaves(value) if name else ():
        whole = isinstance(leaf, Traced) and (leaf._view is None or leaf._view.is_whole)
        if whole and isinstance(leaf._value, Var) and not leaf._value.name:
            leaf._value.name = name


_signature = functools.cache(inspect.signature)


@operation
def invoke_implementation(name: str, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls an entry of the registry."""
    out = kwargs.pop("out") if "out" in kwargs and "out" not in _signature(run).parameters else None
    if any(isinstance(arg, Proxy) for arg in args) and not hasattr(run, "takes_proxies"):
        args = tuple(arg.resolved() if isinstance(arg, Proxy) else arg for arg in args)
    g = current()
    g.depth += 1
    try:
        result = run(*args, **kwargs)
    except (TypeError, ValueError, IndexError, ArithmeticError) as error:
        if isinstance(error, Located):
            raise
        problem = str(error).removeprefix(f"{getattr(run, '__qualname__', '')}() ")
        g.fail(f"`{name}` on traced values: {problem}")
    finally:
        g.depth -= 1
    return result if out is None else FUNCTIONS[np.copyto](out, result) or out


def _operator(function: Any, reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        operands = args[::-1] if reflected else args
        return invoke_implementation(function.__name__, FUNCTIONS[function], *operands)

    return method


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _operator(plain), _operator(plain, reflected=True), _operator(in_place)


class _NoAttribute(CompileError, AttributeError):
    """Libraries look for attributes with `hasattr`."""


class Array(Symbolic):
    """What real and complex traced values have in common: NumPy's interface."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("lshift")
    __rshift__, __rrshift__, __irshift__ = _operators("rshift")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __divmod__, __rdivmod__ = _operator(divmod), _operator(divmod, reflected=True)
    __lt__, __gt__ = _operator(operator.lt), _operator(operator.gt)
    __le__, __ge__ = _operator(operator.le), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(operator.abs), _operator(operator.invert)
    __getitem__, __setitem__ = _operator(operator.getitem), _operator(operator.setitem)
    __contains__, __round__ = _operator(operator.contains), _operator(round)

    def __getattr__(self, name: str) -> Any:
        if name == "real":  # often asked for, and needs no place
            return trees.leaves(self)[0]
        if name in ATTRIBUTES:
            return invoke_implementation(name, ATTRIBUTES[name], self)
        if name in METHODS:
            return functools.partial(invoke_implementation, name, METHODS[name], self)
        span = None if name.startswith("_") else current().places.here()[0]
        raise _NoAttribute(f"`.{name}` is not available on traced values", span)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
        else:
            invoke_implementation(name, FUNCTIONS[setattr], self, name, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if method == "__call__" and ufunc in FUNCTIONS:
            out = kwargs.pop("out", [None])
            given = {} if out[0] is None else {"out": out if len(out) > 1 else out[0]}
            return invoke_implementation(name, FUNCTIONS[ufunc], *args, **kwargs, **given)
        if (run := FUNCTIONS.get(getattr(np.ufunc, method))) is None:
            fail(f"`{name}` is not available on traced values")
        if method != "__call__" and "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        return invoke_implementation(name, run, ufunc, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in FUNCTIONS:
            fail(
                f"`{name_of(function)}` is not available on traced values",
                "Write it with other NumPy functions or a loop, or call it outside `jit`.",
            )
        return invoke_implementation(name_of(function), FUNCTIONS[function], *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(known(self), dtype)

    def __bool__(self) -> bool:
        return bool(known(self if self.dtype == bool else self != 0))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            fail(f"an integer is needed here, not {self.dtype}")
        return int(known(self))

    def __int__(self) -> int:
        return int(known(self))

    def __float__(self) -> float:
        return float(known(self))

    def __hash__(self) -> int:
        return hash(known(self))

    def __format__(self, spec: str) -> str:
        counts = self.dtype.kind in "iub" and not self.ndim and not current().memo.get("message")
        return format(known(self), spec) if counts else repr(self)

    def __len__(self) -> int:
        if not self.ndim:
            fail("this traced value is a scalar, so it has no length and no parts")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__


class Traced(Array):
    """An array or a scalar of a function that `jit` is compiling. It has a type, but no value.

    An array is a `_view` of a mutable base. A scalar is just its `_value`, and is `_weak` if it is
    one of Python's numbers.
    """

    __slots__ = ("_scope", "_value", "_view", "_weak")

    def __init__(self, value: Atom | View, weak: bool = False) -> None:
        g = current()
        if not isinstance(value, View) and value.shape:
            value = View.of(Base(value, g.scope, g.span, row_major=not g.reordered))
        self._view = value if isinstance(value, View) else None
        self._value = value.base.initial if isinstance(value, View) else value
        self._weak, self._scope = weak, g.scope

    def __repr__(self) -> str:
        return f"<traced {'[]' * self.ndim}{self.dtype}>"

    @property
    def _atom(self) -> Atom:
        """What it holds now."""
        g = self._graph()
        return self._view.read(g) if self._view else self._value

    @property
    def _shape(self) -> Shape:
        return self._view.shape if self._view else ()

    def _graph(self) -> Graph:
        g, scope = current(), self._scope
        if not (scope.is_open and scope.graph is g):
            owner = (
                "branch or loop" if scope.owner else "lambda" if scope.level else "`jit` function"
            )
            g.fail(
                f"this traced value has escaped from the {owner} in which it was made",
                f"That was traced at {scope.span}. Return the value from it instead.",
            )
        return g

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.scalar.dtype

    @property
    def ndim(self) -> int:
        return len(self._view.axes) if self._view else 0


class EitherInteger(Traced):
    """A narrow NumPy integer, which stands for one of Python's if `_python` is true."""

    __slots__ = ("_python",)

    def __init__(self, value: Any, python: Any) -> None:
        super().__init__(traced(value)._atom)
        self._python = python


class NeedsList(BaseException):
    """The argument of this name has to be traced as a list, item by item."""


class ListArray(Traced):
    """An array that stands for lists `_depth` deep, perhaps of Python's own `_numbers`.

    If it is part of an `_argument`, what only a list can do starts again with the list itself.
    """

    __slots__ = ("_argument", "_depth", "_numbers")

    def __init__(self, array: Traced, depth: int, numbers: bool, argument: str = "") -> None:
        assert array._view
        super().__init__(array._view)
        self._depth, self._numbers, self._argument = depth, numbers, argument

    def as_list(self) -> NoReturn:
        g = current()
        count = g.assumptions.example(g.product(self._shape[: self._depth]))
        if self._argument and count and 0 < count.value <= _MAX_LIST:
            raise NeedsList(self._argument)
        fail("this list is an array in compiled code, which cannot do that", "Use NumPy's arrays.")

    def __setitem__(self, key: Any, value: Any) -> None:
        new, old = traced(value), super().__getitem__(key)
        if isinstance(new, Traced) and new._view and old._view and new._view.same_as(old._view):
            return  # as `rows[i] += x` ends
        if old.ndim or new.ndim or new.dtype != self.dtype:
            self.as_list()
        super().__setitem__(key, value)

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(key, slice) and self.ndim == 1:
            part = part.copy()
        if isinstance(key, tuple | list) or not (isinstance(key, slice) or part.ndim < self.ndim):
            return part
        if depth := self._depth - (self.ndim - part.ndim):
            return ListArray(part, depth, self._numbers, self._argument)
        return self.as_item(part)

    def as_item(self, value: Any) -> Any:
        return Traced(value._atom, weak=True) if self._numbers and not value.ndim else value


class Proxy(Symbolic):
    """Stands for a Python object that is no array, but that NumPy can make one of."""

    def resolved(self) -> Any:
        raise NotImplementedError

    __array_ufunc__, __array_function__ = Array.__array_ufunc__, Array.__array_function__


class Complex(Array, trees.Branch):
    """A complex array or scalar is a pair of real ones, which have one shape."""

    __slots__ = ("_imag", "_real")

    def __init__(self, real: Any, imag: Any) -> None:
        self._real, self._imag = real, imag

    def __repr__(self) -> str:
        return f"<traced {'[]' * self.ndim}{self.dtype}>"

    def parts(self) -> Sequence[Any]:
        return self._real, self._imag

    def with_parts(self, parts: Sequence[Any]) -> Complex:
        return Complex(*parts)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self._real.dtype, np.complex64)

    @property
    def ndim(self) -> int:
        return int(self._real.ndim)


@operation
def fail(message: str, *hints: str) -> NoReturn:
    """Refuses the expression that the user's code is evaluating."""
    current().fail(message, *hints)


class Unknown(TracingError):
    """Python has asked for what only the compiled code will know."""


@operation
def known(value: Any) -> Any:
    """The number that a scalar is in this call. The code is then specialised to it."""
    if isinstance(value, Traced) and not value.ndim:
        if constant := current().assumptions.specialise(value._atom):
            return constant.value if value._weak else value.dtype.type(constant.value)
    elif not isinstance(value, Symbolic):
        return value
    raise Unknown(
        "Python needs this value now, but it is known only when the compiled code runs",
        current().span,
        "Use NumPy's functions on it, and `np.where` for a condition on each element. A function",
        "whose source Python cannot find needs `ops.cond`, `ops.while_loop` and `ops.use`.",
    )


def size_value(atom: Atom) -> Any:
    """A size or a position as Python's integer, which is traced unless it is constant."""
    return atom.value if isinstance(atom, Const) else Traced(atom, weak=True)


def operand(value: Any) -> Operand:
    """What a real value holds now."""
    real = traced(value)
    if not isinstance(real, Traced):
        current().fail("complex numbers are not available here", "Use `.real` and `.imag`.")
    return Operand(real._atom, real._weak and real.dtype != bool)


def traced(value: Any) -> Any:
    """A traced value as it is; else a number, an array or nested lists as one."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Proxy):
        return traced(value.resolved())
    g = current()
    if type(value) is complex:
        return Complex(traced(value.real), traced(value.imag))
    if type(value) in (bool, float):
        return Traced(Const(F64 if type(value) is float else BOOL, value), weak=True)
    if type(value) is int:
        type_ = next((t for t in (I64, U64) if t.lowest <= value <= t.highest), F64)
        return Traced(Const(type_, value), weak=True)
    if holds_traced(value) and isinstance(value, list | tuple):
        return FUNCTIONS[np.array](value)
    try:
        data = as_array(value, "this value")
        if data.dtype.kind == "c":
            return Complex(traced(data.real[()]), traced(data.imag[()]))
        atom = g.constant(data)
    except (TypeError, ValueError) as error:
        g.fail(str(error))
    if not isinstance(value, np.ndarray):
        return Traced(atom)
    return Traced(View.of(Base(atom, g.root, None, data.flags.c_contiguous, source=data)))


def operands(tree: Any) -> list[Operand]:
    return [operand(leaf) for leaf in trees.leaves(tree)]


def atoms(tree: Any) -> list[Atom]:
    return [atom for atom, _ in operands(tree)]


def wrapped(like: Any, new: Iterable[Atom]) -> Any:
    """Traced values of these atoms, structured as `like`."""
    return trees.rebuild(like, map(Traced, new))


def described(tree: Any) -> str:
    return trees.outline(tree, lambda leaf: "[]" * traced(leaf).ndim + str(traced(leaf).dtype))


def position(value: Any, what: str = "an index") -> Atom:
    g, index = current(), operand(value).atom
    if not index.scalar.is_integer or index.shape:
        g.fail(
            f"{what} must be an integer, not {'an array' if index.shape else index.scalar.dtype}"
        )
    return g.convert(index, I64)


def positions(given: Any, what: str = "an index") -> Shape:
    """An index or a shape, given as one integer or as several."""
    several = isinstance(given, tuple | list) or getattr(given, "ndim", 0) == 1
    parts = given if several else (given,)
    return tuple(position(part, what) for part in parts)


def scalar_of(value: Any, type: Scalar, what: str) -> Atom:
    found = atoms(value)
    if trees.children(value) is not None or found[0].type is not type:
        current().fail(f"{what} must be a single {type.dtype}, but is {described(value)}")
    return found[0]


def where(condition: Any, then: Any, otherwise: Any) -> Traced:
    g, choices = current(), [operand(then), operand(otherwise)]
    type = promoted(choices)
    picked = (arrays.converted(g, choice, type) for choice in choices)
    return Traced(arrays.where(g, arrays.converted(g, operand(condition), BOOL), *picked))
