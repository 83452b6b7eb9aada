"""Differences, integrals, interpolation, convolution and polynomials."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from arrc.stage import trees
from arrc.tracing.calls import call_library
from arrc.tracing.numpy.common import (
    axes_of,
    axis_of,
    converted,
    elementwise,
    gathered,
    inexact,
    on_axis,
    one_of,
    real_only,
    replaced,
    required,
    result_type,
    strong,
)
from arrc.tracing.numpy.creation import arange
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    traced,
)


def _part(a: Any, axis: int, start: Any, stop: Any) -> Any:
    return a[on_axis(axis, slice(start, stop))]


def _vector(value: Any, name: str) -> Any:
    if (value := strong(value)).ndim != 1:
        raise ValueError(f"`{name}` must be a vector")
    return value


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if (n := int(n)) < 0:
        raise ValueError("the order cannot be negative")
    if not n:
        return a
    a = traced(a)
    k = axis_of(axis, a.ndim)
    parts = [strong(x) for x in (prepend, a, append) if x is not None]
    if len(parts) > 1:
        edge = replaced(a.shape, k, 1)
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], k)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(
            _part(a, k, 1, None), _part(a, k, None, -1)
        )
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = strong(ary).ravel()
    parts = [x for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None]
    return np.concatenate(parts, None, dtype=a.dtype)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """The derivative along the first axis: that of the parabola through three points."""
    f = required(f, f.shape[0] > edge_order, "an axis has too few elements for a gradient")
    result, h = np.empty_like(f), traced(spacing)
    if h.ndim:
        fits = _vector(h, "coordinates").size == f.shape[0]
        h = np.diff(required(inexact(h), fits, "there must be a coordinate for each element"))
        h = h[(..., *[None] * (f.ndim - 1))]
        left, right = h[:-1], h[1:]
        rises = right / left * (f[1:-1] - f[:-2]) + left / right * (f[2:] - f[1:-1])
        result[1:-1] = rises / (left + right)
    else:
        result[1:-1] = (f[2:] - f[:-2]) / (2.0 * h)
    for end, step in ((0, 1), (-1, -1)):
        near = h[end] if h.ndim else h
        slope = (f[end + step] - f[end]) / near
        if edge_order == 2:
            far = h[end + step] if h.ndim else h
            slope += (slope - (f[end + 2 * step] - f[end + step]) / far) * near / (near + far)
        result[end] = slope if step > 0 else -slope
    return result


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    one_of("edge_order", order := int(edge_order), 1, 2)
    f = inexact(f) if traced(f).dtype != bool else traced(f)
    axes, spacings = axes_of(axis, f.ndim), varargs or (1.0,)
    if len(spacings) == 1 and not traced(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("give one spacing, or one for each axis")
    results = tuple(
        np.moveaxis(_slopes(np.moveaxis(f, k, 0), h, order), 0, k) for k, h in zip(axes, spacings)
    )
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid, "numpy.trapz", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = traced(y)
    k = axis_of(axis, y.ndim)
    if x is not None:
        x = traced(x)
        dx = diff(x)[(..., *[None] * (y.ndim - 1 - k))] if x.ndim == 1 else diff(x, axis=axis)
    return (dx * (_part(y, k, 1, None) + _part(y, k, None, -1)) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    a = real_only(p)
    k, dtype = axis_of(axis, a.ndim), result_type(a, period)
    if dtype.kind != "f":
        raise TypeError("the array or the period must be floating")
    jumps, half = diff(a, axis=k), period / 2
    least = (jumps + half) % period - half
    least = np.where((least == -half) & (jumps > 0), half, least)
    turns = np.where(abs(jumps) < (half if discont is None else discont), 0, least - jumps)
    result = converted(a, dtype)
    result[on_axis(k, slice(1, None))] += turns.cumsum(k)
    return result


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp = (converted(real_only(v), float) for v in (x, _vector(xp, "xp")))
    fp = _vector(fp, "fp")
    fp = converted(fp, complex if fp.dtype.kind == "c" else float)
    fp = required(
        fp, (fp.size == xp.size) & (xp.size > 0), "`xp` and `fp` need one length, above 0"
    )
    if period is not None:
        period = required(abs(period), period != 0, "the period cannot be zero")
        x, order, left, right = x % period, np.argsort(xp % period), None, None
        xp, fp = xp[order] % period, fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    result = trees.map_leaves(
        lambda ys: elementwise(partial(call_library, "interp", xp, ys), x), fp
    )
    result = result if left is None else np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)


def _convolution(a: Any, v: Any, mode: str, rounds_up: Any = False) -> Any:
    one_of("mode", mode, "full", "same", "valid")
    a, v = (_vector(np.atleast_1d(traced(x)), name) for x, name in ((a, "a"), (v, "v")))
    dtype = result_type(a, v)
    wide = {"bool": int, "float16": "f4"}.get(dtype.name, dtype)
    a = required(converted(a, wide), (a.size > 0) & (v.size > 0), "an array is empty")
    whole = converted(call_library("convolve", a, converted(v, wide)), dtype)
    short, long = np.minimum(a.size, v.size), np.maximum(a.size, v.size)
    if mode == "full":
        return whole
    first = short - 1 if mode == "valid" else (short - 1 + rounds_up) // 2
    return gathered(whole, 0, long - short + 1 if mode == "valid" else long, lambda i: first + i)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _convolution(a, v, mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _vector(a, "a"), _vector(v, "v")
    return _convolution(a, v[::-1].conj(), mode, rounds_up=v.size > a.size)


def _window(function: Any, shape: Callable[[Any], Any]) -> None:
    """`shape` is defined from -1 to 1."""

    def window(M: Any) -> Any:
        return np.where(M == 1, 1.0, shape(arange(1 - M, M, 2) / np.maximum(M - 1, 1)))

    implements(function)(window)


_window(np.bartlett, lambda t: 1 - abs(t))
_window(np.hanning, lambda t: 0.5 + 0.5 * np.cos(np.pi * t))
_window(np.hamming, lambda t: 0.54 + 0.46 * np.cos(np.pi * t))
_window(np.blackman, lambda t: 0.42 + 0.5 * np.cos(np.pi * t) + 0.08 * np.cos(2 * np.pi * t))


# Polynomials have their highest coefficient first. The code is specialised to their degree.


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = strong(x)
    return reduce(lambda y, c: y * x + c, list(traced(p)), np.zeros_like(x))


@implements("numpy.polynomial.polynomial.polyval")
def rising_polyval(x: Any, c: Any) -> Any:
    last, *rest = _vector(inexact(c), "c")[::-1]
    x = traced(x)
    return reduce(lambda y, c: y * x + c, rest, last + x * 0)


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    p = _vector(p, "p")
    for _ in range(_order(m)):
        p = p[:-1] * arange(p.size - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Any, m: Any = 1) -> Any:
    p = _vector(p, "p")
    for _ in range(_order(m)):
        p = np.append(p / arange(p.size, 0, -1), 0.0)
    return p


def _order(m: Any) -> int:
    if int(m) < 0:
        raise ValueError("the order cannot be negative")
    return int(m)


def _aligned(*polynomials: Any) -> list[Any]:
    a, b = (_vector(np.atleast_1d(traced(p)), "a polynomial") for p in polynomials)
    return [np.pad(p, (np.maximum(a.size, b.size) - p.size, 0)) for p in (a, b)]


implements(np.polyadd)(lambda a1, a2: np.add(*_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: np.subtract(*_aligned(a1, a2)))


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    def trimmed(p: Any) -> Any:
        p = np.atleast_1d(traced(p))
        return p[np.argmax(np.append(p[:-1] != 0, True)) :]

    return convolve(trimmed(a1), trimmed(a2))


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = _vector(x, "x")
    factors = np.where(arange(x.size if N is None else N) > 0, x[:, None], 1)
    powers = factors.cumprod(1, np.promote_types(x.dtype, int))
    return powers if increasing else powers[:, ::-1].copy()


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    x, y = inexact(_vector(x, "x")), inexact(y)
    x = required(x, (x.size > 0) & (deg >= 0), "a fit needs a point, and a degree of 0 or more")
    terms = vander(x, deg + 1)
    if w is not None:
        terms, y = terms * _vector(w, "w")[:, None], (y.T * traced(w)).T
    scale = np.sqrt((terms * terms).sum(0))
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    return (np.linalg.lstsq(terms / scale, y, rcond)[0].T / scale).T
