"""Reductions and scans along axes: `ufunc.reduce` and what is built on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from arrc.ir.prims import LT
from arrc.ir.types import ZERO, Atom
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Shape, current
from arrc.tracing.monoids import Element, Monoid
from arrc.tracing.numpy.common import (
    along,
    axes_of,
    axis_of,
    converted,
    element,
    replaced,
    required,
    scalar_type,
    strong,
    tabulate,
)
from arrc.tracing.numpy.shapes import expand_dims, moveaxis, ravel, size
from arrc.tracing.registry import implements
from arrc.tracing.values import Complex, Traced, atoms, operand, traced, wrapped

_NONE: Any = np._NoValue
_SUMS = (np.add, np.multiply)
_ASSOCIATIVE = """add multiply minimum maximum fmin fmax logical_and logical_or logical_xor
bitwise_and bitwise_or bitwise_xor hypot logaddexp logaddexp2 gcd lcm"""


def _monoid(ufunc: np.ufunc, like: Any) -> Monoid:
    """For elements of the type of `like`."""
    if ufunc.__name__ not in _ASSOCIATIVE.split():
        raise TypeError("the operator is not associative; write a loop")
    types = [scalar_type(part.dtype) for part in trees.leaves(like)]
    return Monoid(current(), lambda a, b: atoms(ufunc(wrapped(like, a), wrapped(like, b))), types)


def fold_axes(
    monoid: Monoid,
    shape: Shape,
    axes: Sequence[int],
    read: Callable[[Shape], Element],
    start: Element | None = None,
) -> Element:
    """Combines `read(index)` along some axes of a shape. `start` may be combined many times."""
    g, kept = monoid.g, [k for k in range(len(shape)) if k not in axes]
    start = monoid.neutral if monoid.is_known else start

    def fold(index: dict[int, Atom], rest: Sequence[int]) -> Element:
        if not rest:
            return read(tuple(index[k] for k in range(len(shape))))
        return monoid.fold(start, shape[rest[0]], lambda i: fold(index | {rest[0]: i}, rest[1:]))

    space = tuple(shape[k] for k in kept)
    return g.nest(space, lambda *index: fold(dict(zip(kept, index)), sorted(axes)))


def not_empty(total: Atom, shape: Shape, axes: Sequence[int]) -> Atom:
    """The result of a reduction that has no value for no elements."""
    g = current()
    enough = g.all(g.formula(LT, ZERO, shape[k]) for k in axes)
    message = "there is no initial value, and no element in the shape ", *arrays.shown(shape)
    return g.checked(total, enough, *message)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _NONE,
    where: Any = True,
) -> Any:
    g, array = current(), traced(array)
    axes = axes_of(axis, array.ndim) if array.ndim or axis not in (0, -1) else ()
    initial = _NONE if initial is None else initial
    dtype = out.dtype if dtype is None and out is not None and ufunc in _SUMS else dtype
    dtype = ufunc.reduce(np.zeros(1, array.dtype), dtype=dtype).dtype
    if where is not True:
        if initial is _NONE and ufunc.identity is None:
            raise ValueError("with `where`, this reduction needs `initial`")
        idle = initial if ufunc.identity is None else np.array(ufunc.identity).astype(dtype)[()]
        mask = np.broadcast_to(traced(where), array.shape)
        array = np.where(mask, converted(array, dtype), converted(idle, dtype))
    if dtype.kind == "c" and ufunc is np.add:
        result: Any = Complex(
            *(reduce(ufunc, part, axes) for part in converted(array, dtype).parts())
        )
    else:
        # NumPy adds halves as singles.
        wide = np.dtype("f4") if dtype == "f2" and ufunc in _SUMS else dtype
        whole = len(axes) == array.ndim > 1
        sources = [arrays.flat(g, part) if whole else part for part in atoms(array)]

        def read(index: Shape) -> Element:
            return atoms(converted(wrapped(array, (g.element(s, index) for s in sources)), wide))

        idle = initial if ufunc.identity is None else np.array(ufunc.identity).astype(wide)[()]
        like = converted(0 if idle is _NONE else idle, wide)
        start = None if idle is _NONE else atoms(like)
        folded = (0,) if whole else axes
        totals = fold_axes(_monoid(ufunc, like), sources[0].shape, folded, read, start)
        if start is None:
            totals = [not_empty(total, array.real._shape, axes) for total in totals]
        result = converted(wrapped(like, totals), dtype)
    if initial is not _NONE:
        result = ufunc(converted(initial, dtype, weak=True), result)
    result = expand_dims(result, axes).copy() if keepdims and axes else result
    if out is not None:
        if np.ndim(out) != result.ndim:
            raise ValueError(f"`out` must have {result.ndim} dimensions")
        np.copyto(out, result, "unsafe")
    return result if out is None else out


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    g, array = current(), traced(array)
    dtype = ufunc.accumulate(np.zeros(1, array.dtype), dtype=dtype).dtype
    if dtype.kind == "c" and ufunc is np.add:
        return Complex(*(accumulate(ufunc, part, axis) for part in converted(array, dtype).parts()))
    lines = moveaxis(converted(array, dtype), axis, -1)
    monoid, sources = _monoid(ufunc, lines), atoms(lines)
    *rows, n = sources[0].shape
    scans = g.nest(tuple(rows), lambda *row: monoid.scan(None, n, monoid.reader(sources, row)))
    return moveaxis(wrapped(lines, scans), -1, axis).copy("K")


@implements(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    array, starts = traced(array), traced(indices)
    dtype = ufunc.reduce(np.zeros(1, array.dtype), dtype=dtype).dtype
    n = array.shape[axis]
    starts = required(starts, np.all((starts >= 0) & (starts < n)), "an index is out of bounds")
    ends = np.append(starts, n)[1:]

    def segment(line: Any, i: Any) -> Any:
        first = element(starts, [i])
        return reduce(ufunc, line[first : np.maximum(element(ends, [i]), first + 1)], 0, dtype)

    return along(lambda line: tabulate(starts._shape, partial(segment, line)), array, axis)


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, **kwargs: Any) -> Any:
    a, b = strong(a), strong(b)
    return ufunc(a[(..., *[None] * b.ndim)], b, **kwargs)


def _register(ufunc: np.ufunc, *functions: Any, typed: bool) -> None:
    def with_dtype(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = _NONE,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    def plain(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = _NONE,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    implements(*functions, method=functions[0].__name__)(with_dtype if typed else plain)


_register(np.add, np.sum, typed=True)
_register(np.multiply, np.prod, typed=True)
_register(np.minimum, np.min, np.amin, typed=False)
_register(np.maximum, np.max, np.amax, typed=False)
_register(np.logical_or, np.any, typed=False)
_register(np.logical_and, np.all, typed=False)


@implements(np.cumsum, method="cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return accumulate(np.add, ravel(a) if axis is None else a, 0 if axis is None else axis, dtype)


@implements(np.cumprod, method="cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return accumulate(
        np.multiply, ravel(a) if axis is None else a, 0 if axis is None else axis, dtype
    )


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def scan(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Any:
        x = np.atleast_1d(traced(x))
        if axis is None and x.ndim > 1:
            raise ValueError("an array of several dimensions needs an `axis`")
        k = axis_of(0 if axis is None else axis, x.ndim)
        result = accumulate(ufunc, x, k, dtype)
        if not include_initial:
            return result
        first = np.full_like(result, ufunc.identity, shape=replaced(x.shape, k, 1))
        return np.concatenate([first, result], k)

    return scan


implements("numpy.cumulative_sum")(_cumulative(np.add))
implements("numpy.cumulative_prod")(_cumulative(np.multiply))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(traced(a), axis, keepdims=keepdims) - np.min(traced(a), axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.add, converted(a, bool), axis, keepdims=keepdims)


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return size(a, axis)
    return reduce(np.add, np.broadcast_to(traced(where), a.shape), axis, keepdims=keepdims)


@implements(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    a = traced(a)
    result = np.mean(np.zeros(1, a.dtype), dtype=dtype).dtype
    total = reduce(np.add, a, axis, "f4" if result == "f2" else result, None, keepdims, where=where)
    return converted(total / _count(a, axis, keepdims, where), result)


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    a = traced(a)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("`dtype` must be a floating type")
    gaps = a - mean(a, axis, dtype, keepdims=True, where=where)
    squares = gaps.real**2 + gaps.imag**2 if isinstance(gaps, Complex) else gaps * gaps
    total = reduce(np.add, squares, axis, dtype, None, keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    return converted(total / converted(np.maximum(traced(freedom), 0), float), total.dtype)


@implements(np.std, method="std")
@wraps(var, assigned=())
def std(*args: Any, **kwargs: Any) -> Any:
    return np.sqrt(var(*args, **kwargs))


def _arg_extremum(beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The first position of the best element, and a NaN is the best."""

    def better(left: Element, right: Element) -> Element:
        (a, i), (b, j) = map(Traced, left), map(Traced, right)
        second = beats(b, a) | ((b != b) & (a == a))
        return [np.where(second, y, x)._atom for x, y in ((a, b), (i, j))]  # type: ignore[attr-defined]

    def position(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        g, a = current(), traced(a)
        source = operand(ravel(a) if axis is None else a).atom
        (k,) = axes_of(0 if axis is None else axis, len(source.shape))
        monoid = Monoid(g, better, [source.scalar, ZERO.type])
        _, found = fold_axes(monoid, source.shape, [k], lambda i: [g.element(source, i), i[k]])
        result = Traced(not_empty(found, source.shape, [k]))
        return expand_dims(result, axes_of(axis, a.ndim)) if keepdims else result

    return position


implements(np.argmax, method="argmax")(_arg_extremum(np.greater))
implements(np.argmin, method="argmin")(_arg_extremum(np.less))
