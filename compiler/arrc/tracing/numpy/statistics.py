"""Averages, order statistics and covariance, and the `nan*` functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from arrc.stage import trees
from arrc.tracing.calls import call_library
from arrc.tracing.numpy import reductions  # noqa: F401 (it registers what the `nan*` functions wrap)
from arrc.tracing.numpy.common import (
    axes_of,
    batched,
    converted,
    elementwise,
    inexact,
    one_of,
    real_only,
    required,
    result_type,
    stand_in,
    strong,
)
from arrc.tracing.numpy.creation import full
from arrc.tracing.registry import FUNCTIONS, implements


def _lines(a: Any, axis: Any) -> Any:
    """The array with the axes to reduce as one, which is the last."""
    axes = axes_of(axis, a.ndim)
    moved = np.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    return moved.reshape(*moved.shape[: a.ndim - len(axes)], np.size(a, axes))


def _with_axes(result: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    return (
        np.expand_dims(result, [k - a.ndim for k in axes_of(axis, a.ndim)]) if keepdims else result
    )


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    a = inexact(a) if weights is not None else strong(a)
    if weights is None:
        result = a.mean(axis, keepdims=keepdims)
        return (result, np.full_like(result, np.size(a, axis))) if returned else result
    w = converted(weights, result_type(a, strong(weights)))
    axes = axes_of(None if w.ndim == a.ndim else axis, a.ndim)
    if len(axes) != w.ndim:
        raise TypeError("the weights must have the array's shape, or that of its `axis`")
    for k, n in zip(axes, w.shape):
        w = required(w, n == a.shape[k], "there must be a weight for each element")
    w = np.moveaxis(w[(..., *[None] * (a.ndim - w.ndim))], tuple(range(w.ndim)), axes)
    total = w.sum(axis, keepdims=keepdims)
    total = required(total, np.all(total != 0), "the weights add up to zero")
    result = (a * w).sum(axis, keepdims=keepdims) / total
    return (result, np.full_like(result, total)) if returned else result


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = inexact(real_only(a))
    result = batched(partial(call_library, "median"), [1], _lines(a, axis))
    return _with_axes(converted(result, a.dtype), a, axis, keepdims)


# Where in a sorted array of n elements the quantile q lies.
_RANKS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": lambda n, q: n * q - 0.5,
    "weibull": lambda n, q: (n + 1) * q - 1,
    "median_unbiased": lambda n, q: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda n, q: (n + 1 / 4) * q - 5 / 8,
}
_PICKING = ("lower", "higher", "nearest", "inverted_cdf")


def _of_sorted(line: Any, q: Any, method: str, skips_nan: bool) -> Any:
    n = line.size - np.isnan(line).sum()
    last = np.maximum(n - 1, 0)
    rank = np.clip(_RANKS[method](n, q), 0, last)
    below = converted(np.floor(rank), int)
    low = line[below]
    if method not in _PICKING:
        low, high, share = inexact(low), inexact(line[np.minimum(below + 1, last)]), rank - below
        low = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return low if skips_nan else np.where(n < line.size, line[-1], low)


def _quantile(function: Any, whole: int, skips_nan: bool) -> Callable[..., Any]:
    def quantile(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False
    ) -> Any:
        one_of("method", method, *_RANKS)
        a = real_only(a)
        dtype = function(stand_in(a), stand_in(q), method=method).dtype
        q = converted(q, float) / whole
        q = required(q, np.all((q >= 0) & (q <= 1)), f"`q` must be from 0 to {whole}")
        lines = _lines(a, axis)
        if skips_nan and dtype.kind == "f":  # so that no line is empty
            lines = np.append(inexact(lines), full((*lines.shape[:-1], 1), np.nan, dtype), -1)
        lines = required(lines, lines.shape[-1] > 0, "an empty array has no quantile")
        if method == "linear" and not (q.ndim or skips_nan):
            result = batched(lambda x: call_library("quantile", converted(x, dtype), q), [1], lines)
        else:
            lines = np.sort(lines)
            pick = partial(_of_sorted, method=method, skips_nan=skips_nan)
            result = elementwise(lambda share: batched(pick, [1, 0], lines, share), q)
        return _with_axes(converted(result, dtype), a, axis, keepdims)

    return implements(function)(quantile)


_quantile(np.quantile, 1, skips_nan=False)
_quantile(np.percentile, 100, skips_nan=False)
_quantile(np.nanquantile, 1, skips_nan=True)
_quantile(np.nanpercentile, 100, skips_nan=True)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    def middle(line: Any) -> Any:
        return call_library("median", line[~np.isnan(line)])

    a = inexact(real_only(a))
    return _with_axes(converted(batched(middle, [1], _lines(a, axis)), a.dtype), a, axis, keepdims)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [strong(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("it takes vectors and matrices")
    dtype = result_type(*given, np.float64(0)) if dtype is None else dtype
    rows = [np.atleast_2d(converted(x if rowvar else x.T, dtype)) for x in given]
    x = np.concatenate(rows) if y is not None else rows[0]
    ddof = int(not bias) if ddof is None else ddof
    if weights := [converted(w, float) for w in (fweights, aweights) if w is not None]:
        w = reduce(
            np.multiply, (required(w, np.all(w >= 0), "a weight is negative") for w in weights)
        )
        gaps = x - average(x, 1, w, keepdims=True)
        freedom = w.sum() - ddof * (1 if aweights is None else (w * aweights).sum() / w.sum())
        products = gaps @ (gaps * w).T.conj()
    else:
        gaps, freedom = x - x.mean(1, keepdims=True), x.shape[1] - ddof
        products = gaps @ gaps.T.conj()
    return converted(products / np.maximum(inexact(freedom), 0), products.dtype).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diag(c).real)
    return trees.map_leaves(lambda part: np.clip(part / spread[:, None] / spread, -1, 1), c)


# NaN as a missing value


def _without_nan(a: Any, value: Any) -> Any:
    a = strong(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _substituting(function: Any, plain: Any, value: int) -> None:
    @wraps(FUNCTIONS[plain], assigned=())
    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        return plain(_without_nan(a, value), *args, **kwargs)

    implements(function)(call)


def _skipping(function: Any, plain: Any) -> None:
    @wraps(FUNCTIONS[plain], assigned=())
    def call(a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Any:
        a = strong(a)
        result = plain(_without_nan(a, 0), *args, where=~np.isnan(a) & where, **kwargs)
        # With too few numbers for `ddof`, these give NaN where the plain functions give infinity.
        if ddof := kwargs.get("ddof", kwargs.get("correction")):
            axis, keepdims = kwargs.get("axis", *args[:1] or [None]), kwargs.get("keepdims", False)
            count = np.sum(~np.isnan(a) & where, axis, keepdims=keepdims)
            return np.where((count > ddof) | (a.dtype.kind not in "fc"), result, np.nan)
        return result

    implements(function)(call)


def _extremum(function: Any, ufunc: np.ufunc) -> None:
    def call(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
        return ufunc.reduce(strong(a), axis, keepdims=keepdims, initial=initial)

    implements(function)(call)


def _position(function: Any, plain: Any, worst: float) -> None:
    def call(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        a = strong(a)
        found = plain(_without_nan(a, worst), axis, keepdims=keepdims)
        return required(found, ~np.isnan(a).all(axis).any(), "there is nothing but NaN to search")

    implements(function)(call)


_substituting(np.nansum, np.sum, 0)
_substituting(np.nanprod, np.prod, 1)
_substituting(np.nancumsum, np.cumsum, 0)
_substituting(np.nancumprod, np.cumprod, 1)
_skipping(np.nanmean, np.mean)
_skipping(np.nanvar, np.var)
_skipping(np.nanstd, np.std)
_extremum(np.nanmin, np.fmin)
_extremum(np.nanmax, np.fmax)
_position(np.nanargmin, np.argmin, np.inf)
_position(np.nanargmax, np.argmax, -np.inf)
