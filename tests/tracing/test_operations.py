"""Every operation against NumPy or SciPy. One function serves all sizes of a case."""

import functools
import itertools
from operator import add, mul

import numpy as np
import pytest

from arrkernel import RunError, jit, ops

SIZES = (0, 1, 2, 7, 1031)
SHAPES = ((0, 3), (3, 0), (1, 1), (5, 7), (2, 301))


def integers(shape, seed=0, high=50):
    return np.random.default_rng(seed).integers(-high, high, shape).astype("i4")


def assert_same(found, expected):
    if isinstance(expected, tuple):
        assert isinstance(found, tuple) and len(found) == len(expected)
        for number, pair in enumerate(zip(found, expected)):
            try:
                assert_same(*pair)
            except AssertionError as error:
                raise AssertionError(f"in result {number}: {error}") from None
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def compose(f, g):
    """Of affine maps: associative, but neither commutative nor known to the compiler."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def prefixes(f, start, xs):
    with np.errstate(over="ignore"):
        return list(itertools.accumulate(xs, f, initial=start))


def test_making_arrays(backend):
    table = np.array([10, 20, 30], "i2")

    @functools.partial(jit, backend=backend)
    def make(n):
        return (
            ops.generate((n,), lambda i: i * i[0]),
            ops.generate((n, 3), lambda i, j: i + ops.use(table)[j]),
            ops.generate((2, n), lambda index: index[0] - index[1]),
            ops.fill((n, 2), 1.5),
            ops.the(ops.unit(n + 1)),
        )

    for n in SIZES[:-1]:
        i = np.arange(n)
        expected = i * i, i[:, None] + table, np.arange(2)[:, None] - i, np.full((n, 2), 1.5)
        assert_same(make(n), (*expected, np.int64(n + 1)))


def test_rearranging(backend):
    def rearrange(m):
        rows, columns = ops.shape(m)
        return (
            ops.reshape((columns, rows), m),
            ops.reshape(ops.size(m), m),
            ops.transpose(m),
            ops.replicate(2, m),
            ops.replicate((ops.All, 3, ops.All), m),
            ops.replicate((..., 2), m),
            ops.backpermute((columns, rows), lambda i, j: (rows - 1 - j, i), m),
        )

    f = jit(rearrange, backend=backend)
    for shape in SHAPES[:-1]:
        m = integers(shape)
        stacked = (np.stack([m] * n, axis) for n, axis in ((2, 0), (3, 1), (2, 2)))
        assert_same(f(m), (m.reshape(shape[::-1]), m.ravel(), m.T, *stacked, m[::-1].T))


def test_maps(backend):
    def maps(a, b):
        pairs = ops.map(lambda x: (x + 1, x > 0), a)
        return (
            *ops.unzip(pairs),
            ops.zip_with(mul, a, b),
            ops.zip_with(lambda x, y, z: x * y - z, a, b, a),
            ops.map(lambda x, y: x - y, ops.zip(a, b)),
            ops.imap(lambda index, x: index[1] * x, a),
        )

    f = jit(maps, backend=backend)
    for shape in SHAPES:
        a, b = integers(shape), integers(shape, 1)
        assert_same(f(a, b), (a + 1, a > 0, a * b, a * b - a, a - b, np.arange(shape[1]) * a))


def test_folds_of_rows(backend):
    def folds(m):
        return ops.fold(add, 0, m), ops.fold(add, 7, m), ops.fold(np.maximum, -3, m)

    f = jit(folds, backend=backend)
    for shape in SHAPES:
        m = integers(shape)
        assert_same(f(m), (m.sum(-1, "i4"), m.sum(-1, "i4") + 7, m.max(-1, initial=-3)))


def test_operators_need_neither_commute_nor_have_a_neutral_element(backend):
    def combine(a, b):
        pairs = ops.zip(a, b)
        return tuple(each(compose, (3, 5), pairs) for each in (ops.fold, ops.scanl, ops.scanr))

    f, start = jit(combine, backend=backend), (np.int32(3), np.int32(5))
    for n in SIZES:
        a, b = integers(n) | 1, integers(n, 1)
        left = np.array(prefixes(compose, start, zip(a, b)))
        right = np.array(prefixes(lambda x, y: compose(y, x), start, zip(a[::-1], b[::-1])))
        assert_same(f(a, b), (tuple(left[-1]), tuple(left.T), tuple(right[::-1].T)))


def test_fold1(backend):
    f = jit(lambda m: (ops.fold1(np.minimum, m), ops.fold1(lambda _, b: b, m)), backend=backend)
    for shape in ((1, 1), (5, 7), (0, 3), (2, 301)):
        m = integers(shape)
        assert_same(f(m), (m.min(-1), m[:, -1]))
    with pytest.raises(RunError, match=r"no element in the shape \(3, 0\)"):
        f(integers((3, 0)))


@pytest.mark.parametrize("shapes", [[(n,) for n in SIZES], SHAPES], ids=["vectors", "matrices"])
def test_scans(backend, shapes):
    def scans(m):
        started = (ops.scanl, ops.scanr, ops.scanl_total, ops.scanr_total)
        return ops.scanl1(add, m), ops.scanr1(add, m), *(scan(add, 10, m) for scan in started)

    f = jit(scans, backend=backend)
    for shape in shapes:
        m, ten = integers(shape), np.full((*shape[:-1], 1), 10, "i4")
        left1, right1 = m.cumsum(-1, "i4"), m[..., ::-1].cumsum(-1, "i4")[..., ::-1]
        left, right = np.concat([ten, left1 + 10], -1), np.concat([right1 + 10, ten], -1)
        totals = (left[..., :-1], left[..., -1]), (right[..., 1:], right[..., 0])
        assert_same(f(m), (left1, right1, left, right, *totals))


def test_segmented_folds(backend):
    total = jit(lambda m, lengths: ops.fold_seg(add, 1, m, lengths), backend=backend)
    last = jit(lambda xs, lengths: ops.fold1_seg(lambda _, b: b, xs, lengths), backend=backend)
    for lengths in ([], [0], [3, 0, 1, 0], [1, 300, 2]):
        lengths = np.array(lengths, "i4")
        m, ends = integers((2, lengths.sum())), lengths.cumsum()
        sums = [[row[end - n : end].sum() + 1 for n, end in zip(lengths, ends)] for row in m]
        assert_same(total(m, lengths), np.array(sums, "i4"))
        if lengths.all():
            assert_same(last(m[0], lengths), m[0, ends - 1])
    xs = integers(4)
    for lengths, complaint in (
        ([2, 0, 2], "is 0"),
        ([5, -1], "is (5|-1)"),
        ([1, 2], "add up to 3"),
    ):
        with pytest.raises(RunError, match=complaint):
            last(xs, np.array(lengths, "i4"))
    with pytest.raises(RunError, match="no segments"):
        last(xs, np.array([], "i4"))


def test_permute(backend):
    def spread(defaults, where, xs):
        return (
            ops.permute(add, defaults, lambda i: where[i], xs),
            ops.permute(lambda a, b: ops.cond(a > b, a, b), defaults, lambda i: where[i], xs),
            ops.permute(add, defaults, lambda i: ops.cond(xs[i] > 0, where[i], ops.ignore), xs),
            defaults,
        )

    f, defaults = jit(spread, backend=backend), integers(5, 2)
    for n in SIZES:
        where, xs = integers(n, 1) % 5, integers(n)
        sums, highest, positives = (defaults.copy() for _ in range(3))
        np.add.at(sums, where, xs)
        np.maximum.at(highest, where, xs)
        np.add.at(positives, where, xs.clip(0))
        assert_same(f(defaults, where, xs), (sums, highest, positives, defaults))
    with pytest.raises(RunError, match=r"target \(5,\) is outside the shape \(5,\)"):
        f(defaults, np.array([0, 5], "i4"), integers(2))


def test_permute_between_matrices(backend):
    def lower_triangle_transposed(m):
        def target(i, j):
            return ops.cond(j <= i, (j, i), ops.ignore)

        return ops.permute(lambda new, _: new, ops.fill(m.shape[::-1], np.int32(0)), target, m)

    f = jit(lower_triangle_transposed, backend=backend)
    for shape in SHAPES[:-1]:
        assert_same(f(m := integers(shape)), np.tril(m).T)


def test_filter(backend):
    f = jit(lambda a, b: ops.filter(lambda x, y: x > y, (a, b)), backend=backend)
    for n in SIZES:
        a, b = integers(n), integers(n, 1)
        assert_same(f(a, b), (a[a > b], b[a > b]))
    by_row = jit(lambda m: ops.filter(lambda x: x % 2 == 0, m), backend=backend)
    for shape in SHAPES:
        m = integers(shape)
        assert_same(by_row(m), (m[m % 2 == 0], (m % 2 == 0).sum(-1)))


BOUNDARIES = {
    "nearest": ops.clamp,
    "mirror": ops.mirror,
    "wrap": ops.wrap,
    "constant": ops.constant(4),
}


@pytest.mark.parametrize("mode", BOUNDARIES)
def test_stencils(backend, mode):
    ndimage = pytest.importorskip("scipy.ndimage")
    boundary, wide, square = BOUNDARIES[mode], integers(7, 3), integers((3, 3), 4)

    def weighted(weights, window):
        return sum(map(weighted, weights, window)) if weights.ndim else weights * window

    def smooth(xs, m):
        return (
            ops.stencil(functools.partial(weighted, wide), boundary, xs, size=7),
            ops.stencil(functools.partial(weighted, square), boundary, m),
            ops.stencil2(lambda a, b: a[0][1] - b[1][2], boundary, m, ops.constant(0), m),
        )

    def correlate(array, weights, mode=mode, cval=4):
        return ndimage.correlate(array, weights, mode=mode, cval=cval)

    f, (above, right) = jit(smooth, backend=backend), np.eye(9).reshape(9, 3, 3)[[1, 5]]
    for n, shape in zip((0, 1, 2, 3, 37), ((0, 3), (1, 1), (1, 2), (2, 3), (5, 7))):
        xs, m = integers(n), integers(shape)
        pair = correlate(m, above) - correlate(m, right, "constant", 0)
        assert_same(f(xs, m), (correlate(xs, wide), correlate(m, square), pair))


def test_a_stencil_is_as_wide_as_its_function_has_parameters():
    f = jit(lambda xs: ops.stencil(lambda a, b, c, d, e: a - e, "wrap", xs), backend="interp")
    assert_same(f(xs := integers(9)), np.roll(xs, 2) - np.roll(xs, -2))


def test_cond_on_arrays_and_tuples(backend):
    f = jit(lambda p, xs: ops.cond(p, (xs[1:], 1), (xs * 2, xs.sum())), backend=backend)
    for n in SIZES:
        xs = integers(n)
        assert_same(f(True, xs), (xs[1:], np.int64(1)))
        assert_same(f(False, xs), (xs * 2, xs.sum()))


def test_a_loop_in_each_element(backend):
    def collatz(n):
        def step(x, count):
            return ops.cond(x % 2 == 0, x // 2, 3 * x + 1), count + 1

        return ops.while_loop(lambda x, _: x > 1, step, (n, 0))[1]

    f = jit(lambda xs: ops.map(collatz, xs), backend=backend)
    assert_same(f(np.array([1, 6, 27], "i4")), np.array([0, 8, 111]))
    assert_same(f(integers(0)), np.array([], int))


def test_a_loop_whose_array_shrinks(backend):
    def primes_below(n):
        def strike(xs, total):
            return ops.filter(lambda x: x % xs[0] != 0, xs), total + xs[0]

        return ops.while_loop(lambda xs, _: xs.size > 0, strike, (ops.generate(n, abs)[2:], 0))[1]

    f = jit(primes_below, backend=backend)
    assert [f(n) for n in (0, 3, 30)] == [0, 2, 129]


def test_a_python_number_in_a_loop_takes_the_type_of_its_step(backend):
    def mean_until(xs):
        step = lambda i, total, ys: (i + 1, total + ys.sum(), xs + ys)  # noqa: E731
        return ops.while_loop(lambda state: state[0] < 3, step, (0, 0.0, xs))

    xs = np.array([1, 2], "f4")
    assert_same(jit(mean_until, backend=backend)(xs), (np.int64(3), np.float32(18), 4 * xs))


def test_pipe_is_a_barrier_to_fusion(compiled_backend):
    def double(xs):
        return ops.map(lambda x: 2 * x, xs)

    xs = integers(100)
    fused = jit(lambda xs: double(double(xs)), backend=compiled_backend)
    piped = jit(lambda xs: ops.pipe(double, double)(xs), backend=compiled_backend)
    assert_same((fused(xs), piped(xs)), (4 * xs, 4 * xs))
    assert (fused.stats.kernels, piped.stats.kernels) == (1, 2)


def test_nested_parallelism(backend):
    def nested(a, b):
        product = ops.generate(
            (a.shape[0], b.shape[0]), lambda i, j: ops.fold(add, 0, ops.zip_with(mul, a[i], b[j]))
        )
        flat = a.ravel()
        ranks = ops.map(lambda x: ops.size(ops.filter(lambda y: y < x, flat)), flat)
        return product, ranks, ops.generate(a.shape[0], lambda i: ops.scanl(add, 0, a[i]))

    f = jit(nested, backend=backend)
    for shape in SHAPES[:-1]:
        a, b = integers(shape), integers((4, shape[1]), 1)
        ranks = (a.ravel() < a.reshape(-1, 1)).sum(1)
        assert_same(f(a, b), (a @ b.T, ranks, np.pad(a, ((0, 0), (1, 0))).cumsum(1, "i4")))
