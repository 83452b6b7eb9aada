"""What implementations of NumPy's functions are made of.

`traced(x)` takes anything array-like. `tabulate` and `elementwise` make a new array from a function
on traced scalars, which may be `Complex`; `element` reads one without a check.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arrc.ir.types import Atom, Scalar
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Shape, current
from arrc.tracing.scalars import Operand
from arrc.tracing.values import (
    Complex,
    ListArray,
    Traced,
    atoms,
    operand,
    position,
    positions,
    size_value,
    traced,
    wrapped,
)
from arrc.tracing.views import Base, View
from arrc.values.leaves import element_type


def partwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that treats the real and imaginary parts of its first argument alike."""

    @functools.wraps(function)
    def on_parts(a: Any, *args: Any, **kwargs: Any) -> Any:
        return trees.map_leaves(lambda part: function(part, *args, **kwargs), traced(a))

    return on_parts


def shape_atoms(shape: Any) -> Shape:
    """A shape as the user gives it, checked not to be negative."""
    return tuple(map(current().size, positions(shape, "a size")))


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """None stands for all. The code is specialised to an axis that is an argument."""
    if axis is None:
        return tuple(range(rank))
    if isinstance(axis, ListArray):
        axis.as_list()
    given = axis if isinstance(axis, tuple | list) else (axis,)
    return tuple(normalize_axis_tuple(tuple(map(operator.index, given)), rank))


def axis_of(axis: Any, rank: int) -> int:
    return int(normalize_axis_index(operator.index(axis), rank))


def on_axis(axis: int, subscript: Any) -> tuple[Any, ...]:
    """The key that applies a subscript to one axis, which is not negative."""
    return *[slice(None)] * axis, subscript


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """A shape or an index with something else for one axis, which is not negative."""
    return *items[:axis], *new, *items[axis + 1 :]


