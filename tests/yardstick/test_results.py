"""Twelve typical programs against NumPy, at about 0, 1, 33 and 100,003 elements of work."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import arrkernel


@cache
def load(backend):
    return arrkernel.load(Path(__file__).with_name("programs.fut"), backend=backend)


def black_scholes(spots, strikes):
    cdf = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2, otypes="d")
    d = (np.log(spots / strikes) + 0.065) / 0.3
    return spots * cdf(d) - strikes * 0.98 * cdf(d - 0.3)


def nbody(*axes):
    gaps = np.array([axis - axis[:, None] for axis in axes])
    return (gaps * ((gaps**2).sum(0) + 0.01) ** -1.5).sum(2)


def mandelbrot(n):
    line = np.arange(n) * 3 / max(n, 1)
    c = (line - 2) + 1j * (line[:, None] - 1.5)
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(100):
        inside = abs(z) < 2
        z, counts = np.where(inside, z * z + c, z), counts + inside
    return counts


def heat(grid):
    for _ in range(50):
        around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
        grid[1:-1, 1:-1] = around / 4
    return grid


def conjugate_gradient(b):
    x, r, p = np.zeros_like(b), b, b
    for _ in range(200):
        q = np.convolve(p, [-1, 2.01, -1], "same")
        alpha = r @ r / (p @ q)
        x, former, r = x + alpha * p, r, r - alpha * q
        p = r + r @ r / (former @ former) * p
    return x


# Each program's reference, and the shapes of its arguments from the work `n` and its root.
PROGRAMS = {
    "distance": (lambda xs, ys: np.linalg.norm(xs - ys), lambda n, _: [n, n]),
    "black_scholes": (black_scholes, lambda n, _: [n, n]),
    "prefix_sum": (lambda xs: np.cumsum(xs * xs), lambda n, _: [n]),
    "histogram": (lambda xs: np.histogram(xs, 256, (0, 1))[0], lambda n, _: [n]),
    "select": (lambda xs: xs[xs > 0.5], lambda n, _: [n]),
    "softmax": (lambda x: np.exp(x) / np.exp(x).sum(1)[:, None], lambda _, s: [(s, s + 2)]),
    "nbody": (nbody, lambda _, s: [s, s, s]),
    "heat": (heat, lambda _, s: [(s, s + 2)]),
    "nearest": (
        lambda points, centres: ((points[:, None] - centres) ** 2).sum(2).argmin(1),
        lambda n, _: [(-(-n // 15), 3), (5, 3)],
    ),
    "matmul": (np.matmul, lambda _, s: [(s, 7), (7, s + 1)]),
    "conjugate_gradient": (conjugate_gradient, lambda n, _: [max(33, n // 50)]),
}
WORK = [0, 1, 33, 100_003]


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_numpy(compiled_backend, name):
    reference, shapes = PROGRAMS[name]
    random = np.random.default_rng(0)
    for work in WORK:
        args = [
            random.uniform(0.1, 1, shape).astype("f4") for shape in shapes(work, math.isqrt(work))
        ]
        exact = [arg.astype("f8") for arg in args]
        if name == "prefix_sum":
            args = exact = [(4 * arg).astype("i4") for arg in args]
        result = load(compiled_backend)[name](*args)
        expected = reference(*exact)
        assert_allclose(result, expected, atol=1e-5 * np.max(np.abs(expected), initial=1))


def test_mandelbrot(compiled_backend):
    for side in map(math.isqrt, WORK):
        counts = load(compiled_backend).mandelbrot(side)
        assert counts.shape == (side, side)
        assert np.count_nonzero(counts != mandelbrot(side)) <= 0.005 * side**2


def test_conjugate_gradient_never_waits_for_the_device(gpu_backend):
    solve = load(gpu_backend).conjugate_gradient
    solve(np.arange(100.0))
    assert solve.stats.device_reads == 0
    assert solve.stats.kernels <= 3 * 200 + 3
    assert solve.stats.allocations < 12
