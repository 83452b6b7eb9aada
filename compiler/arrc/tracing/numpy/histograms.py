"""Counting: histograms, with NumPy's own rounding at the bins' edges."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.types import I64, Atom, Var, as_var
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    converted,
    element,
    is_sequence,
    real_only,
    required,
    result_type,
)
from arrc.tracing.numpy.creation import full, linspace
from arrc.tracing.numpy.shapes import ravel
from arrc.tracing.numpy.ufuncs import monoid_of
from arrc.tracing.registry import implements
from arrc.tracing.values import Traced, operand, position, size_value, traced


def _binned(count: Any, a: Any, weights: Any, bin_of: Callable[[Any], Any]) -> Traced:
    """The sum of the weights, or of ones, in each bin. An element in no bin is left out."""
    g = current()
    if weights is not None:
        weights = ravel(weights)
        fits = g.equal(a._shape[0], weights._shape[0])
        weights = Traced(
            g.checked(operand(weights).atom, fits, "there must be a weight for each element")
        )
    bins = as_var(full(count, 0, int if weights is None else weights.dtype)._atom)
    monoid = monoid_of(np.add, bins.scalar)

    def send(i: Atom) -> list[Atom]:
        at = [size_value(i)]
        weight = 1 if weights is None else element(weights, at)
        return [position(bin_of(element(a, at))), operand(weight).atom]

    output = ir.Hist(monoid.operator(), monoid.neutral, (bins,))
    return Traced(g.parallel(a._shape, g.body([Var(I64, "i")], send), [output])[0])


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = traced(x)
    if x.ndim != 1 or x.dtype.kind not in "biu":
        raise TypeError("it counts a vector of integers")
    x = required(converted(x, int), minlength >= 0, "`minlength` cannot be negative")
    count = np.maximum(x.max(initial=-1) + 1, minlength)
    count = required(count, x.min(initial=0) >= 0, "`bincount` cannot count a negative number")
    return _binned(
        count, x, None if weights is None else converted(real_only(weights), float), lambda k: k
    )


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = ravel(real_only(a))
    edges = histogram_bin_edges(a, bins, range)
    count = edges.shape[0] - 1
    low, high = edges[0], edges[-1]

    def bin_of(x: Any) -> Any:
        if traced(bins).ndim:
            k = np.minimum(np.searchsorted(edges, x, "right") - 1, count - 1)
        else:
            x = converted(x, edges.dtype)
            k = np.clip(converted((x - low) / (high - low) * count, int), 0, count - 1)
            k = k - (x < element(edges, [k])) + ((x >= element(edges, [k + 1])) & (k != count - 1))
        return np.where((low <= x) & (x <= high), k, -1)

    counts: Any = _binned(count, a, weights, bin_of)
    if density:
        counts = counts / converted(edges[1:] - edges[:-1], float) / counts.sum()
    return counts, edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    if isinstance(bins, str):
        raise ValueError("give the number of bins, or their edges")
    if not (edges := traced(bins)).ndim:
        return _even_edges(ravel(real_only(a)), bins, range)
    return required(edges, ~np.any(edges[:-1] > edges[1:]), "the edges of the bins must rise")


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    listed = isinstance(sample, list | tuple)
    columns = list(np.atleast_2d(traced(sample) if listed else traced(sample).T))
    if not columns:
        raise ValueError("the points have no coordinates")
    each = bins if is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [histogram_bin_edges(*given) for given in zip(columns, each, ranges, strict=True)]
    shape = [e.size - 1 for e in edges]
    flat, inside, cells = 0, True, 1
    for x, e, n in zip(columns, edges, shape):
        flat = flat * n + np.minimum(np.searchsorted(e, x, "right") - 1, n - 1)
        inside, cells = inside & (e[0] <= x) & (x <= e[-1]), cells * n
    weights = None if weights is None else converted(real_only(weights), float)
    counts = _binned(cells, np.where(inside, flat, -1), weights, lambda k: k)
    counts = converted(counts, float).reshape(shape)
    if density:
        counts = reduce(np.divide, np.ix_(*map(np.diff, edges)), counts) / counts.sum()
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    shared = is_sequence(bins) and len(bins) not in (1, 2)
    counts, edges = histogramdd([x, y], [bins, bins] if shared else bins, range, density, weights)
    return counts, *edges


def _even_edges(a: Any, bins: Any, range: Any) -> Any:
    if range is not None:
        low, high = map(traced, range)
    else:
        scalar = a._value.scalar
        low = np.where(a.size > 0, a.min(initial=scalar.highest), a.dtype.type(0))
        high = np.where(a.size > 0, a.max(initial=scalar.lowest), a.dtype.type(1))
    dtype = result_type(low, high, a)
    dtype = dtype if dtype.kind == "f" else np.dtype(float)
    kind = result_type(low, high, 1.0)
    low, high = converted(low, kind), converted(high, kind)
    usable = np.isfinite(low) & np.isfinite(high) & (low <= high) & (bins > 0)
    low = required(low, usable, "a histogram needs a finite range, and at least one bin")
    margin = converted(np.where(low == high, 0.5, 0), kind)
    return linspace(low - margin, high + margin, bins + 1, dtype=dtype)
