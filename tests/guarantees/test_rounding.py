"""A conversion to a float type rounds once, in vectors, in scalars and in constant folding."""

from fractions import Fraction

import numpy as np

import arrkernel

SOURCE = """
entry halves (xs: []f64) = map f16.f64 xs
entry half (x: f64) = f16.f64 x
entry signed (ns: []i64) = (map f32.i64 ns, map f16.i64 ns, map f64.i64 ns)
entry unsigned (ns: []u64) = (map f32.u64 ns, map f16.u64 ns, map f64.u64 ns)
entry narrow (ns: []u32) = (map f32.u32 ns, map f16.u32 ns)
entry given (x: f32) = x
entry folded =
  ( f16.f64 (1 + 2 ** -11 + 2 ** -30)
  , f32.i64 (2 ** 60 + 2 ** 36 + 1)
  , f32.u64 (2 ** 63 + 2 ** 39 + 1)
  , 1152921573326323713 : f32 )
"""


def rounded(n, dtype):
    """An integer rounded to the nearest float, ties to even, in exact arithmetic."""
    unit = 2 ** max(0, abs(n).bit_length() - np.finfo(dtype).nmant - 1)
    nearest = round(Fraction(n, unit)) * unit
    return float(nearest) if abs(nearest) <= int(np.finfo(dtype).max) else n * np.inf


def near_ties(bits):
    ties = [
        2**top + odd * 2 ** (top - p)
        for p in (11, 24, 53)
        for odd in (1, 3)
        for top in range(p, bits)
    ]
    return [tie + step for tie in [*ties, 65520] for step in (-1, 0, 1)]


def test_conversions_round_once(backend):
    program = arrkernel.compile(SOURCE, backend)

    below = np.arange(0, 0x7C00, 37, "u2")
    low, high = (bits.view("f2").astype("f8") for bits in (below, below + 1))
    ties = (low + high) / 2
    xs = [np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)]
    expected = [low, np.where(below % 2, high, low), high]
    xs.append([np.nextafter(65520, 0), 65520, 1e300, np.inf, np.nan, 1e-300])
    expected.append([65504, np.inf, np.inf, np.inf, np.nan, 0])
    for sign in (1, -1):
        halves = program.halves(sign * np.concatenate(xs))
        np.testing.assert_array_equal(halves, sign * np.concatenate(expected))
        assert np.all(np.signbit(halves[~np.isnan(halves)]) == (sign < 0))
    assert program.half(1 + 2**-11 + 2**-30) == 1 + 2**-10

    negatives = [-n for n in near_ties(63)]
    for function, dtype, ns in (
        (program.signed, "i8", near_ties(63) + negatives),
        (program.unsigned, "u8", near_ties(64)),
        (program.narrow, "u4", near_ties(32)),
    ):
        for floats in function(np.array(ns, dtype)):
            assert floats.tolist() == [rounded(n, floats.dtype) for n in ns]

    above = 2.0**60 + 2**37
    assert program.folded() == (1 + 2**-10, above, 2.0**63 + 2**40, above)
    assert program.given(2**60 + 2**36 + 1) == above
