"""Calls of ufuncs, with `out`, `where` and `dtype`, and other functions of single elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrc.ir.types import Scalar
from arrc.stage import trees
from arrc.tracing import arrays, values
from arrc.tracing.graph import current
from arrc.tracing.monoids import Monoid
from arrc.tracing.numpy.common import (
    converted,
    elementwise,
    is_weak,
    kind_of,
    one_of,
    partwise,
    result_type,
    strong,
)
from arrc.tracing.numpy.complexes import apply_complex
from arrc.tracing.registry import COMPOSITE_UFUNCS, FUNCTIONS, implements
from arrc.tracing.scalars import specialise
from arrc.tracing.values import Complex, Traced, operand, traced


@implements(np.ufunc.__call__)
def call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    given = list(map(traced, args))
    if dtype is not None:
        *types, _ = ufunc.resolve_dtypes(
            (*map(kind_of, given), None),
            signature=(*[None] * ufunc.nin, np.dtype(dtype)),
            casting=casting,
        )
        given = [converted(a, type, weak=True) for a, type in zip(given, types)]
    if any(isinstance(a, Complex) for a in given):
        result = apply_complex(ufunc, given)
    elif composite := COMPOSITE_UFUNCS.get(ufunc.__name__):
        *types, wanted = ufunc.resolve_dtypes((*map(kind_of, given), None))
        typed = (converted(a, type, weak=True) for a, type in zip(given, types))
        result = elementwise(lambda *xs: converted(composite(*xs), wanted), *typed)
    else:
        g, operands = current(), list(map(operand, given))
        rule, scalars = specialise(g, ufunc, operands)
        result = Traced(arrays.apply_as(g, rule, operands, scalars))
    if out is None:
        return result if where is True else select(where, result, result.dtype.type(0))
    (out,) = out if isinstance(out, tuple) else (out,)
    if result.ndim > np.ndim(out):
        raise ValueError(f"a result of {result.ndim} dimensions does not fit in {np.ndim(out)}")
    copyto(out, result, casting, where)
    return out


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src = traced(dst), traced(src)
    dtype = result_type(dst, src) if is_weak(src) else src.dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"{dtype} cannot be written in place to {dst.dtype}; write `a = a + b`")
    dst[...] = src if where is True else np.where(where, converted(src, dst.dtype, True), dst)


@implements(np.where)
def select(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if (dtype := result_type(*choices)).kind != "c":
        return values.where(condition, *choices)
    x, y = (converted(choice, dtype) for choice in choices)
    return Complex(*(values.where(condition, a, b) for a, b in zip(x.parts(), y.parts())))


@implements(np.clip, method="clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = (new if old is None else old for old, new in ((a_min, min), (a_max, max)))
    a = strong(a)
    if a.dtype.kind in "iu":  # Python's integers may lie outside the dtype's range
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    result = a.copy() if low is None else np.maximum(a, low)
    result = result if high is None else np.minimum(result, high)
    return result if out is None else np.positive(result, out=out)


@implements(np.round, np.around, method="round")
@partwise
def rounded(a: Any, decimals: Any = 0) -> Any:
    a, decimals = strong(a), int(decimals)
    if a.dtype == bool:
        one_of("decimals", decimals, 0)
        return np.rint(a)
    if a.dtype.kind != "f" and decimals >= 0:
        return a.copy()
    scale = 10.0 ** abs(decimals)
    result = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return converted(result if decimals else np.rint(a), a.dtype)


@implements(np.real)
def real(val: Any) -> Any:
    return trees.leaves(traced(val))[0]


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Any:
    val = traced(val)
    return (
        val.parts()[1] if isinstance(val, Complex) else elementwise(lambda x: x.dtype.type(0), val)
    )


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(imag(z), real(z))
    return np.degrees(radians) if deg else radians


implements(method="conj conjugate")(lambda a: np.conjugate(a) if isinstance(a, Complex) else a)
FUNCTIONS[np.iscomplexobj] = lambda x: isinstance(traced(x), Complex)
FUNCTIONS[np.isrealobj] = lambda x: not isinstance(traced(x), Complex)


def monoid_of(ufunc: np.ufunc, type: Scalar) -> Monoid:
    return Monoid(current(), lambda a, b: [call(ufunc, Traced(a[0]), Traced(b[0]))._atom], [type])