def one_of(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise ValueError(f"`{name}` must be {' or '.join(map(repr, allowed))}, not {value!r}")


def view_of(a: Traced) -> View:
    """A scalar becomes a new array of rank 0."""
    g = a._graph()
    return a._view or View.of(Base(a._value, g.scope, g.span))


def new_array(atom: Atom, row_major: bool = True) -> Traced:
    """An array even if its rank is 0, with NumPy's usual layout."""
    g = current()
    return Traced(View.of(Base(atom, g.scope, g.span, row_major)))


def result_type(*values: Any) -> np.dtype[Any]:
    """As `np.result_type`: Python's numbers give way."""
    found = map(traced, values)
    return np.result_type(*(v.dtype.type(0).item() if is_weak(v) else v.dtype for v in found))


def kind_of(value: Any) -> Any:
    """The dtype of a traced value, or its Python type, as `ufunc.resolve_dtypes` takes them."""
    weak = is_weak(value) and value.dtype != bool
    return type(value.dtype.type(0).item()) if weak else value.dtype


def is_weak(value: Any) -> bool:
    return bool(trees.leaves(value)[0]._weak)


def converted(value: Any, dtype: Any, weak: bool = False) -> Any:
    """A new value with these elements. If it is `weak`, a Python integer has to fit."""
    value, dtype = traced(value), np.dtype(dtype)
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        real, imag = value.parts() if isinstance(value, Complex) else (value, None)
        imag = tabulate(real._shape, lambda *_: part.type(0)) if imag is None else imag
        return Complex(converted(real, part), converted(imag, part))
    if isinstance(value, Complex):
        value = value != 0 if dtype.kind == "b" else value.real
    source = Operand(value._atom, weak and value._weak)
    return Traced(arrays.converted(current(), source, scalar_type(dtype)))


def scalar_type(dtype: Any) -> Scalar:
    if np.dtype(dtype).itemsize > 8:
        raise TypeError(f"there is no {np.dtype(dtype)} in compiled code")
    return element_type(np.dtype(dtype), "the type")


def tabulate(shape: Shape, at: Callable[..., Any]) -> Any:
    """The array with `at(i, j, ...)` at each index, or a tuple of arrays if that gives a tuple."""
    like: Any = None

    def build(*index: Atom) -> list[Atom]:
        nonlocal like
        like = trees.map_leaves(traced, at(*map(size_value, index)))
        return atoms(like)

    results = current().nest(shape, build)
    return wrapped(like, results)


def element(a: Any, index: Sequence[Any]) -> Any:
    """`a[index]`, for an index that is known to be in bounds."""
    at = [position(i) for i in index]
    return trees.map_leaves(lambda part: Traced(current().element(part._atom, at)), traced(a))


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    """`function` on the elements of values that are broadcast together."""
    given = tuple(map(traced, values))
    parts = trees.leaves(given)
    shape, reads = arrays.readers(current(), [operand(part).atom for part in parts])

    def at(*index: Any) -> Any:
        where = positions(index)
        scalars = (Traced(read(where), part._weak) for read, part in zip(reads, parts))
        return function(*trees.rebuild(given, scalars))

    return tabulate(shape, at)


def strong(value: Any) -> Any:
    """As `np.asarray` sees a value: a Python number no longer gives way."""
    value = traced(value)
    return converted(value, value.dtype) if is_weak(value) else value


def inexact(value: Any) -> Any:
    """Integers and booleans as `float64`."""
    value = strong(value)
    return value if value.dtype.kind in "fc" else converted(value, float)


def real_only(value: Any) -> Any:
    if isinstance(value := strong(value), Complex):
        raise TypeError("complex numbers are not available here; use `.real`, `.imag` or `abs`")
    return value


def stand_in(value: Any) -> Any:
    """Ones of the same type and rank, on which NumPy itself can show a result's dtype."""
    value = traced(value)
    ones = np.ones((1,) * value.ndim, value.dtype)
    return ones.item() if is_weak(value) else ones


def required(value: Any, condition: Any, message: str) -> Any:
    """A copy of `value`, which fails where it is needed unless `condition` holds."""
    g, holds = current(), operand(condition).atom
    return trees.map_leaves(lambda x: Traced(g.checked(operand(x).atom, holds, message)), value)


def gathered(a: Any, axis: int, count: Any, source: Callable[[Any], Any]) -> Any:
    """The array that has `a`'s position `source(i)`, which is in bounds, at `i` on an axis."""
    shape = shape_atoms(replaced(a.shape, axis, count))
    return tabulate(shape, lambda *index: element(a, replaced(index, axis, source(index[axis]))))


def batched(function: Callable[..., Any], ranks: Sequence[int], *values: Any) -> Any:
    """`function` on the last `ranks` axes of arrays. Their other axes are broadcast together."""
    g, given = current(), list(map(traced, values))
    for a, rank in zip(given, ranks):
        if a.ndim < rank:
            raise ValueError(f"it needs at least {rank} dimensions, but an array has {a.ndim}")
    leading = [a.real._shape[: a.ndim - rank] for a, rank in zip(given, ranks)]
    shape = arrays.broadcast_shape(g, leading)

    def stretched(a: Any, own: Shape) -> Any:
        whole = (*shape, *a.real._shape[len(own) :])
        return wrapped(a, (arrays.broadcast_to(g, part, whole) for part in atoms(a))) if own else a

    given = list(map(stretched, given, leading))
    return tabulate(
        shape, lambda *i: function(*(element(a, i) if own else a for a, own in zip(given, leading)))
    )


def along(function: Callable[[Any], Any], a: Any, axis: Any) -> Any:
    """`function`, from a vector to a vector, on each line of an array along an axis."""
    lines = batched(function, [1], np.moveaxis(a, axis, -1))
    return np.copy(np.moveaxis(lines, -1, axis))


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or bool(traced(value).ndim)


def read_only(source: Traced, contents: Traced) -> Traced:
    """A view that subscripts cannot describe. After a write to either, the other is refused."""
    return Traced(view_of(source).perhaps_copied(current(), contents._atom))
