"""The vector functions against NumPy's, computed in a wider type."""

from functools import cache

import numpy as np
import pytest

import arrkernel

REFERENCES = {name: getattr(np, name) for name in ("exp", "log", "log2", "sin", "cos", "tanh")}
TYPES = {"f32": np.float32, "f64": np.float64}
COUNT = 20_000


@cache
def program(t):
    entries = [f"entry {name} (xs: []{t}) = map {t}.{name} xs" for name in REFERENCES]
    entries.append(f"entry pow [n] (xs: [n]{t}) (ys: [n]{t}) = map2 (**) xs ys")
    return arrkernel.compile("\n".join(entries), backend="cpu")


def specials(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e10, info.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def samples(dtype):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 256, COUNT * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    spans = [rng.uniform(-limit, limit, COUNT) for limit in (2, 110, 750)]
    near_zeros = [rng.integers(0, limit, COUNT) * (np.pi / 2) for limit in (2**16, 2**29)]
    return np.concatenate(
        [any_bits, *(x.astype(dtype) for x in spans + near_zeros), specials(dtype)]
    )


def assert_within_4_ulp(got, reference, *args):
    with np.errstate(all="ignore"):
        exact = reference(*(arg.astype(np.longdouble) for arg in args))
        rounded = exact.astype(got.dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(got[special], rounded[special])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    ulp = np.spacing(np.minimum(abs(rounded[~special]), np.finfo(got.dtype).max / 2))
    assert (abs(got[~special] - exact[~special]) / ulp).max() <= 4


@pytest.mark.parametrize("t", TYPES)
@pytest.mark.parametrize("name", REFERENCES)
def test_functions_of_one_argument(name, t):
    xs = samples(TYPES[t])
    assert_within_4_ulp(program(t)[name](xs), REFERENCES[name], xs)
    assert (
        f"@{name}{'f' * (t == 'f32')}(" not in str(program(t)[name].show("llvm"))
        or name in "sin cos"
    )


@pytest.mark.parametrize("t", TYPES)
def test_powers_over_the_whole_range(t):
    xs = samples(TYPES[t])
    with np.errstate(all="ignore"):
        reach = np.log(np.finfo(xs.dtype).max) / np.log(abs(xs))
        ys = (np.random.default_rng(1).uniform(-1.05, 1.05, len(xs)) * reach).astype(xs.dtype)
        ys[::3] = ys[::3].round()
    assert_within_4_ulp(program(t).pow(xs, ys), np.power, xs, ys)


@pytest.mark.parametrize("t", TYPES)
def test_powers_of_special_values(t):
    xs, ys = (grid.ravel() for grid in np.meshgrid(specials(TYPES[t]), specials(TYPES[t])))
    assert_within_4_ulp(program(t).pow(xs, ys), np.power, xs, ys)


@pytest.mark.parametrize("t", TYPES)
def test_results_that_can_be_exact_are(t):
    limit = 2 ** np.finfo(TYPES[t]).nmant
    pairs = [(x, y) for x in range(1, 100) for y in range(50) if x**y < limit]
    xs, ys = np.array(pairs, TYPES[t]).T
    assert program(t).pow(xs, ys).tolist() == [x**y for x, y in pairs]
    assert program(t).log2(2.0 ** np.arange(-20, 20)).tolist() == list(range(-20, 20))
    assert program(t).exp([0.0]) == program(t).cos([0.0]) == program(t).sin([np.pi / 2]) == 1
