"""SciPy's functions on matrices, in terms of NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.tracing.numpy import linalg
from arrc.tracing.numpy.common import converted, one_of, real_only, required, strong
from arrc.tracing.registry import implements


def _finite(a: Any, check_finite: bool = True) -> Any:
    a = strong(a)
    if a.dtype.char not in "fdFD" or a.ndim > 2:
        raise TypeError("it needs one matrix of 32-bit or 64-bit floats, real or complex")
    return (
        required(a, np.isfinite(a).all(), "the array has a NaN or an infinity")
        if check_finite
        else a
    )


@implements("scipy.linalg.solve")
def solve(a: Any, b: Any, *, check_finite: bool = True) -> Any:
    return linalg.solve(_finite(a, check_finite), _finite(b, check_finite))


@implements("scipy.linalg.inv")
def inv(a: Any, *, check_finite: bool = True) -> Any:
    return linalg.inv(_finite(a, check_finite))


@implements("scipy.linalg.cholesky")
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    return linalg.cholesky(_finite(a, check_finite), upper=not lower)


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor = _finite(c_and_lower[0], check_finite)
    low = factor if c_and_lower[1] else factor.conj().T
    half = linalg.solve_triangular(low, _finite(b, check_finite), lower=True)
    return linalg.solve_triangular(low.conj().T, half)


_METRICS: dict[str, Callable[[Any], Any]] = {
    "euclidean": lambda gaps: np.sqrt((gaps * gaps).sum(-1)),
    "sqeuclidean": lambda gaps: (gaps * gaps).sum(-1),
    "cityblock": lambda gaps: abs(gaps).sum(-1),
}


@implements("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    one_of("metric", metric, *_METRICS)
    a, b = (converted(real_only(x), float) for x in (XA, XB))
    if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[1]:
        raise ValueError("it needs two matrices with the same number of columns")
    return _METRICS[metric](a[:, None] - b)
