"""Arrays of bits, and the bits of arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrc.ir.prims import BITCAST
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import axis_of, one_of, read_only, real_only, scalar_type
from arrc.tracing.registry import implements
from arrc.tracing.values import Traced, traced


def _shifts(bitorder: str) -> Any:
    one_of("bitorder", bitorder, "big", "little")
    return np.arange(8, dtype="u1")[:: -1 if bitorder == "big" else 1]


def _lines(a: Any, axis: Any) -> tuple[Any, int]:
    a = np.ravel(a) if axis is None else a
    k = axis_of(0 if axis is None else axis, a.ndim)
    return np.moveaxis(a, k, -1), k


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, *, bitorder: str = "big") -> Any:
    if traced(a).dtype != np.uint8:
        raise TypeError("it needs an array of uint8")
    lines, k = _lines(traced(a), axis)
    bits = lines[..., None] >> _shifts(bitorder) & 1
    return np.moveaxis(bits.reshape(*lines.shape[:-1], 8 * lines.shape[-1]), -1, k).copy()


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    if traced(a).dtype.kind not in "iub":
        raise TypeError("it needs an array of integers or booleans")
    lines, k = _lines(traced(a) != 0, axis)
    *outer, count = lines.shape
    padded = np.pad(lines, [*[(0, 0)] * len(outer), (0, -count % 8)])
    bits = padded.reshape(*outer, (count + 7) // 8, 8).astype("u1") << _shifts(bitorder)
    return np.moveaxis(bits.sum(-1, dtype="u1"), -1, k).copy()


@implements(method="view")
def view(a: Any, dtype: Any = None) -> Any:
    if dtype is None or np.dtype(dtype) == a.dtype:
        return a[...] if a.real._view else a
    g, source, target = current(), real_only(a), np.dtype(dtype)
    if target.itemsize != a.dtype.itemsize or {target.kind, a.dtype.kind} - set("iuf"):
        raise TypeError("the two types must be real numbers of one size")

    def reinterpreted(x: Any) -> Any:
        if "f" not in (target.kind, a.dtype.kind):
            return g.convert(x, scalar_type(target))
        bits = scalar_type(f"u{target.itemsize}")
        if target.kind == "f":
            return g.apply(BITCAST, g.convert(x, bits), type=scalar_type(target))
        return g.convert(g.apply(BITCAST, x, type=bits), scalar_type(target))

    result = Traced(arrays.elementwise(g, reinterpreted, [source._atom]))
    return read_only(source, result) if source._view else result
