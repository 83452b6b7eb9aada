"""Comparisons with a tolerance, and functions of single elements that are built on ufuncs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import prims as p
from arrc.stage import trees
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    converted,
    is_weak,
    real_only,
    stand_in,
    strong,
)
from arrc.tracing.ops.control import while_loop
from arrc.tracing.registry import COMPOSITE_UFUNCS, implements, refuses
from arrc.tracing.values import (
    Traced,
    traced,
)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = traced(a), traced(b)
    b = b if is_weak(b) and b.dtype.kind in "fc" else b * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return isclose(a, b, rtol, atol, equal_nan).all().item()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = strong(a1), strong(a2)
    if a.ndim != b.ndim:
        return False
    common = (*map(slice, map(np.minimum, a.shape, b.shape)), ...)
    x, y = a[common], b[common]
    same = ((x == y) | (np.isnan(x) & np.isnan(y) & equal_nan)).all()
    return reduce(operator.and_, map(operator.eq, a.shape, b.shape), same).item()


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = strong(x)
    result = x.copy("K") if copy else x

    def finite(part: Any) -> Any:
        top = np.finfo(part.dtype).max
        high, low = top if posinf is None else posinf, -top if neginf is None else neginf
        cases = [np.isnan(part), part == np.inf, part == -np.inf]
        return np.select(cases, [converted(v, part.dtype) for v in (nan, high, low)], part)

    if x.dtype.kind not in "fc":
        return result
    if copy or not x.real._view:
        return trees.map_leaves(finite, x)
    x[...] = trees.map_leaves(finite, x)
    return x


@implements(np.sinc)
def sinc(x: Any) -> Any:
    y = np.pi * strong(x)
    near, square = abs(y) < 0.01, y * y  # The quotient's derivatives would cancel there.
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return np.where(near, series, np.sin(y) / np.where(near, 1, y))[()]


implements(np.fix)(lambda x: np.trunc(traced(x)))
implements(np.isposinf)(lambda x: real_only(x) == np.inf)
implements(np.isneginf)(lambda x: real_only(x) == -np.inf)
implements(np.isreal)(lambda x: traced(x).imag == 0)
implements(np.iscomplex)(lambda x: traced(x).imag != 0)
refuses(np.real_if_close, instead="its dtype would depend on the data, so take `.real`")
implements(np.common_type)(
    lambda *arrays: np.common_type(*(np.asarray(stand_in(a)) for a in arrays))
)
implements(np.can_cast)(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
implements(np.finfo)(lambda dtype: np.finfo(dtype.dtype))
implements(np.iinfo)(lambda int_type: np.iinfo(int_type.dtype))


def _with_two_results(ufunc: np.ufunc, compute: Callable[..., Any]) -> None:
    def call(*args: Any, out: Any = None) -> Any:
        results = compute(*args)
        for target, result in zip(out or (), results):
            np.copyto(target, result)
        return out or results

    implements(ufunc)(call)


def _modf(x: Any) -> tuple[Any, Any]:
    x = np.copysign(x, x)  # in the floating type that NumPy picks
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


def _frexp(x: Any) -> tuple[Any, Any]:
    x = np.copysign(x, x)
    regular = np.isfinite(x) & (x != 0)
    guess = converted(np.log2(converted(np.where(regular, abs(x), 1), float)) + 2000, "i4") - 1999
    size = abs(np.ldexp(x, -guess))  # the logarithm may have rounded across a power of two
    exponent = np.where(regular, guess + (size >= 1) - (size < 0.5), 0)
    return np.ldexp(x, -exponent), exponent


_with_two_results(np.divmod, lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
_with_two_results(np.modf, _modf)
_with_two_results(np.frexp, _frexp)


def _gcd(a: Any, b: Any) -> Any:
    unsigned = f"u{a.dtype.itemsize}"
    start = converted(abs(a), unsigned), converted(abs(b), unsigned)
    found, _ = while_loop(lambda s: s[1] != 0, lambda s: (s[1], s[0] % s[1]), start)
    return converted(found, a.dtype)


def _ldexp(x: Any, n: Any) -> Any:
    exponent = converted(np.clip(converted(n, int), -5000, 5000), "i4")
    return Traced(current().apply(p.LDEXP, x._atom, exponent._atom))


def _logaddexp2(a: Any, b: Any) -> Any:
    high, low = np.where(b < a, a, b), np.where(b < a, b, a)
    gap = np.where((a == b) & np.isinf(a), 0, low - high)
    return high + np.log1p(np.exp2(gap)) / math.log(2)


def _spacing(x: Any) -> Any:
    away = np.where(x < 0, -np.inf, x.dtype.type(np.inf))
    return np.where(np.isinf(x), np.nan, np.nextafter(x, away) - x)


COMPOSITE_UFUNCS.update(
    gcd=_gcd,
    lcm=lambda a, b: abs(a) // np.where(a == 0, 1, _gcd(a, b)) * abs(b),
    ldexp=_ldexp,
    logaddexp2=_logaddexp2,
    heaviside=lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
    spacing=_spacing,
    bitwise_count=lambda x: Traced(current().apply(p.POPC, abs(x)._atom)),
)
