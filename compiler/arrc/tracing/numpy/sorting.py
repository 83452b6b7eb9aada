"""Sorting, searching and sets, over the standard library. Every sort is stable."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from arrc.tracing.calls import call_library
from arrc.tracing.numpy.common import (
    along,
    axis_of,
    converted,
    elementwise,
    gathered,
    one_of,
    real_only,
    required,
    result_type,
    stand_in,
    strong,
)
from arrc.tracing.numpy.creation import arange, full
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    Complex,
    traced,
)


def _check_kind(kind: Any) -> None:
    one_of("kind", kind, None, "stable", "quicksort", "mergesort", "heapsort")


def _by_library(name: str, a: Any, axis: Any) -> Any:
    a = real_only(a).ravel() if axis is None else real_only(a)
    return along(partial(call_library, name), a, 0 if axis is None else axis)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind)
    if isinstance(a := traced(a), Complex):
        return np.take_along_axis(a, argsort(a, axis), axis)
    return _by_library("sort", a, axis)


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind)
    if isinstance(a := np.atleast_1d(traced(a)), Complex):
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        return lexsort((a.imag, a.real, 2 * np.isnan(a.real) + np.isnan(a.imag)), axis)
    return _by_library("argsort", a, axis)


@implements(method="sort")
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = sort(a, operator.index(axis), kind)


def _with_rank(a: Any, kth: Any, axis: Any) -> Any:
    a, kth = traced(a), traced(kth)
    n = np.size(a, axis)
    return required(a, np.all((-n <= kth) & (kth < n)) | (n == 0), "`kth` is out of bounds")


# A sorted array is partitioned at every position.
implements(np.partition)(lambda a, kth, axis=-1: sort(_with_rank(a, kth, axis), axis))
implements(np.argpartition, method="argpartition")(
    lambda a, kth, axis=-1: argsort(_with_rank(a, kth, axis), axis)
)


@implements(method="partition")
def partition_in_place(a: Any, kth: Any, axis: Any = -1) -> None:
    a[...] = sort(_with_rank(a, kth, axis), operator.index(axis))


implements(np.sort_complex)(lambda a: converted(sort(a), np.sort_complex(stand_in(a)).dtype))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    if not (keys := list(map(traced, keys))):
        raise ValueError("there is nothing to sort by")
    first, *rest = keys
    order = argsort(first, axis)
    for key in rest:
        key = required(key, key.size == first.size, "the keys must have one shape")
        order = np.take_along_axis(order, argsort(np.take_along_axis(key, order, axis), axis), axis)
    return order


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    one_of("side", side, "left", "right")
    a, v = real_only(a), real_only(v)
    if a.ndim != 1:
        raise ValueError("it searches a vector")
    dtype, name = result_type(a, v), "searchsorted" if side == "left" else "searchsorted_right"
    a = converted(a if sorter is None else a[sorter], dtype)
    return elementwise(lambda x: call_library(name, a, converted(x, dtype)), v)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = real_only(bins)
    rising, falling = np.all(bins[:-1] <= bins[1:]), np.all(bins[:-1] >= bins[1:])
    bins = required(bins, rising | falling, "the bins must rise or fall")
    found = searchsorted(np.where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rising, found, bins.size - found)


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    a = real_only(ar)
    whole = axis is None or axis_of(axis, a.ndim) == a.ndim - 1 == 0
    items = a.ravel() if whole else np.moveaxis(a, axis, 0)
    if whole and equal_nan and not (return_index or return_inverse):
        return call_library("unique_counts" if return_counts else "unique", items)
    n = items.shape[0]
    rows = items.reshape(n, math.prod(items.shape[1:]))
    order = argsort(items) if whole else lexsort(rows.T[::-1])
    ordered = rows[order]
    before = gathered(ordered, 0, n, lambda i: np.maximum(i - 1, 0))
    differs = (ordered != before) & ~(np.isnan(before) & (whole and equal_nan))
    first = differs.any(1) | (arange(n) == 0)
    starts = np.flatnonzero(first)
    results = [np.moveaxis(items[order[starts]], 0, 0 if axis is None else axis)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = full(n, 0)
        inverse[order] = first.cumsum() - 1
        results.append(inverse.reshape(a.shape) if whole else inverse)
    if return_counts:
        results.append(np.append(starts, n)[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


def _named(function: Any, *wanted: bool) -> None:
    kind = type(function([0]))
    implements(function)(lambda x: kind(*unique(x, *wanted, equal_nan=False)))


_named(np.unique_all, True, True, True)
_named(np.unique_inverse, False, True)
_named(np.unique_counts, False, False, True)
implements(np.unique_values)(lambda x: unique(x, equal_nan=False))


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    values, tests = strong(element), sort(test_elements, None)
    found = searchsorted(tests, values, "right") > searchsorted(tests, values)
    return (found & (values == values)) ^ invert


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(traced(ar1), ar2))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = unique(ar1)
    return converted(values[isin(values, ar2)], result_type(values, strong(ar2)))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = traced(ar1).ravel() if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return sort(np.append(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)))
