"""Repeating, rolling and padding; diagonals and triangles."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrc.tracing.calls import call_library
from arrc.tracing.numpy.common import (
    axis_of,
    converted,
    element,
    gathered,
    is_sequence,
    on_axis,
    one_of,
    partwise,
    read_only,
    replaced,
    required,
    shape_atoms,
    strong,
    tabulate,
)
from arrc.tracing.numpy.creation import arange, full, tri
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    size_value,
    traced,
)


def _flat_unless(a: Any, axis: Any) -> tuple[Any, int]:
    a = strong(a)
    return (a.ravel(), 0) if axis is None or not a.ndim else (a, axis_of(axis, a.ndim))


def _listed(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, k = _flat_unless(a, axis)
    if traced(repeats).ndim:
        counts = np.broadcast_to(traced(repeats).astype(int, casting="safe"), a.shape[k])
        counts = required(counts, np.all(counts >= 0), "a count cannot be negative")
        sources = call_library("repeat", counts, arange(a.shape[k]))
        return gathered(a, k, sources.size, lambda i: element(sources, [i]))
    wide = shape_atoms(replaced(a.shape, k, a.shape[k], repeats))
    result = tabulate(wide, lambda *index: element(a, replaced(index, k + 1)))
    return result.reshape(replaced(a.shape, k, a.shape[k] * repeats)).copy()


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    a, counts = strong(A), tuple(_listed(reps))
    a = a[(None,) * (len(counts) - a.ndim)]
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape))
    wide = shape_atoms([n for pair in pairs for n in pair])
    result = tabulate(wide, lambda *index: element(a, index[1::2]))
    return result.reshape([count * n for count, n in pairs]).copy()


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat, shape = strong(a).ravel(), tuple(map(size_value, shape_atoms(new_shape)))
    cycle = np.append(flat, flat.dtype.type(0))  # an empty array gives zeros
    period = np.maximum(flat.size, 1)
    return gathered(cycle, 0, math.prod(shape), lambda i: i % period).reshape(shape)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = strong(a)
    shifts, axes = _listed(shift), _listed(0 if axis is None else axis)
    if axis is None:
        return roll(a.ravel(), sum(shifts), 0).reshape(a.shape)
    count = len(axes) if len(shifts) == 1 else len(shifts)
    totals: dict[int, Any] = {}
    for by, k in zip(*(x * count if len(x) == 1 else x for x in (shifts, axes)), strict=True):
        k = axis_of(k, a.ndim)
        totals[k] = (totals.get(k, 0) + converted(by, int)) % np.maximum(a.shape[k], 1)

    def source(k: int, i: Any) -> Any:
        return i - totals[k] + np.where(i < totals[k], a.shape[k], 0) if k in totals else i

    return tabulate(
        a.real._shape, lambda *index: element(a, list(map(source, range(a.ndim), index)))
    )


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """A value for the start and one for the end of each axis."""

    def stretched(x: Any, count: int) -> list[Any]:
        items = _listed(x)
        if len(items) not in (1, count):
            raise ValueError(f"there must be 1 or {count} values here, not {len(items)}")
        return items * count if len(items) == 1 else items

    by_axis = is_sequence(given) and is_sequence(given[0])
    return [stretched(pair, 2) for pair in stretched(given if by_axis else [given], rank)]


def _reflected(i: Any, n: Any, repeats_edge: bool) -> Any:
    period = 2 * n if repeats_edge else np.maximum(2 * n - 2, 1)
    return np.minimum(i % period, period - repeats_edge - i % period)


_SOURCES: dict[str, Callable[[Any, Any], Any]] = {
    "edge": lambda i, n: np.clip(i, 0, n - 1),
    "wrap": operator.mod,
    "reflect": partial(_reflected, repeats_edge=False),
    "symmetric": partial(_reflected, repeats_edge=True),
}
_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    one_of("mode", mode, "constant", "empty", *_SOURCES, *_STATISTICS)
    if constant_values is not None:
        one_of("mode", mode, "constant")
    a = strong(array)
    widths = [list(map(size_value, shape_atoms(pair))) for pair in _pairs(pad_width, a.ndim)]
    shape = [before + n + after for n, (before, after) in zip(a.shape, widths)]
    if mode in _SOURCES:
        for n, size in zip(a.shape, shape):
            a = required(a, (n > 0) | (size == 0), "an empty axis can be padded only by a constant")

        def source(i: Any, n: Any, width: Any) -> Any:
            return _SOURCES[mode](i - width[0], n)

        return tabulate(
            shape_atoms(shape), lambda *i: element(a, [*map(source, i, a.shape, widths)])
        )
    result = full(shape, 0, a.dtype)
    inner = tuple(slice(before, before + n) for n, (before, _) in zip(a.shape, widths))
    result[inner] = a
    if mode in _STATISTICS or constant_values is not None:
        for k, values in enumerate(
            _pairs(0 if constant_values is None else constant_values, a.ndim)
        ):
            if mode in _STATISTICS:
                value = _STATISTICS[mode](result[on_axis(k, inner[k])], k, keepdims=True)
                values = [np.round(value) if a.dtype.kind in "iu" else value] * 2
            result[on_axis(k, slice(inner[k].start))] = values[0]
            result[on_axis(k, slice(inner[k].stop, None))] = values[1]
    return result


@implements(np.lib.stride_tricks.sliding_window_view)
@partwise
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    widths = _listed(window_shape)
    given = range(x.ndim) if axis is None else _listed(axis)
    axes, shape = [axis_of(k, x.ndim) for k in given], list(x.shape)
    if len(axes) != len(widths):
        raise ValueError(f"the window needs {len(axes)} sizes, or an `axis` for each of its own")
    source = x
    for k, width in zip(axes, widths):
        source = required(source, width <= shape[k], "the window is larger than the array")
        shape[k] = shape[k] - width + 1

    def at(*index: Any) -> Any:
        place = list(index[: x.ndim])
        for k, offset in zip(axes, index[x.ndim :]):
            place[k] = place[k] + offset
        return element(source, place)

    return read_only(x, tabulate(shape_atoms([*shape, *widths]), at))


@implements(np.diagonal, method="diagonal")
@partwise
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    planes = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = planes.shape
    top, left = np.maximum(-offset, 0), np.maximum(offset, 0)
    count = np.maximum(np.minimum(rows - top, columns - left), 0)
    shape = shape_atoms([*batch, count])
    return read_only(
        a, tabulate(shape, lambda *i: element(planes, [*i[:-1], i[-1] + top, i[-1] + left]))
    )


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v = traced(v)
    if v.ndim not in (1, 2):
        raise ValueError("it takes a vector or a matrix")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    v = strong(v).ravel()
    n, padded = v.size + abs(k), np.append(v, v.dtype.type(0))
    return tabulate(
        shape_atoms((n, n)),
        lambda i, j: element(padded, [np.where(j - i == k, np.minimum(i, j), v.size)]),
    )


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = traced(m)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], k, bool), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = traced(m)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], k - 1, bool), m.dtype.type(0), m)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    a = traced(a)
    if a.ndim != 2:
        raise ValueError("it takes a matrix; assign to `a[np.diag_indices(n, a.ndim)]` instead")
    places = arange(np.minimum(*a.shape))
    a[places, places] = resize(val, places.size) if traced(val).ndim else val


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, k = _flat_unless(arr, axis)
    n = a.shape[k]
    if not isinstance(obj, slice) and not traced(obj).ndim:
        gone = arange(n)[obj]
        return gathered(a, k, np.maximum(n - 1, 0), lambda i: i + (i >= gone))
    kept = full(n, True)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return a[on_axis(k, kept)]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, k = _flat_unless(arr, axis)
    n = a.shape[k]
    places = arange(n)[obj] if isinstance(obj, slice) else strong(obj)
    if places.dtype.kind not in "iu" or places.ndim > 1:
        raise TypeError("`obj` must be a slice, an integer or a vector of integers")
    places = required(places, np.all((-n <= places) & (places <= n)), "an index is out of bounds")
    places = np.where(places < 0, places + n, places)
    if not places.ndim or places.size == 1:
        new = converted(values, a.dtype, weak=True)
        new = new[(None,) * (a.ndim - new.ndim)]
        new = new if places.ndim else np.moveaxis(new, 0, k)
        new, at = np.broadcast_to(new, replaced(a.shape, k, new.shape[k])), places.sum()
        return np.concatenate([a[on_axis(k, slice(at))], new, a[on_axis(k, slice(at, None))]], k)
    places[np.argsort(places)] += arange(places.size)
    result, old = (
        full(replaced(a.shape, k, n + places.size), 0, a.dtype),
        full(n + places.size, True),
    )
    old[places] = False
    result[on_axis(k, places)], result[on_axis(k, old)] = values, a
    return result
