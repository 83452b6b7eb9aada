"""The vendor routines that compiled code calls: NumPy's sorts, FFT and LAPACK.

Each stands in for the library function that is marked `#[foreign(name)]`, and must give what that
gives. It takes the function's arguments and then arrays for its results, which it fills.
`codegen/foreign.py` says how a call is described.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def call_routine(address: int) -> None:
    """The callback. The arrays that it makes are views of the compiled program's memory."""
    words = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
    name = ctypes.string_at(address, 8).rstrip(b"\0").decode()
    arrays, at = [], 2
    for _ in range(words[1]):
        kind, is_complex, rank, data = words[at : at + 4]
        shape, dtype = words[at + 4 : at + 4 + rank], np.dtype(chr(kind))
        if is_complex:
            shape, dtype = shape[:-1], np.dtype(f"c{2 * dtype.itemsize}")
        size = math.prod(shape) * dtype.itemsize
        memory: Any = (ctypes.c_char * size).from_address(data) if size else bytearray()
        arrays.append(np.ndarray(shape, dtype, memory))
        at += 4 + rank
    with np.errstate(all="ignore"):
        ROUTINES[name](*arrays)


def _sort(xs: Array, result: Array) -> None:
    result[...] = xs
    result.sort()


def _argsort(xs: Array, result: Array) -> None:
    """NumPy's unstable sort is several times faster than its stable one, so ties are mended."""
    if xs.itemsize <= 2 or len(xs) >= 2**31:
        result[...] = np.argsort(xs, kind="stable")
        return
    result[...] = np.argsort(xs)
    ordered = xs[result]
    rises = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    if not rises.all():
        result[1:] += np.cumsum(rises) << 32
        result.sort()
        result &= 2**32 - 1


def _select(xs: Array, k: Array, result: Array) -> None:
    found = np.partition(xs, k[()])[k[()]]
    result[...] = np.argmax(xs == found if found == found else xs != xs)


def _transform(function: Callable[..., object]) -> Callable[[Array, Array], object]:
    return lambda xs, result: function(xs, out=result) if xs.size else result.fill(0)


def _irfft(n: Array, zs: Array, result: Array) -> None:
    result[...] = np.fft.irfft(zs, int(n)) if zs.size and n else 0


def _lapack(function: Callable[..., Any], inputs: int = 1) -> Callable[..., None]:
    """Where there is no answer, the results are all NaN."""

    def routine(*arrays: Array) -> None:
        results = arrays[inputs:]
        try:
            found = function(*(np.asarray(a, np.result_type(a, "f4")) for a in arrays[:inputs]))
        except np.linalg.LinAlgError:
            found = [np.nan] * len(results)
        for result, value in zip(results, found, strict=True):
            result[...] = value

    return routine


def _cholesky(a: Array) -> tuple[Array]:
    lower = np.linalg.cholesky(a)
    if not (lower.diagonal() > 0).all():
        raise np.linalg.LinAlgError
    return (lower,)


def _finite_below(a: Array) -> Array:
    if not np.isfinite(np.tril(a)).all():
        raise np.linalg.LinAlgError
    return a


# A name has at most eight letters, so that it fits a word.
ROUTINES: dict[str, Callable[..., object]] = {
    "sort": _sort,
    "argsort": _argsort,
    "select": _select,
    "fft": _transform(lambda zs, out: np.fft.fft(zs, out=out)),
    "ifft": _transform(lambda zs, out: np.fft.ifft(zs, out=out)),
    "fftn": _transform(lambda zs, out: np.fft.fftn(zs, out=out)),
    "rfft": _transform(lambda xs, out: np.fft.rfft(xs, out=out)),
    "irfft": _irfft,
    "solve": _lapack(lambda a, rows: [np.linalg.solve(a, rows.T).T], inputs=2),
    "det": _lapack(lambda a: [np.linalg.det(a)]),
    "slogdet": _lapack(np.linalg.slogdet),
    "cholesky": _lapack(_cholesky),
    "qr": _lapack(np.linalg.qr),
    "eigh": _lapack(lambda a: np.linalg.eigh(_finite_below(a))),
    "eigvalsh": _lapack(lambda a: [np.linalg.eigvalsh(_finite_below(a))]),
}
