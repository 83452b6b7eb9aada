"""Data of every type for the library's property tests."""

import numpy as np

INTEGERS = ("i32", "i8", "i16", "i64", "u8", "u16", "u32", "u64")
REALS = ("f64", "f32", "f16", *INTEGERS)
SCALARS = (*REALS, "bool")
COMPLEX = ("complex128", "complex64")
INEXACT = ("f64", "f32", *COMPLEX)
SIZES = (0, 1, 2, 3, 31, 32, 33, 64, 97, 1009)


def dtype(t):
    return np.dtype(t if t in ("bool", *COMPLEX) else f"{t[0]}{int(t[1:]) // 8}")


def normal(t, *shape, seed=0):
    """Numbers of about unit size; small ones if they are integers."""
    rng, kind = np.random.default_rng([seed, *shape]), dtype(t).kind
    if kind in "biu":
        return rng.integers(0 if kind != "i" else -5, 2 if kind == "b" else 6, shape).astype(
            dtype(t)
        )
    data = rng.standard_normal(shape)
    return (data + 1j * rng.standard_normal(shape) if kind == "c" else data).astype(dtype(t))


def vectors(t, sizes=SIZES):
    """At each size: spread out, sorted, full of ties, and with the type's extremes and NaN."""
    rng, kind = np.random.default_rng(1), dtype(t).kind
    for n in sizes:
        plain = normal(t, n)
        yield from (plain, np.sort(plain)[::-1], rng.integers(0, 3, n).astype(plain.dtype))
        if kind == "f":
            edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, np.nan]
            yield np.where(rng.random(n) < 0.3, rng.choice(edges, n), plain).astype(plain.dtype)
        elif kind != "b":
            limits = np.iinfo(plain.dtype)
            yield rng.choice(np.array([limits.min, limits.max, 0, 1], plain.dtype), n)


def assert_close(found, expected, t="f64", scale=1):
    """Equal but for rounding in `t`, relative to the largest element."""
    expected = np.asarray(expected)
    assert np.shape(found) == expected.shape
    eps = np.finfo(dtype(t) if dtype(t).kind in "fc" else "f8").eps
    size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=float(16 * eps) * scale * float(size))
