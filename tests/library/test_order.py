"""Sorting, selection and searching agree with NumPy."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrkernel import RunError
from library.samples import REALS, SCALARS, assert_close, normal, vectors


@pytest.mark.types(*SCALARS)
@pytest.mark.emulated
def test_sorts_of_one_array(build, t):
    f = build(f"(xs: []{t})", "(argsort xs, unique_counts xs)")
    for xs in vectors(t):
        order, (distinct, counts) = f(xs)
        assert_array_equal(order, np.argsort(xs, kind="stable"))
        assert_array_equal(distinct, np.unique(xs), strict=True)
        assert_array_equal(counts, np.unique(xs, return_counts=True)[1])


@pytest.mark.types("f32", *SCALARS[:1], *SCALARS[2:])
def test_sorts_inside_a_map(build, t):
    f = build(f"(rows: [][]{t})", "map sort rows")
    for xs in vectors(t):
        rows = np.stack([np.roll(xs, k) for k in range(9)])
        assert_array_equal(f(rows), np.sort(rows), strict=True)


def test_sorting_by_key_and_by_comparison_is_stable(build):
    f = build("(xs: []f64)", "(sort_by (\\a b -> a.0 > b.0) (zip xs (indices xs)) |> map (.1))")
    for n in (0, 5, 300):
        xs = normal("i32", n).astype(float)
        assert_array_equal(f(xs), np.argsort(-xs, kind="stable"))
    with pytest.raises(RunError, match="not an order"):
        f(np.where(xs == 0, np.nan, xs))


@pytest.mark.types(*SCALARS)
def test_extremes_and_searches(build, t):
    body = "(argmin xs, argmax xs, map (searchsorted s) xs, map (searchsorted_right s) xs)"
    f = build(f"(xs: []{t}) (s: []{t})", body)
    for xs in vectors(t, (1, 2, 33, 1009)):
        s = np.sort(xs[1::2])
        expected = xs.argmin(), xs.argmax(), s.searchsorted(xs), s.searchsorted(xs, "right")
        for pair in zip(f(xs, s), expected):
            assert_array_equal(*pair)
    with pytest.raises(RunError, match="empty array") as error:
        f(xs[:0], xs[:0])
    assert "argm" in error.value.span.text


@pytest.mark.types(*SCALARS)
def test_top_k(build, t):
    f = build(f"k (xs: []{t})", "top_k k xs")
    for xs in vectors(t, (0, 1, 7, 200)):
        order = len(xs) - 1 - np.argsort(xs[::-1], kind="stable")[::-1]
        for k in {0, len(xs) // 2, len(xs)}:
            values, positions = f(k, xs)
            assert_array_equal(positions, order[:k])
            assert_array_equal(values, xs[order[:k]])
    with pytest.raises(RunError):
        f(3, xs[:2])


@pytest.mark.types(*REALS)
def test_median_and_quantiles(build, t):
    f = build(f"(xs: []{t})", "(median xs, map (quantile xs) [0, 0.3, 1])")
    for xs in vectors(t):
        median, quantiles = f(xs)
        with warnings.catch_warnings(action="ignore"):
            assert_array_equal(median, np.median(xs), strict=True)
        if len(xs) and not np.isinf(xs).any():
            assert_close(quantiles, np.quantile(xs.astype(float), [0, 0.3, 1]), t)


@pytest.mark.parametrize("n", [2, 40])
def test_a_comparison_keeps_its_checks(n):
    text = (
        'import "/stdlib" def f (xs: []f64) = sort_by (\\i j -> xs[i + 1] < xs[j + 1]) (indices xs)'
    )
    with pytest.raises(RunError, match="out of bounds"):
        arrkernel.compile(text, "interp").f(np.zeros(n))
