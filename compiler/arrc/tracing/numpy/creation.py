"""The functions that make arrays, where a size or a value is traced."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir.types import Scalar
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    converted,
    element,
    is_weak,
    new_array,
    result_type,
    shape_atoms,
    tabulate,
    view_of,
)
from arrc.tracing.numpy.shapes import copy, stack
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, traced


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if isinstance(object, list | tuple) and object:
        object = stack(object, dtype=dtype)
    result = traced(object)
    if dtype is not None and result.dtype != dtype:
        result = converted(result, dtype, weak=True)
    if copy or result.real._view is None:
        result = np.copy(result, order or "K")
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    def dense(part: Any) -> Any:
        view = view_of(part)
        return (
            part if view.is_contiguous else type(part)(view.perhaps_copied(current(), part._atom))
        )

    return trees.map_leaves(dense, array(a, dtype, copy=None, ndmin=1))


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
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype, order)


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
) -> Any:
    kind = result_type(start, stop, 1.0)
    first, last = converted(start, kind), converted(stop, kind)
    intervals = converted(num - 1 if endpoint else num, np.finfo(kind).dtype)
    step = (last - first) / np.maximum(intervals, 1)

    def point(i: Any) -> Any:
        value = converted(i, intervals.dtype) * step + first
        return np.where((i == num - 1) & (i > 0), last, value) if endpoint else value

    result = tabulate(shape_atoms(num), point)
    if dtype is not None:
        result = converted(np.floor(result) if np.dtype(dtype).kind in "iu" else result, dtype)
    return (result, np.where(intervals > 0, step, np.nan)) if retstep else result


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    vectors = [np.ravel(traced(x)) for x in xi]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    sizes = [vectors[k].shape[0] for k in axes]

    def grid(k: int) -> Any:
        own = [n if not sparse or axis == axes[k] else 1 for axis, n in enumerate(sizes)]
        return tabulate(shape_atoms(own), lambda *index: element(vectors[k], [index[axes[k]]]))

    return tuple(map(grid, range(len(vectors))))


def _grid(key: Any, sparse: bool) -> Any:
    def axis(s: slice) -> Any:
        start = 0 if s.start is None else s.start
        if isinstance(s.step, complex):
            return linspace(start, s.stop, int(abs(s.step)))
        return arange(start, s.stop, 1 if s.step is None else s.step)

    if isinstance(key, slice):
        return axis(key)
    axes = list(map(axis, key))
    dtype = np.result_type(*(each.dtype for each in axes))
    grids = meshgrid(*(converted(each, dtype) for each in axes), sparse=sparse, indexing="ij")
    return grids if sparse else copy(stack(grids), "C")


implements(type(np.mgrid))(lambda key: _grid(key, sparse=False))
implements(type(np.ogrid))(lambda key: _grid(key, sparse=True))
