"""Statistics agree with NumPy."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arrkernel import RunError
from library.samples import REALS, assert_close, normal, vectors


@pytest.mark.types(*REALS)
def test_moments(build, t):
    f = build(f"(xs: []{t}) (m: [][]{t})", "(mean xs, var xs, std xs, cov m, corrcoef m)")
    for xs in vectors(t, (0, 1, 2, 97)):
        wide, m = xs.astype(float), normal(t, 3, len(xs) + 7)
        with warnings.catch_warnings(action="ignore"):
            expected = wide.mean(), wide.var(), wide.std(), np.cov(m), np.corrcoef(m)
            assert f(xs, m)[0].dtype == xs.mean().dtype
        for pair in zip(f(xs, m), expected):
            assert_close(*pair, t)


@pytest.mark.types(*REALS)
def test_histogram(build, t):
    f = build(f"bins (xs: []{t})", "histogram bins xs")
    for xs in [*vectors(t, (0, 1, 97)), np.arange(101).astype(normal(t).dtype)]:
        for bins in (1, 10):
            if not np.isfinite(xs).all():
                with pytest.raises(RunError, match="finite range"):
                    f(bins, xs)
            elif np.abs(xs.astype(float)).max(initial=0) < 2**53:
                counts, edges = f(bins, xs)
                assert_close(edges, np.histogram(xs.astype(float), bins)[1])
                assert_array_equal(counts, np.histogram(xs.astype(float), edges)[0])


@pytest.mark.types("f64", "f32")
def test_interpolation(build, t):
    f = build(f"[n] (xs: [n]{t}) (ys: [n]{t}) at", "map (interp xs ys) at")
    for n in (1, 2, 31):
        xs, ys = np.sort(normal(t, n)), normal(t, n, seed=1)
        at = np.concatenate([xs, normal(t, 50), [np.inf, -np.inf], [np.nan] * (n > 1)])
        assert_close(f(xs, ys, at), np.interp(at.astype(xs.dtype), xs, ys), t)
