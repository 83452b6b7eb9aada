"""Python's arithmetic on traced numbers. Its integers do not wrap, although they are held as i64.

Each has a bound on its magnitude, in bits. Where a result may pass 63 bits and follows from the
arguments, a guard says that it does not, or else Python computes it. Any other is checked as it is
computed, unless only its low bits are used.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from arrc.ir import prims as p
from arrc.ir.types import F64, I64, TRUE, Atom, Const
from arrc.tracing import bounds
from arrc.tracing.graph import Graph

MAX_BITS = 63
# No loop lives long enough to pass 64 bits in steps of this size.
_SMALL_STEP_BITS = 16
_SIZE_BITS, _USUAL_BITS = 48, 28

_ESTIMATES: dict[np.ufunc, p.Prim] = {
    np.add: p.ADD,
    np.subtract: p.SUB,
    np.multiply: p.MUL,
    np.power: p.POW,
}
# The low bits of these operations' results follow from those of their operands.
RING = (np.add, np.subtract, np.multiply, np.bitwise_or, np.bitwise_xor, np.left_shift)


def magnitude(g: Graph, atom: Atom) -> int:
    if isinstance(atom, Const):
        return int(abs(atom.value)).bit_length()
    if g.assumptions.example(atom) and atom not in g.magnitudes:
        limit = Const(I64, 1 << _USUAL_BITS)
        if bounds.at_most(g, atom, limit) and bounds.at_most(g, Const(I64, -limit.value), atom):
            g.magnitudes[atom] = _USUAL_BITS + 1
    return g.magnitudes.get(atom, _SIZE_BITS if atom in g.sizes else MAX_BITS)


def _result_bits(g: Graph, ufunc: np.ufunc, a: Atom, b: Atom) -> int:
    m, n = magnitude(g, a), magnitude(g, b)
    if ufunc in (np.add, np.subtract):
        return min(max(m, n) + 1, MAX_BITS) if min(m, n) <= _SMALL_STEP_BITS else max(m, n) + 1
    if ufunc is np.multiply:
        return m + n
    if ufunc in (np.power, np.left_shift):
        times = int(b.value) if isinstance(b, Const) else 1 << n
        if ufunc is np.left_shift:
            return m + times
        return m * times if m > 1 else 1
    return n if ufunc is np.remainder else m if ufunc is np.floor_divide else max(m, n)


def exactly(g: Graph, ufunc: np.ufunc, a: Atom, b: Atom, result: Atom) -> Atom | None:
    """`result`, which is `ufunc(a, b)` in i64; None if Python has to compute it for this call."""
    bits = _result_bits(g, ufunc, a, b)
    if bits > MAX_BITS:
        x, y = g.convert(a, F64), g.convert(b, F64)
        if ufunc is np.left_shift:
            estimate = g.apply(p.MUL, x, g.apply(p.POW, Const(F64, 2), y))
        else:
            estimate = g.apply(_ESTIMATES[ufunc], x, y)
        # The margin covers the estimate's rounding, and many small steps.
        fits = g.apply(p.LT, g.apply(p.ABS, estimate), Const(F64, 0.999 * 2.0**MAX_BITS))
        if (known := g.assumptions.specialise(fits)) and known != TRUE:
            return None
        if not known and isinstance(a, Const) and ufunc in (np.power, np.left_shift):
            _unroll_if_large(g, ufunc, a, b)
        g.memo["overflows"] = g.memo.get("overflows", 0) + (not known)
        message = "this Python integer needs more than 64 bits; use floats, or np.int64 to wrap"
        result = g.checked(result, known or fits, message)
    g.magnitudes[result] = min(bits, MAX_BITS)
    return result


def modular(g: Graph, ufunc: np.ufunc, operands: Sequence[Atom]) -> Atom | None:
    """`x & mask` and `x % 2**k` need only the low bits of `x`, which may therefore be any size."""
    x, n = operands[0], operands[-1]
    if ufunc is np.bitwise_and and isinstance(x, Const):
        x, n = n, x
    if ufunc not in (np.bitwise_and, np.remainder) or x not in g.low_bits:
        return None
    if (value := g.assumptions.example(n)) is None:
        return None
    mask = int(value.value) - (ufunc is np.remainder)
    if mask < 0 or (ufunc is np.remainder and mask & (mask + 1)):
        return None
    g.assumptions.specialise(n)
    result = g.apply(p.AND, g.low_bits[x], Const(I64, mask))
    g.magnitudes[result] = mask.bit_length()
    return result


def follows_from_counters(g: Graph, atom: Atom) -> bool:
    """If so, an error unrolls the loops, after which Python computes it."""
    terms = bounds.affine(g, atom).terms
    return all(var in g.last_values or g.assumptions.example(var) for var in terms)


def _unroll_if_large(g: Graph, ufunc: np.ufunc, a: Const, b: Atom) -> None:
    size = math.log2(max(2, abs(a.value)))
    most = (MAX_BITS - 1) / size if ufunc is np.power else MAX_BITS - 1 - size
    if follows_from_counters(g, b) and not bounds.at_most(g, b, Const(I64, most)):
        g.fail("this Python integer may need more than 64 bits", "Use floats.")
