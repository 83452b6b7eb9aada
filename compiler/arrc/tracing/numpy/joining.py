"""Joining and splitting arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.types import Atom, as_var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    axes_of,
    axis_of,
    converted,
    on_axis,
    strong,
    view_of,
)
from arrc.tracing.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, copy, moveaxis, ravel
from arrc.tracing.registry import implements
from arrc.tracing.values import Array, ListArray, Proxy, Traced, traced


def _common_type(items: Sequence[Any], dtype: Any) -> Any:
    if not items:
        raise ValueError("it needs at least one array")
    if dtype is None:
        return np.result_type(*(a.dtype for a in items))
    for a in items:
        if not np.can_cast(a.dtype, dtype, "same_kind"):
            raise TypeError(f"{a.dtype} cannot be joined as {np.dtype(dtype)}; use `astype`")
    return dtype


@implements(np.concatenate)
def concatenate(arrays_: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays_, Array) and arrays_.ndim > 1:  # its length need not be known
        if axis is None:
            return converted(ravel(arrays_), _common_type([arrays_], dtype))
        k = axis_of(axis, arrays_.ndim - 1)
        moved = copy(moveaxis(converted(arrays_, _common_type([arrays_], dtype)), 0, k), "C")
        sizes = moved.shape
        return moved.reshape(*sizes[:k], sizes[k] * sizes[k + 1], *sizes[k + 2 :])
    items = [traced(a) if axis is not None else ravel(a) for a in arrays_]
    dtype = _common_type(items, dtype)
    if len({a.ndim for a in items}) > 1:
        raise ValueError("the arrays must have the same number of dimensions")
    (k,) = axes_of(0 if axis is None else axis, items[0].ndim)
    fronts = [moveaxis(converted(a, dtype), k, 0) for a in items]
    parts = (Traced(_joined([p._atom for p in each])) for each in zip(*map(trees.leaves, fronts)))
    result = moveaxis(trees.rebuild(fronts[0], parts), 0, k)
    return copy(result, "C" if all(view_of(a.real).is_row_major for a in items) else "F")


def _joined(parts: Sequence[Atom]) -> Atom:
    g, first = current(), parts[0].shape
    fitted = []
    for part in parts:
        shapes = *arrays.shown(first), " and ", *arrays.shown(part.shape)
        fits = g.all(map(g.equal, first[1:], part.shape[1:]))
        part = g.checked(
            part, fits, "arrays cannot be joined: with that axis first, they are ", *shapes
        )
        fitted.append(as_var(arrays.with_shape(g, part, (part.shape[0], *first[1:]))))
    return g.emit(ir.Concat(tuple(fitted), reduce(g.plus, (p.shape[0] for p in parts))))


@implements(np.stack)
def stack(arrays_: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays_, Array) and arrays_.ndim:
        return copy(moveaxis(converted(arrays_, _common_type([arrays_], dtype)), 0, axis), "K")
    items = list(map(traced, arrays_))
    return stacked_as(items, _common_type(items, dtype), axis)


def stacked_as(values: Sequence[Any], dtype: Any, axis: Any = 0) -> Any:
    g, items = current(), list(map(traced, values))
    dtype = _common_type(items, None) if dtype is None else dtype
    items = [converted(a, dtype, weak=True) for a in items]

    def stacked(parts: Sequence[Traced]) -> Traced:
        rows = arrays.same_shape(g, [part._atom for part in parts], "the arrays to stack")
        return Traced(
            g.emit(ir.Literal(tuple(arrays.with_shape(g, r, rows[0].shape) for r in rows)))
        )

    result = trees.rebuild(items[0], map(stacked, zip(*map(trees.leaves, items))))
    return copy(moveaxis(result, 0, axis), "F" if g.reordered else "C")


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    if isinstance(tup, Array) and tup.ndim:
        return concatenate(tup if tup.ndim > 1 else tup[:, None], int(tup.ndim > 2), dtype=dtype)
    items = list(map(atleast_1d, tup))
    return concatenate(items, int(any(a.ndim > 1 for a in items)), dtype=dtype)


@implements(np.vstack, "numpy.row_stack")
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    if isinstance(tup, Array) and tup.ndim:
        return concatenate(tup[:, *[None] * (3 - tup.ndim)], 0, dtype=dtype)
    return concatenate(map(atleast_2d, tup), 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return concatenate(map(atleast_3d, tup), 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    if isinstance(tup, Array) and tup.ndim > 1:
        return concatenate(tup if tup.ndim > 2 else tup[:, :, None], 1)
    return concatenate((a if a.ndim > 1 else atleast_2d(a).T for a in map(traced, tup)), 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((strong(arr), strong(values)), axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth(x: Any) -> int:
        if isinstance(x, tuple):
            raise TypeError("blocks are arranged in lists, not tuples")
        x = x.resolved() if isinstance(x, Proxy) else x
        if isinstance(x, ListArray):
            x.as_list()
        depths = set(map(depth, x)) if isinstance(x, list) else {-1}
        if len(depths) != 1:
            raise ValueError("the lists must be equally deep, and not empty")
        return 1 + depths.pop()

    def rank(x: Any) -> int:
        return max(map(rank, x)) if isinstance(x, list) else traced(x).ndim

    def built(x: Any) -> Any:
        if isinstance(x, list):
            return concatenate(map(built, x), -depth(x))
        return strong(x)[(None,) * (total - rank(x))]

    total = max(depth(arrays), rank(arrays))
    return built(arrays).copy("K")


@implements("numpy.unstack")
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    ary, cuts = traced(ary), indices_or_sections
    k = axis_of(axis, ary.ndim)
    if not traced(cuts).ndim:
        if (count := int(cuts)) < 1:
            raise ValueError("there must be at least one section")
        each, extra = divmod(ary.shape[k], count)
        cuts = [i * each + np.minimum(i, extra) for i in range(1, count)]
    return [ary[on_axis(k, slice(*ends))] for ends in pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    parts = array_split(ary, indices_or_sections, axis)
    if not traced(indices_or_sections).ndim and traced(ary).shape[axis] % len(parts):
        raise ValueError("the sections would not be equal; use `np.array_split`")
    return parts


def _splitter(axis: int, least_rank: int) -> Callable[..., Any]:
    def along_axis(ary: Any, indices_or_sections: Any) -> Any:
        if (rank := traced(ary).ndim) < least_rank:
            raise ValueError(f"it needs at least {least_rank} dimensions")
        return split(ary, indices_or_sections, min(axis, rank - 1))

    return along_axis


implements(np.hsplit)(_splitter(1, 1))
implements(np.vsplit)(_splitter(0, 2))
implements(np.dsplit)(_splitter(2, 3))
