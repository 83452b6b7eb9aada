"""The values that traced code handles: they look like NumPy's, and add to the graph instead."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from arrc.ir.types import BOOL, F64, I64, U64, Atom, Const, Scalar, Var
from arrc.stage import trees
from arrc.tracing import Symbolic, arrays, holds_traced, indexing
from arrc.tracing.graph import Shape, current
from arrc.tracing.monoids import reduced
from arrc.tracing.products import matrix_product
from arrc.tracing.scalars import Operand, promoted, specialise
from arrc.values.leaves import as_array, element_type

P = ParamSpec("P")
T = TypeVar("T")


def operation(function: Callable[P, T]) -> Callable[P, T]:
    """Gives what `function` adds to the graph the place, and the name, that its caller wrote."""

    @functools.wraps(function)
    def located(*args: P.args, **kwargs: P.kwargs) -> T:
        g = current()
        outer, (g.span, name) = g.span, g.places.here()
        try:
            result = function(*args, **kwargs)
        finally:
            g.span = outer
        label(result, name)
        return result

    return located


def label(value: object, name: str) -> None:
    for leaf in trees.leaves(value) if name else ():
        if isinstance(leaf, Traced) and isinstance(leaf._atom, Var) and not leaf._atom.name:
            leaf._atom.name = name


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Traced:
        operands = [operand(arg) for arg in (args[::-1] if reflected else args)]
        result = _apply(ufunc, operands)
        return Traced(result, all(weak for _, weak in operands) and result.scalar is not BOOL)

    return operation(method)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


def _apply(ufunc: np.ufunc, operands: Sequence[Operand]) -> Atom:
    g = current()
    if ufunc is np.matmul:
        return matrix_product(g, *(atom for atom, _ in operands))
    rule, types = specialise(g, ufunc, operands)
    return arrays.apply_as(g, rule, operands, types)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Traced:
        g, array = current(), operand(self).atom
        axes = list(range(len(array.shape)))
        if axis is None:
            rows: Atom = arrays.flat(g, array)
        elif not isinstance(axis, int | np.integer) or not -len(axes) <= axis < len(axes):
            g.fail(f"an array of {len(axes)} dimensions has no axis {axis}")
        else:
            axes = [axes.pop(axis), *axes]
            rows, axes = arrays.transpose(g, array, [*axes[1:], axes[0]]), axes[:1]
        total = reduced(g, ufunc, rows)
        if keepdims:
            key = [None if k in axes else indexing.Range() for k in range(len(array.shape))]
            total = indexing.subscript(g, total, key)
        return Traced(total)

    return operation(method)


def _refusal(message: str, *hints: str) -> Callable[..., Any]:
    def method(*_: Any, **__: Any) -> NoReturn:
        current().fail(message, *hints)

    return operation(method)


class Traced(Symbolic):
    """An array or a scalar of a function that `jit` is compiling. It has a type, but no value."""

    __slots__ = ("_atom", "_scope", "_weak")

    def __init__(self, atom: Atom, weak: bool = False) -> None:
        self._atom, self._weak, self._scope = atom, weak, current().scope

    def __repr__(self) -> str:
        return f"<traced {type_name(self._atom)}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._atom.scalar.dtype

    @property
    def ndim(self) -> int:
        return len(self._atom.shape)

    @property
    @operation
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(_size, operand(self).atom.shape))

    @property
    @operation
    def size(self) -> Any:
        return _size(current().product(operand(self).atom.shape))

    @operation
    def astype(self, dtype: Any) -> Traced:
        g = current()
        try:
            type = element_type(np.dtype(dtype), "the type")
        except TypeError as error:
            g.fail(str(error))
        return Traced(arrays.converted(g, Operand(operand(self).atom), type))

    @operation
    def reshape(self, *shape: Any) -> Traced:
        sizes = positions(shape[0] if len(shape) == 1 else shape, "a size")
        return Traced(arrays.reshape(current(), operand(self).atom, sizes))

    def ravel(self) -> Traced:
        return self.reshape(-1)

    @operation
    def transpose(self, *axes: Any) -> Traced:
        rank = self.ndim
        order = [int(k) + rank * (k < 0) for k in np.ravel(axes)] or list(range(rank))[::-1]
        if sorted(order) != list(range(rank)):
            current().fail(f"{tuple(order)} is no order of {rank} axes")
        return Traced(arrays.transpose(current(), operand(self).atom, order))

    T = property(transpose)

    sum, prod = _reduction(np.add), _reduction(np.multiply)
    min, max = _reduction(np.minimum), _reduction(np.maximum)
    any, all = _reduction(np.logical_or), _reduction(np.logical_and)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        floats = self if self.dtype.kind == "f" else self.astype(np.float64)
        return floats.sum(axis, keepdims=keepdims) / (
            self.size if axis is None else self.shape[axis]
        )

    def round(self) -> Any:
        return np.rint(self) if self.dtype.kind == "f" else self

    def clip(self, min: Any = None, max: Any = None) -> Any:
        above = self if min is None else np.maximum(self, min)
        return above if max is None else np.minimum(above, max)

    @operation
    def __getitem__(self, key: Any) -> Traced:
        parts = [_part(part) for part in (key if isinstance(key, tuple) else (key,))]
        return Traced(indexing.subscript(current(), operand(self).atom, parts))

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __hash__ = object.__hash__

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    @operation
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            current().fail(
                f"`{ufunc.__name__}.{method}` is not available on traced values",
                "See `ops.fold`, `ops.scanl1` and `ops.permute`.",
            )
        if kwargs:
            current().fail(
                f"on traced values, `{ufunc.__name__}` takes no `{next(iter(kwargs))}`",
                "Nothing is changed in place: for `a += b` on a NumPy array, write `a = a + b`.",
            )
        if ufunc is np.divmod:
            return Traced.__divmod__(*map(traced, args))
        return Traced(_apply(ufunc, [operand(arg) for arg in args]))

    @operation
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if function is np.where and len(args) == 3:
            return where(*args)
        if name in ("shape", "size", "ndim") and len(args) == 1:
            return getattr(args[0], name)
        if name not in _METHODS:
            path = f"{function.__module__}.{name}".replace("numpy", "np", 1)
            current().fail(f"`{path}` is not available on traced values; see `arrkernel.ops`")
        method = getattr(traced(args[0]), name)
        try:
            inspect.signature(method).bind(*args[1:], **kwargs)
        except TypeError as error:
            current().fail(f"`np.{name}` on traced values: {error}")
        return method(*args[1:], **kwargs)

    __bool__ = _refusal(
        "a traced value is not known while Python runs, so Python cannot branch on it",
        "For `if`, use `ops.cond(p, a, b)`; for `and`, `or` and `not`, use `&`, `|` and `~`;",
        "for `while`, use `ops.while_loop`; for `min` and `max`, `np.minimum` and `np.maximum`.",
    )
    __index__ = __int__ = __float__ = __complex__ = __array__ = __round__ = _refusal(
        "a traced value is not known while Python runs, so it cannot become a number or an ndarray",
        "Use `x.astype(np.float32)` for `np.float32(x)`, `np.exp` for `math.exp`,",
        "`ops.use(table)[i]` to index a NumPy array, `ops.slice(pairs, i)` for an array of tuples,",
        "and `ops.while_loop` for `range(n)`.",
    )
    __setitem__ = _refusal(
        "a traced array cannot be changed", "`ops.permute` and `np.where` make a changed copy."
    )

    @operation
    def __len__(self) -> int:
        shape = operand(self).atom.shape
        if not shape:
            current().fail("this traced value is a scalar, so it has no length and no parts")
        if not isinstance(shape[0], Const):
            current().fail(
                "the length of a traced array is not known while Python runs",
                "Use `xs.shape[0]` for `len(xs)`, and `ops.map` or `ops.fold` for a loop.",
            )
        return int(shape[0].value)

    def __iter__(self) -> Iterator[Traced]:
        return (self[k] for k in range(len(self)))


_METHODS = (
    "reshape",
    "ravel",
    "transpose",
    "clip",
    "round",
    "mean",
    "sum",
    "prod",
    "min",
    "max",
    "any",
    "all",
)


def _size(atom: Atom) -> Any:
    return atom.value if isinstance(atom, Const) else Traced(atom, weak=True)


def _part(part: Any) -> indexing.Part:
    if isinstance(part, slice):
        bounds = part.start, part.stop, part.step
        return indexing.Range(*(None if b is None else operand(b).atom for b in bounds))
    return part if part is None or part is ... else operand(part).atom


def type_name(atom: Atom) -> str:
    return "[]" * len(atom.shape) + str(atom.scalar.dtype)


def operand(value: Any) -> Operand:
    """A traced value that is in scope, a number, or data that becomes a constant."""
    g = current()
    if isinstance(value, Traced):
        scope = value._scope
        if not (scope.is_open and scope.graph is g):
            owner = "lambda" if scope.level else "`jit` function"
            g.fail(
                f"this traced value has escaped from the {owner} in which it was made",
                f"That was traced at {scope.span}. Return the value from it instead.",
            )
        return Operand(value._atom, value._weak)
    if type(value) is float:
        return Operand(Const(F64, value), weak=True)
    if type(value) is int:
        type_ = next((t for t in (I64, U64) if t.lowest <= value <= t.highest), F64)
        return Operand(Const(type_, value), weak=True)
    if holds_traced(value):
        g.fail(f"one array or number is needed here, not a {type(value).__name__} of them")
    try:
        data = as_array(value, "this value")
        scalar = element_type(data.dtype, "this value")
    except (TypeError, ValueError) as error:
        g.fail(str(error))
    if not data.ndim:
        return Operand(Const(scalar, data[()]))
    return Operand(g.constant(value, lambda: data.astype(scalar.dtype, copy=False)))


def traced(value: Any) -> Traced:
    return Traced(*operand(value))


def operands(tree: Any) -> list[Operand]:
    return [operand(leaf) for leaf in trees.leaves(tree)]


def atoms(tree: Any) -> list[Atom]:
    return [atom for atom, _ in operands(tree)]


def wrapped(like: Any, new: Iterable[Atom]) -> Any:
    """Traced values of these atoms, structured as `like`."""
    return trees.rebuild(like, map(Traced, new))


def described(tree: Any) -> str:
    return trees.outline(tree, lambda leaf: type_name(operand(leaf).atom))


def positions(given: Any, what: str = "an index") -> Shape:
    """An index or a shape, given as one integer or as several."""
    parts = given if isinstance(given, tuple | list) else (given,)
    return tuple(indexing.position(current(), operand(part).atom, what) for part in parts)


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


def parameter_names(function: Any) -> list[str]:
    """The names of the parameters that a call has to give, if the function tells."""
    try:
        params = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in params if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


def invoke(function: Any, *args: Any) -> Any:
    """Calls a user's lambda. One with several parameters gets a single tuple's parts."""
    g = current()
    if not callable(function):
        g.fail(
            f"a function is needed here, not a {type(function).__name__}",
            "Check the order of the arguments: it is Accelerate's.",
        )
    names = parameter_names(function)
    if len(args) == 1 and isinstance(args[0], tuple) and len(names) > 1:
        args = args[0]
    if len(names) > len(args) or _takes_fewer(function, len(args)):
        g.fail(f"the function takes {len(names)} argument(s), but is given {len(args)}")
    for arg, name in zip(args, names):
        label(arg, name)
    result = function(*args)
    if result is None:
        g.fail("the function returns nothing", "Is a `return` missing?")
    return tuple(result) if isinstance(result, list) and holds_traced(result) else result


def _takes_fewer(function: Any, count: int) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_argcount < count and not code.co_flags & inspect.CO_VARARGS
