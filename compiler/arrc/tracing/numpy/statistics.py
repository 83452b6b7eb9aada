"""Counting: histograms, with NumPy's own rounding at the bins' edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.types import I64, Atom, Var, as_var
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import converted, element, result_type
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


def _required(value: Any, condition: Any, message: str) -> Traced:
    return Traced(current().checked(operand(value).atom, operand(condition).atom, message))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = traced(x)
    if x.ndim != 1 or x.dtype.kind not in "biu":
        raise TypeError("it counts a vector of integers")
    x = converted(x, int)
    count = np.maximum(x.max(initial=-1) + 1, minlength)
    count = _required(count, x.min(initial=0) >= 0, "`bincount` cannot count a negative number")
    return _binned(count, x, None if weights is None else converted(weights, float), lambda k: k)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = ravel(a)
    if isinstance(bins, str):
        raise ValueError("give the number of bins, or their edges")
    edges = traced(bins).copy() if np.ndim(bins) else _even_edges(a, bins, range)
    count = edges.shape[0] - 1
    low, high = edges[0], edges[-1]

    def bin_of(x: Any) -> Any:
        if np.ndim(bins):
            k = np.minimum(np.sum(edges <= x) - 1, count - 1)
        else:
            x = converted(x, edges.dtype)
            k = np.clip(converted((x - low) / (high - low) * count, int), 0, count - 1)
            k = k - (x < element(edges, [k])) + ((x >= element(edges, [k + 1])) & (k != count - 1))
        return np.where((low <= x) & (x <= high), k, -1)

    counts: Any = _binned(count, a, weights, bin_of)
    if density:
        counts = counts / converted(edges[1:] - edges[:-1], float) / counts.sum()
    return counts, edges


def _even_edges(a: Any, bins: Any, range: Any) -> Any:
    if range is not None:
        low, high = map(traced, range)
    elif a.size == 0 if current().assumptions.example(a._shape[0]) else False:
        low, high = traced(0), traced(1)
    else:
        low, high = a.min(), a.max()
    dtype = result_type(low, high, a)
    dtype = dtype if dtype.kind == "f" else np.dtype(float)
    kind = result_type(low, high, 1.0)
    low, high = converted(low, kind), converted(high, kind)
    usable = np.isfinite(low) & np.isfinite(high) & (low <= high) & (bins > 0)
    low = _required(low, usable, "a histogram needs a finite range, and at least one bin")
    margin = converted(np.where(low == high, 0.5, 0), kind)
    return linspace(low - margin, high + margin, bins + 1, dtype=dtype)
