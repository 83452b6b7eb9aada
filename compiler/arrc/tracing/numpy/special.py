"""`scipy.special`, beyond the primitives in `scalars`. SciPy itself is never imported."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import prims as p
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    axes_of,
    converted,
    elementwise,
    real_only,
    required,
    result_type,
)
from arrc.tracing.registry import COMPOSITE_UFUNCS, implements
from arrc.tracing.values import (
    Traced,
    traced,
)


def _primitive(prim: p.Prim) -> Callable[[Any], Any]:
    return lambda x: Traced(current().apply(prim, x._atom))


_erf, _erfc, _log_gamma = map(_primitive, (p.ERF, p.ERFC, p.LGAMMA))


def _times_log(log: np.ufunc) -> Callable[[Any, Any], Any]:
    """Zero times anything but NaN is zero."""

    def product(x: Any, y: Any) -> Any:
        return x * log(np.where((x == 0) & (y == y) & ~np.isfinite(log(y)), 1, y)) + 0.0

    return product


_xlogy = _times_log(np.log)


def _logit(x: Any) -> Any:
    return np.where(abs(x - 0.5) < 0.2, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x)))


def _rel_entr(x: Any, y: Any) -> Any:
    outside = (x < 0) | (y < 0)
    return np.where(outside & (x == x) & (y == y), np.inf, _xlogy(x, np.where(x == 0, y, x / y)))


def _exprel(x: Any) -> Any:
    near = abs(x) < 1e-3
    series = reduce(lambda rest, k: 1 + x / k * rest, range(6, 1, -1), 1.0)
    return np.where(near, series, np.expm1(x) / np.where(near | (x > 800), 1, x))


def _erfcx(x: Any) -> Any:
    """For large arguments, Laplace's continued fraction."""
    near, far = np.where(x < 6, x, 6), np.where(x < 6, 6, x)
    fraction = reduce(lambda rest, k: far + k / 2 / rest, range(16, 0, -1), far)
    return np.where(x < 6, np.exp(near * near) * _erfc(near), 1 / (math.sqrt(math.pi) * fraction))


def _log_ndtr(x: Any) -> Any:
    t = x * math.sqrt(0.5)
    left, right = np.where(x < 0, t, 0), np.where(x < 0, 0, t)
    return np.where(x < 0, np.log(_erfcx(-left) / 2) - left * left, np.log1p(-_erfc(right) / 2))


def _inverse_of_erf(y: Any, tail: Any) -> Any:
    """The x >= 0 with erf(x) = y and erfc(x) = tail, by Newton's method on the smaller of them."""
    central, slope = y < 0.5, 2 / math.sqrt(math.pi)
    logarithm = np.log(np.where(tail > 0, tail, 1))
    x = np.where(central, y / slope, np.sqrt(-logarithm))
    for _ in range(5):
        scaled = _erfcx(x)
        outer = (np.log(scaled) - x * x - logarithm) * scaled
        x = x + np.where(central, (y - _erf(x)) * np.exp(np.minimum(x * x, 1)), outer) / slope
    return np.where(tail > 0, x, np.where(tail == 0, np.inf, np.nan))


def _erfinv(y: Any) -> Any:
    sign = np.where(y < 0, -1.0, 1.0)
    return sign * _inverse_of_erf(sign * y, 1 - sign * y)


def _erfcinv(y: Any) -> Any:
    sign = np.where(y > 1, -1.0, 1.0)
    return sign * _inverse_of_erf(sign * (1 - y), np.where(y > 1, 2 - y, y))


# B(2k) / 2k for the Bernoulli numbers B, from k = 7 down to 1.
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def _digamma(x: Any) -> Any:
    """Reflection, ten steps of the recurrence, and then the asymptotic series."""
    z = np.where(x > 0, x, 1 - x)
    w = z + 10
    series = reduce(lambda total, c: (total + c) / (w * w), _DIGAMMA_SERIES, 0.0)
    value = np.log(w) - 0.5 / w - series - sum(1 / (z + k) for k in range(10))
    fraction = np.where(x > 0, 0.5, x - np.rint(x))
    reflected = np.where(fraction == 0, np.nan, value - math.pi / np.tan(math.pi * fraction))
    return np.where(x > 0, value, np.where(x == 0, -1 / x, reflected))


def _betaln(a: Any, b: Any) -> Any:
    a = required(a, ~((a <= 0) | (b <= 0)), "the beta function needs positive arguments here")
    return _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: function(*(converted(x, float) for x in xs))


SPECIAL: dict[str, Callable[..., Any]] = {
    "logit": _logit,
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "xlogy": _xlogy,
    "xlog1py": _times_log(np.log1p),
    "entr": lambda x: np.where(x < 0, -np.inf, -_xlogy(x, x)),
    "rel_entr": _rel_entr,
    "exprel": _exprel,
    "exp10": lambda x: 10**x,
    "huber": lambda d, r: np.where(
        d < 0, np.inf, np.where(abs(r) <= d, r * r / 2, d * (abs(r) - d / 2))
    ),
    "erfcx": _in_double(_erfcx),
    "log_ndtr": _in_double(_log_ndtr),
    "erfinv": _in_double(_erfinv),
    "erfcinv": _in_double(_erfcinv),
    "ndtri": _in_double(lambda x: -math.sqrt(2) * _erfcinv(2 * x)),
    "psi": _in_double(_digamma),
    "betaln": _in_double(_betaln),
    "beta": _in_double(lambda a, b: np.exp(_betaln(a, b))),
}
COMPOSITE_UFUNCS.update(SPECIAL)


def _finite_maximum(x: Any, axis: Any) -> Any:
    top = x.max(axis, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(top), top, 0)


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    dtype = result_type(real_only(a), 1.0, 1.0 if b is None else b)
    x = np.atleast_1d(converted(a, dtype))
    x = x if b is None else np.where(traced(b) == 0, -np.inf, x)
    top = _finite_maximum(x, axis)
    terms = np.exp(x - top) if b is None else np.exp(x - top) * b
    result = np.log(terms.sum(axis, keepdims=True)) + top
    return result if keepdims else result.squeeze(axes_of(axis, x.ndim))[()]


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = real_only(x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = real_only(x)
    top = x.max(axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, top.dtype.type(0))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("scipy.special.factorial")
def factorial(n: Any) -> Any:
    n = converted(real_only(n), float)
    return elementwise(lambda x: np.where(x < 0, 0, _primitive(p.GAMMA)(x + 1)), n)
