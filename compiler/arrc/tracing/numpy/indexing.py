"""Taking, putting and choosing by indices and conditions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    axis_of,
    converted,
    elementwise,
    on_axis,
    one_of,
    real_only,
    replaced,
    required,
    result_type,
    shape_atoms,
    strong,
    view_of,
)
from arrc.tracing.numpy.creation import arange, tri
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    Traced,
    size_value,
    traced,
)
from arrc.tracing.views import View


def _in_range(indices: Any, n: Any, mode: str) -> Any:
    one_of("mode", mode, "raise", "wrap", "clip")
    empty = isinstance(indices, list | tuple) and not indices
    indices = strong(np.zeros(0, int) if empty else indices).astype(int, casting="same_kind")
    return indices if mode == "raise" else indices % n if mode == "wrap" else indices.clip(0, n - 1)


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = strong(a).ravel() if axis is None else traced(a)
    k = axis_of(0 if axis is None else axis, a.ndim)
    return a[on_axis(k, _in_range(indices, a.shape[k], mode))].copy()


@implements(np.put, method="put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    a = traced(a)
    places = _in_range(ind, a.size, mode).ravel()
    for part, values in zip(trees.leaves(a), trees.leaves(converted(v, a.dtype, weak=True))):
        flat(part)[places] = np.resize(values, places.size) if values.ndim else values


class _Flat(Traced):
    """`a.flat`: a vector that can be written to, but whose subscripts give copies."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key).copy()


@implements(attribute="flat")
def flat(a: Any) -> Any:
    view = view_of(real_only(a))
    size = current().product(view.shape)
    return _Flat(View(view.base, (size,), (arrays.whole(size),), (0,), parent=view))


def _along_axis(a: Any, indices: Any, axis: Any) -> tuple[Any, ...]:
    if (indices := traced(indices)).ndim != a.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"`indices` must be integers, in {a.ndim} dimensions")
    return replaced(ix_(*map(arange, a.shape)), axis_of(axis, a.ndim), indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a = traced(arr).ravel() if axis is None else traced(arr)
    return a[_along_axis(a, indices, 0 if axis is None else axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    a = flat(arr) if axis is None else traced(arr)
    a[_along_axis(a, indices, 0 if axis is None else axis)] = values


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a, values = traced(a), traced(values)
    values = np.resize(values, a.shape) if values.ndim else values
    np.copyto(a, values, where=converted(mask, bool).reshape(a.shape))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    put(arr, flatnonzero(traced(mask).reshape(traced(arr).shape)), vals)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return traced(a).ravel().nonzero()[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    a = traced(a)
    return np.stack(a.nonzero(), 1) if a.ndim else argwhere(a[None])[:, :0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if traced(condition).ndim != 1:
        raise ValueError("the condition must be a vector")
    return take(a, flatnonzero(condition), axis)


implements(method="compress")(lambda a, condition, axis=None: compress(condition, a, axis))
implements(np.extract)(lambda condition, arr: take(arr, flatnonzero(condition)))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = list(map(traced, condlist)), list(choicelist)
    if len(conditions) != len(choices) or {c.dtype for c in conditions} != {np.dtype(bool)}:
        raise ValueError("there must be one boolean condition for each choice, and at least one")
    result = converted(default, result_type(*choices, default), weak=True)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        result = np.where(condition, choice, result)
    return result


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    choices = list(choices)
    k = _in_range(a, len(choices), mode)
    k = required(k, np.all((k >= 0) & (k < len(choices))), "there is no choice with this number")
    return select([k == i for i in range(len(choices))], choices, False)


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    vectors = list(map(traced, args))
    if any(v.ndim != 1 for v in vectors):
        raise ValueError("each index must be a vector")
    vectors = [flatnonzero(v) if v.dtype == bool else v for v in vectors]
    return np.meshgrid(*vectors, copy=False, sparse=True, indexing="ij")


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    one_of("order", order, "C", "F")
    g, step, at = current(), 1 if order == "C" else -1, _in_range(indices, None, "raise")
    sizes = shape_atoms(shape)[::step]
    inside = np.all((at >= 0) & (at < size_value(g.product(sizes))))
    at = required(at, inside, "an index is out of bounds for this shape")
    index = elementwise(lambda i: tuple(map(Traced, arrays.unravelled(g, i._atom, sizes))), at)
    return index[::step]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    one_of("order", order, "C", "F")
    result = 0
    for index, n in list(zip(multi_index, dims, strict=True))[:: 1 if order == "C" else -1]:
        i = _in_range(index, n, mode)
        result = result * n + required(i, np.all((i >= 0) & (i < n)), "an index is out of bounds")
    return result


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return tri(n, m, k, bool).nonzero()


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return (~tri(n, m, k - 1, bool)).nonzero()


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (arange(n),) * int(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or any(n != arr.shape[0] for n in arr.shape):
        raise ValueError("the array must have two axes or more, of one size")
    return diag_indices(arr.shape[0], arr.ndim)


def _from_matrix(indices: Callable[..., Any]) -> Callable[..., Any]:
    def of(arr: Any, k: Any = 0) -> Any:
        if traced(arr).ndim != 2:
            raise ValueError("it takes a matrix")
        return indices(arr.shape[0], k, arr.shape[1])

    return of


implements(np.tril_indices_from)(_from_matrix(tril_indices))
implements(np.triu_indices_from)(_from_matrix(triu_indices))


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    one_of("trim", trim, "fb", "bf", "f", "b")
    if (a := traced(filt)).ndim != 1:
        raise ValueError("it takes a vector")
    places, nonzero = arange(a.size), a != 0
    start = places.min(initial=a.size, where=nonzero) if "f" in trim else None
    return a[start : places.max(initial=-1, where=nonzero) + 1 if "b" in trim else None]
