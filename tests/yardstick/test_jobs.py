"""Whole jobs are right, and by the profile each is near a well-tiled kernel, on a full device.

The emulator pretends to have two multiprocessors, or 4,096 threads, which these sizes fill. Each
job states the bytes that well-tiled kernels would ask for, and how that estimate is made.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import arrkernel

SECTOR = 32
JOBS = {}


class Job(NamedTuple):
    arguments: tuple
    expected: np.ndarray
    well_tiled_bytes: float


def job(make):
    JOBS[make.__name__] = lambda: make(np.random.default_rng(0))
    return make


def product_bytes(rows, columns, depth):
    """In tiles of 128 by 128 results, each of which reads its rows and columns once."""
    return 4 * (depth * (rows * -(-columns // 128) + columns * -(-rows // 128)) + rows * columns)


def skewed(random, rows):
    """Mostly short, a third of them empty, and one with a third of all elements."""
    lengths = np.minimum(random.pareto(1.1, rows) * 3, 300).astype("i8")
    lengths[rows // 3] = lengths.sum() // 2
    return lengths


@job
def sparse_product(random):
    """Each entry's index and value, and a sector of the vector. Each row's offset and result."""
    rows = 4096
    offsets = np.concatenate([[0], skewed(random, rows).cumsum()])
    entries = offsets[-1]
    indices = random.integers(0, rows, entries, "i4")
    data, vector = random.random(entries, "f4"), random.random(rows, "f4")
    sums = np.concatenate([[0], np.cumsum(data * vector[indices], dtype="f8")])
    estimate = entries * (8 + SECTOR) + rows * 12
    return Job((offsets, indices, data, vector), np.diff(sums[offsets]), estimate)


@job
def attention(random):
    """Two products, and between them a softmax that reads and writes the scores once."""
    n, d = 256, 64
    queries, keys, values = random.random((3, n, d), "f4")
    shares = np.exp(queries @ keys.T / 8)
    estimate = product_bytes(n, n, d) + 2 * 4 * n * n + product_bytes(n, d, n)
    return Job((queries, keys, values), shares @ values / shares.sum(1)[:, None], estimate)


@job
def correlate(random):
    """Tiles of 32 by 32 read their border of 6 too, and the result is written."""
    picture, taps = random.random((134, 134), "f4"), random.random((7, 7), "f4")
    expected = (sliding_window_view(picture, (7, 7)) * taps).sum((2, 3))
    return Job((picture, taps), expected, expected.nbytes * ((38 / 32) ** 2 + 1))


@job
def diffuse(random):
    """Each step streams planes through tiles of 32 by 32 with a border of 1, and writes them."""
    u = cube = random.random((32, 32, 32), "f4")
    for _ in range(2):
        around = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
        u = cube.copy()
        u[1:-1, 1:-1, 1:-1] = around[1:-1, 1:-1, 1:-1] / 6
    return Job((2, cube), u, 2 * cube.nbytes * ((34 / 32) ** 2 + 1))


@job
def symmetrise(random):
    """The matrix is read twice, and the result is written."""
    matrix = random.random((192, 192), "f4")
    return Job((matrix,), matrix + matrix.T, 3 * matrix.nbytes)


@job
def integral_image(random):
    """Each of two scans reads and writes the image."""
    pixels = random.integers(0, 4, (192, 256), "i4")
    return Job((pixels,), pixels.cumsum(0).cumsum(1), 4 * pixels.nbytes)


@job
def batched_products(random):
    """Both operands are read once, and the result is written."""
    lefts, rights = random.random((2, 64, 16, 16), "f4")
    return Job((lefts, rights), lefts @ rights, 3 * lefts.nbytes)


@job
def k_means(random):
    """Each step reads the points twice, to assign and to add them, and keeps their owners."""
    first = 10 * random.random((16, 16), "f4")
    owners = random.integers(0, 16, 4096)
    points = first[owners] + random.random((4096, 16), "f4")
    means = np.array([points[owners == k].mean(0) for k in range(16)])
    return Job((1, points, first), means, 2 * points.nbytes + 2 * 4 * len(points))


@job
def thomas(random):
    """A thread for each system, interleaved: three transposes, and sweeps of 4 and 3 passes."""
    diagonals, loads = 3 + random.random((4096, 32), "f4"), random.random((4096, 32), "f4")
    matrices = diagonals[:, None] * np.eye(32) - np.eye(32, k=1) - np.eye(32, k=-1)
    expected = np.linalg.solve(matrices, loads[..., None])[..., 0]
    return Job((diagonals, loads), expected, (3 * 2 + 4 + 3) * loads.nbytes)


@job
def group_means(random):
    """Keys and values are read, and each updates a sector for its sum and one for its count."""
    groups, n = 8192, 65_536
    keys, values = random.integers(0, groups, n), random.random(n)
    means = np.bincount(keys, values, groups) / np.maximum(np.bincount(keys, None, groups), 1)
    return Job((groups, keys, values), means, n * (16 + 2 * SECTOR) + 5 * 8 * groups)


@job
def two_layers(random):
    """Two products, with the activations applied as their results are written."""
    n, a, b, c = 256, 64, 128, 64
    inputs, hidden, last = (random.random(s, "f4") / s[1] for s in ((n, a), (b, a), (c, b)))
    expected = np.tanh(np.tanh(inputs @ hidden.T) @ last.T)
    return Job((inputs, hidden, last), expected, product_bytes(n, b, a) + product_bytes(n, c, b))


@job
def floyd_warshall(random):
    """Each step reads and writes the matrix; tiles of 32 by 32 also read a row and a column."""
    best = lengths = random.random((256, 256), "f4")
    for via in range(2):
        best = np.minimum(best, best[:, via, None] + best[via])
    return Job((2, lengths), best, 2 * lengths.nbytes * (2 + 1 / 32 + 8 / 32))


@job
def potentials(random):
    """All pairs: each block of 64 bodies reads all positions and masses."""
    xs, masses = random.random((2, 1024), "f4")
    expected = (masses / (1 + (xs[:, None] - xs) ** 2)).sum(1)
    return Job((xs, masses), expected, (1024 // 64) * 2 * xs.nbytes + 2 * xs.nbytes)


@job
def blur(random):
    """Tiles of 32 by 32 with a border of 1, and the result is written."""
    picture = random.random((192, 192), "f4")
    p = np.pad(picture, 1, "edge")
    expected = picture + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    return Job((picture,), expected, picture.nbytes * ((34 / 32) ** 2 + 1))


@cache
def load(backend):
    return arrkernel.load(Path(__file__).with_name("jobs.fut"), backend=backend)


@pytest.mark.parametrize("name", JOBS)
def test_is_near_a_well_tiled_kernel(name):
    arguments, expected, well_tiled_bytes = JOBS[name]()
    profile = load("cuda-emu")[name].profile(*arguments)
    assert_allclose(profile.result, expected, rtol=1e-4)
    assert profile.is_exact
    assert profile.bytes_needed <= profile.bytes_asked <= 2 * well_tiled_bytes, profile
    assert profile.lanes_at_work > 0.75, profile
    assert max(kernel.imbalance for kernel in profile.kernels) <= 20, profile


def test_flatmap_shares_a_long_piece_among_all_threads():
    random = np.random.default_rng(0)
    counts, values = skewed(random, 4096), random.integers(0, 100, 4096, "i4")
    profile = load("cuda-emu").run_lengths.profile(counts, values)
    assert np.array_equal(profile.result, np.repeat(values, counts))
    assert profile.lanes_at_work > 0.75, profile
    assert max(kernel.imbalance for kernel in profile.kernels) <= 20, profile


@pytest.mark.gpu
@pytest.mark.parametrize("name", JOBS)
def test_is_right_on_a_card(name):
    arguments, expected, _ = JOBS[name]()
    assert_allclose(load("cuda")[name](*arguments), expected, rtol=1e-4)
