"""Each kind of kernel, at sizes on either side of a run, a warp, a tile and the whole device."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import arrkernel
from codegen.gpu import staged

LENGTHS = [0, 1, 3, 33, 255, 2049, 8193, 100_003]
SHAPES = [(0, 5), (5, 0), (1, 1), (700, 3), (300, 37), (37, 300), (3, 20_001), (2, 4096)]


@pytest.fixture
def program(gpu_backend):
    return staged.program(staged.KERNELS, gpu_backend)


@pytest.fixture
def inputs(gpu_backend, monkeypatch):
    """Random integers of each shape, each under another warp order, and larger on a real GPU."""

    def each(shapes, low=-50, high=50):
        more = [(3_000_017,)] if shapes is LENGTHS else [(70_001, 33), (9, 300_001), (9000, 257)]
        for seed, shape in enumerate(shapes + more * (gpu_backend == "cuda")):
            monkeypatch.setenv("ARR_EMU_SEED", str(seed))
            yield np.random.default_rng(seed).integers(low, high, shape, np.int32)

    return each


def compositions(xs):
    """The offsets of the prefixes of `affine`, by a closed form that wraps as u32 does."""
    offsets, scales, step = xs.astype("u4"), xs.astype("u4") * 2 + 1, 1
    while step < xs.shape[-1]:
        offsets[..., step:] = offsets[..., :-step] * scales[..., step:] + offsets[..., step:]
        scales[..., step:] = scales[..., :-step] * scales[..., step:]
        step *= 2
    return offsets


def test_maps_and_scatters(program, inputs):
    for xs in inputs(LENGTHS):
        assert_array_equal(program.axpy(xs.astype("f4"), xs.astype("f4")), 3 * xs)
        assert_array_equal(program.reversed(xs), xs[::-1])
        halves = abs(xs).astype("f2")
        assert_array_equal(program.halves(halves), np.sqrt(halves) * halves)


def test_reductions_keep_their_order(program, inputs):
    for xs in inputs(LENGTHS):
        assert program.total(xs.astype("f4")) == xs.sum()
        assert program.composed(xs)[1] == (compositions(xs)[-1] if len(xs) else 0)


def test_scans_and_filters(program, inputs):
    for xs in inputs(LENGTHS):
        assert_array_equal(program.sums(xs), xs.cumsum())
        assert_array_equal(program.compositions(xs), compositions(xs))
        assert_array_equal(program.positive(xs), xs[xs > 0])


@pytest.mark.parametrize("bins", [1, 37, 30_000])
def test_histograms_by_instruction_swap_and_lock(program, inputs, bins):
    for xs in inputs(LENGTHS, -2, bins + 2):
        inside = xs[(xs >= 0) & (xs < bins)]
        counts = np.bincount(inside, minlength=bins)
        assert_array_equal(program.counts(bins, xs), counts)
        assert_array_equal(program.byte_sums(bins, xs), counts * np.arange(bins) % 256)
        assert_array_equal(program.weights(bins, xs), [counts / 2, counts / 4])
        where, what = program.first_seen(bins, xs)
        values, firsts = np.unique(xs, return_index=True)
        seen = (values >= 0) & (values < bins)
        assert_array_equal(where[counts > 0], firsts[seen])
        assert_array_equal(what[counts > 0], values[seen])


def test_segments(program, inputs):
    for rows in inputs(SHAPES):
        assert_array_equal(program.row_sums(rows), rows.sum(1))
        assert_array_equal(program.column_sums(rows), rows.sum(0))
        assert_array_equal(program.row_scans(rows), rows.cumsum(1))
        last = compositions(rows)[:, -1] if rows.shape[1] else 0
        assert_array_equal(program.rows_composed(rows), last)


def test_subwarps_share_their_temporaries(program, inputs):
    for rows in inputs(SHAPES):
        squares = rows.cumsum(1, np.int32) ** 2
        top = squares.max(1, keepdims=True, initial=np.iinfo("i4").min)
        assert_array_equal(program.centred(rows), top - squares + squares[:, ::-1])


def test_inner_sizes_that_differ_and_outgrow_the_arena(program):
    sizes = [0, 1, 5, 70, 3000, 2, 129] * 5
    sums = (np.arange(n).cumsum() for n in sizes)
    assert_array_equal(program.triangles(sizes), [(xs ^ xs[::-1]).sum() for xs in sums])


def test_every_block_of_a_scan_has_an_arena_for_a_whole_tile(program, monkeypatch):
    sizes = [20_000, 3] * 128 + [5]
    totals = program.triangles(sizes).cumsum()
    for seed in range(4):
        monkeypatch.setenv("ARR_EMU_SEED", str(seed))
        assert_array_equal(program.running_triangles(sizes), totals)


@pytest.mark.parametrize("n, k, m", [(3, 0, 2), (2, 70, 3), (130, 33, 141), (650, 17, 530)])
def test_products(program, n, k, m):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in ((n, k), (k, m)))
    assert_allclose(program.product(a.astype("f4"), b.astype("f4")), a @ b)
    shortest = (a[:, None] + b.T).min(2, initial=np.iinfo("i8").max)
    assert_array_equal(program.shortest(a, b.T), shortest)


def test_tiles_in_shared_memory(program, inputs):
    for rows in inputs([*SHAPES, (129, 131)]):
        assert_array_equal(program.transposed(rows), rows.T)
        assert_array_equal(program.column_scans(rows), rows.cumsum(0))
        up, down, left, right = (np.roll(rows, k, axis) for axis in (0, 1) for k in (1, -1))
        assert_array_equal(program.torus(rows), down - up + right * left)
        for k in {1, 3, 110} & set(range(min(rows.shape) + 1)):
            windows = sliding_window_view(rows, (k, k))
            assert_array_equal(program.window_sums(k, rows), windows.sum((2, 3)))


@pytest.mark.parametrize("n, m", [(20, 9001), (700, 1), (1500, 37), (5000, 0)])
def test_all_pairs_keep_their_order_from_chunk_to_chunk(program, n, m):
    xs, ys = np.arange(n, dtype="i4"), np.arange(m, dtype="i4") * 7
    last = compositions(xs[:, None] ^ ys)[:, -1] if m else 0
    assert_array_equal(program.pairs_composed(xs, ys), last)


@pytest.mark.parametrize(
    "lengths", [[], [0, 0], [3, 1], [0, 5000, 0], [0] * 3000 + [9, 4090, 0, 1], [0, 1, 33, 7] * 200]
)
def test_rows_of_any_lengths(program, lengths):
    ends = np.cumsum([0, *lengths])
    xs = np.arange(ends[-1], dtype="i4") % 101
    rows = [compositions(row)[-1] if len(row) else 0 for row in np.split(xs, ends[1:])[:-1]]
    assert_array_equal(program.ragged_composed(ends, xs), rows)
    if len(xs):
        with pytest.raises(arrkernel.RunError, match=r"slice .* out of bounds"):
            program.ragged_composed(ends, xs[:-1])


def test_sequential_rows(program, inputs):
    for rows in inputs([(0, 5), (3, 70), (1025, 0), (1024, 1), (1500, 37)]):
        assert_array_equal(program.recurrences(rows), rows.cumsum(1))


def test_a_failing_thread_holds_up_no_other(program):
    xs, indices = np.ones(5, "f4"), np.arange(50_000) % 5
    indices[31_000] = 9
    with pytest.raises(arrkernel.RunError, match=r"index \[9\] .* shape \[5\]"):
        program.gathered(xs, indices)
    assert program.gathered(xs, indices[:31_000])[-1] == 31_000


XS = np.arange(20_011, dtype="i4") % 37
ROWS, A, B = XS[:20_000].reshape(200, 100), np.ones((650, 9), "f4"), np.ones((9, 530), "f4")
GRID, ENDS = np.arange(1100 * 150, dtype="i4").reshape(1100, 150) % 37, np.array([0, 9, 9, 20_000])
KINDS = {
    "map": lambda p: (p.axpy(XS.astype("f4"), XS.astype("f4")), 3 * XS),
    "scatter": lambda p: (p.reversed(XS), XS[::-1]),
    "reduction": lambda p: (p.total(XS.astype("f4")), XS.sum()),
    "segments": lambda p: (p.row_scans(ROWS), ROWS.cumsum(1)),
    "scan": lambda p: (p.sums(XS), XS.cumsum()),
    "filter": lambda p: (p.positive(XS), XS[XS > 0]),
    "atomic": lambda p: (p.weights(37, XS)[0], np.bincount(XS) / 2),
    "swap": lambda p: (p.byte_sums(37, XS), np.bincount(XS, XS) % 256),
    "lock": lambda p: (p.first_seen(37, XS)[0], XS[:37]),
    "nest": lambda p: (p.centred(np.ones_like(ROWS))[7], 10_000 + 101 * np.arange(99, -100, -2)),
    "arena": lambda p: (p.triangles([0, 2, 3] * 50), [0, 2, 6] * 50),
    "matmul": lambda p: (p.product(A, B), A @ B),
    "stencil": lambda p: (p.window_sums(2, GRID), sliding_window_view(GRID, (2, 2)).sum((2, 3))),
    "chunks": lambda p: (p.column_scans(GRID.T), GRID.T.cumsum(0)),
    "flattened": lambda p: (p.ragged_composed(ENDS, XS)[2], compositions(XS[9:20_000])[-1]),
    "interleaved": lambda p: (p.recurrences(GRID[:, :9]), GRID[:, :9].cumsum(1)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_one_kernel_of_each_kind(program, kind):
    """Small enough for `.ci/gpu` to run under compute-sanitizer."""
    assert_array_equal(*KINDS[kind](program))
