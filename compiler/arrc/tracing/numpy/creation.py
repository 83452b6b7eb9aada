"""The functions that make arrays, where a size or a value is traced."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir.types import Scalar
from arrc.stage import trees
from arrc.tracing import arrays, holds_traced
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    converted,
    is_weak,
    new_array,
    one_of,
    real_only,
    required,
    result_type,
    shape_atoms,
    strong,
    tabulate,
    view_of,
)
from arrc.tracing.numpy.joining import concatenate, stack, stacked_as
from arrc.tracing.numpy.shapes import atleast_1d, broadcast_arrays, copy, moveaxis
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, Complex, ListArray, Traced, known, traced


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if isinstance(object, list | tuple) and object:
        object = stacked_as(object, dtype)
    result = traced(object)
    if dtype is not None and result.dtype != dtype:
        if copy is False:
            raise ValueError("another dtype needs a copy; leave `copy=False` out")
        result = converted(result, dtype, weak=True)
    if copy or result.real._view is None or isinstance(result, ListArray):
        result = np.copy(result, order or "K")
    elif order in ("C", "F"):
        result = _dense(result) if order == "C" else _dense(result.T).T
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = iter if isinstance(iter, Array) else list(iter)
    if (count := known(count)) >= 0:
        if len(items) < count:
            raise ValueError("there are too few items")
        items = items[:count]
    return array(items, dtype) if holds_traced(items) else np.fromiter(items, dtype)


fromiter.always = True  # type: ignore[attr-defined]


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _dense(a: Any) -> Any:
    def dense(part: Any) -> Any:
        view = view_of(part)
        return part if view.is_contiguous else Traced(view.perhaps_copied(current(), part._atom))

    return trees.map_leaves(dense, a)


def _scalar_type(kind: type) -> Callable[[Any], Any]:
    return lambda value: converted(value, kind, weak=True)


for _kind in (*(scalar.dtype.type for scalar in Scalar), np.complex64, np.complex128):
    FUNCTIONS[_kind] = _scalar_type(_kind)


@implements(np.result_type)
def common_type(*arrays_and_dtypes: Any) -> Any:
    def stand_in(x: Any) -> Any:
        return x if not isinstance(x, Array) else x.dtype.type(0).item() if is_weak(x) else x.dtype

    return np.result_type(*map(stand_in, arrays_and_dtypes))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    g, sizes = current(), shape_atoms(shape)
    value = converted(fill_value, traced(fill_value).dtype if dtype is None else dtype, weak=True)
    filled = (arrays.broadcast_to(g, part._atom, sizes) for part in trees.leaves(value))
    return trees.rebuild(value, (new_array(atom, order == "C") for atom in filled))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    a = traced(a)
    order = "C" if order in "KA" and view_of(a.real).is_row_major else order
    return full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, order
    )


def _constant(value: int, *functions: Any) -> None:
    def of_shape(shape: Any, dtype: Any = None, order: str = "C") -> Any:
        return full(shape, value, np.dtype(dtype), order)

    def like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
        return full_like(a, value, dtype, order, shape=shape)

    for function in functions:
        FUNCTIONS[function] = like if function.__name__.endswith("_like") else of_shape


_constant(0, np.zeros, np.zeros_like, np.empty, np.empty_like, np.ndarray)
_constant(1, np.ones, np.ones_like)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    sizes = shape_atoms((N, N if M is None else M))
    return tabulate(sizes, lambda i, j: converted(j - i == k, dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    sizes = shape_atoms((N, N if M is None else M))
    return tabulate(sizes, lambda i, j: converted(j - i <= k, dtype))


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=np.dtype(dtype)))


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    kind = np.result_type(np.int64, *(traced(x).dtype for x in (start, stop, step)))
    dtype = kind if dtype is None else np.dtype(dtype)
    first, last, stride = (converted(x, kind) for x in (start, stop, step))
    if kind.kind == "f":
        count = FUNCTIONS[math.ceil]((last - first) / stride)
    else:
        count = last - first if type(step) is int and step == 1 else -((first - last) // stride)
    if not (
        type(start) is int and start == 0 and type(step) is int and step == 1 and _is_size(stop)
    ):
        stop = np.maximum(count, 0)
    # As in NumPy, the step is the difference of the first two elements.
    origin = converted(first, dtype)
    delta = converted(first + stride, dtype) - origin
    return tabulate(shape_atoms(stop), lambda i: origin + converted(i, dtype) * delta)


def _is_size(value: Any) -> bool:
    return traced(value)._atom in current().sizes


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    kind = result_type(start, stop, 1.0)
    first, last = converted(start, kind), converted(stop, kind)
    intervals = converted(num - 1 if endpoint else num, np.finfo(kind).dtype)
    step = (last - first) / np.maximum(intervals, 1)

    def point(i: Any) -> Any:
        value = converted(i, intervals.dtype) * step + first
        return np.where((i == num - 1) & (i > 0), last, value) if endpoint else value

    result = moveaxis(tabulate(shape_atoms(num), point), 0, axis)
    if dtype is not None:
        result = converted(np.floor(result) if np.dtype(dtype).kind in "iu" else result, dtype)
    return (result, np.where(intervals > 0, step, np.nan)) if retstep else result


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    if traced(base).ndim:
        raise ValueError("`base` must be one number")
    result = np.power(base, linspace(start, stop, num, endpoint))
    return result if dtype is None else converted(result, dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None
) -> Any:
    first, last = (converted(real_only(x), float) for x in (start, stop))
    first = required(first, np.all((first != 0) & (last != 0)), "the sequence cannot include zero")
    sign = np.sign(first)
    result = sign * logspace(np.log10(first * sign), np.log10(last * sign), num, endpoint)
    if endpoint:
        result[-1:] = last
    result[:1] = first
    return result if dtype is None else converted(result, dtype)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*(arange(n, dtype=dtype) for n in dimensions), sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    one_of("indexing", indexing, "xy", "ij")
    vectors = [np.ravel(strong(x)) for x in xi]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    keys = [tuple(slice(None) if k == own else None for k in range(len(axes))) for own in axes]
    grids = tuple(vector[key] for vector, key in zip(vectors, keys))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def _range(s: slice) -> Any:
    start = 0 if s.start is None else s.start
    if isinstance(s.step, complex):
        return linspace(start, s.stop, int(abs(s.step)))
    if isinstance(s.step, Complex):
        return linspace(start, s.stop, FUNCTIONS[int](abs(s.step)))
    return arange(start, s.stop, 1 if s.step is None else s.step)


def _grid(key: Any, sparse: bool) -> Any:
    if isinstance(key, slice):
        return _range(key)
    axes = list(map(_range, key))
    dtype = np.result_type(*(each.dtype for each in axes))
    grids = meshgrid(*(converted(each, dtype) for each in axes), sparse=sparse, indexing="ij")
    return grids if sparse else copy(stack(grids), "C")


implements(type(np.mgrid))(lambda key: _grid(key, sparse=False))
implements(type(np.ogrid))(lambda key: _grid(key, sparse=True))


def _pieces(key: Any) -> list[Any]:
    given = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, str) for part in given):
        raise ValueError("a directive is not available; use `np.concatenate`")
    parts = [_range(part) if isinstance(part, slice) else traced(part) for part in given]
    return [converted(part, result_type(*parts), weak=True) for part in parts]


implements(type(np.r_))(lambda key: concatenate(map(atleast_1d, _pieces(key))))
implements(type(np.c_))(lambda key: concatenate(map(_column, _pieces(key)), -1))


def _column(a: Any) -> Any:
    return a if a.ndim > 1 else a.reshape(-1, 1)
