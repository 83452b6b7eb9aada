"""`np.fft`, over the standard library."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrc.tracing.calls import call_library
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    along,
    axes_of,
    axis_of,
    converted,
    inexact,
    on_axis,
    one_of,
    real_only,
    replaced,
    required,
)
from arrc.tracing.numpy.creation import arange, full
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    position,
    traced,
)

_NO_POINT = "a Fourier transform needs at least one point"


def _resized(a: Any, axis: int, n: Any) -> Any:
    """Cut short, or padded with zeros."""
    result = full(replaced(a.shape, axis, n), 0, a.dtype)
    common = on_axis(axis, slice(np.minimum(n, a.shape[axis])))
    result[common] = a[common]
    return result


def _transform(name: str, a: Any, n: Any, axis: Any, norm: Any) -> Any:
    one_of("norm", norm, None, "backward", "ortho", "forward")
    a = inexact(real_only(a) if name == "rfft" else a)
    k, dtype = axis_of(axis, a.ndim), np.result_type(a.dtype, np.complex64)
    a = converted(a, np.finfo(dtype).dtype if name == "rfft" else dtype)
    if name == "irfft":
        n = 2 * (a.shape[k] - 1) if n is None else n
    elif n is None:
        n = a.shape[k]
    else:
        a = _resized(a, k, n)
    a = required(a, n > 0, _NO_POINT)
    result = along(partial(call_library, name, *[n] * (name == "irfft")), a, k)
    if norm in (None, "backward"):
        return result
    scale = converted(np.sqrt(n) if norm == "ortho" else n, result.real.dtype)
    return result * scale if name.startswith("i") else result / scale


def _along_one_axis(name: str) -> Callable[..., Any]:
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
        return _transform(name, a, n, axis, norm)

    return transform


def _is_minus_one(n: Any) -> bool:
    return n is not None and bool(current().assumptions.example(position(n)) and n == -1)


def _along_axes(name: str, default: Any) -> Callable[..., Any]:
    """A real transform is along the last of the axes, and complex ones are along the others."""

    def transform(a: Any, s: Any = None, axes: Any = default, norm: Any = None) -> Any:
        a = traced(a)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        if s is not None and len(s) != len(axes):
            raise ValueError("`s` and `axes` must have one length")
        if is_whole := s is None and norm is None and a.ndim in (2, 3) and "r" not in name:
            is_whole = sorted(axis_of(k, a.ndim) for k in axes) == [*range(a.ndim)]
        if is_whole:  # One call of NumPy's, and less code to compile.
            a = converted(a := inexact(a), np.result_type(a.dtype, np.complex64))
            return call_library(f"{name}{a.ndim}", required(a, a.size > 0, _NO_POINT))
        given = [None] * len(axes) if s is None else s
        sizes = [a.shape[k] if _is_minus_one(n) else n for n, k in zip(given, axes)]
        names = [name.replace("r", "")] * (len(axes) - 1) + [name]
        for each, n, k in list(zip(names, sizes, axes))[:: 1 if name == "irfft" else -1]:
            a = _transform(each, a, n, k, norm)
        return a

    return transform


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _name), f"scipy.fft.{_name}")(_along_one_axis(_name))
    implements(getattr(np.fft, f"{_name}2"), f"scipy.fft.{_name}2")(_along_axes(_name, (-2, -1)))
    implements(getattr(np.fft, f"{_name}n"), f"scipy.fft.{_name}n")(_along_axes(_name, None))

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward"}


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform("irfft", traced(a).conj(), n, axis, _OPPOSITE.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform("rfft", a, n, axis, _OPPOSITE.get(norm, norm)).conj()


@implements(np.fft.fftfreq, "scipy.fft.fftfreq")
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    k = required(arange(n), n > 0, _NO_POINT)
    return np.where(2 * k < n, k, k - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq, "scipy.fft.rfftfreq")
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return required(arange(n // 2 + 1), n > 0, _NO_POINT) * (1.0 / (n * d))


def _shift(direction: int) -> Callable[..., Any]:
    def shifted(x: Any, axes: Any = None) -> Any:
        x = traced(x)
        axes = axes_of(axes, x.ndim)
        return np.roll(x, [direction * (x.shape[k] // 2) for k in axes], axes)

    return shifted


implements(np.fft.fftshift, "scipy.fft.fftshift")(_shift(1))
implements(np.fft.ifftshift, "scipy.fft.ifftshift")(_shift(-1))
