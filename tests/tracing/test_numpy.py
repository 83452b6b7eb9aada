"""Traced values behave as NumPy's do: the same function, run both ways, gives the same result."""

import itertools
import operator

import numpy as np
import pytest

from arrkernel import RunError, jit

FLOATS = np.array([-np.inf, -7.5, -2, -0.3, -0.0, 1e-9, 0.5, 1, 3, 40.25, np.inf, np.nan])
INTEGERS = np.array([-128, -7, -1, 1, 2, 5, 127])

UNARY = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos
arctan arcsinh arccosh arctanh floor ceil trunc rint square negative positive absolute fabs sign
signbit deg2rad rad2deg isnan isinf isfinite logical_not reciprocal"""
BINARY = """add subtract multiply divide floor_divide remainder fmod minimum maximum fmin fmax hypot
arctan2 copysign logaddexp equal not_equal less less_equal greater greater_equal logical_and
logical_or logical_xor"""
BITWISE = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"


def agree(f, *calls, backend="interp"):
    compiled = jit(f, backend=backend)
    for args in calls:
        with np.errstate(all="ignore"):
            expected = f(*args)
        for name, found in compiled(*args).items():
            wanted = np.asarray(expected[name])
            rounding = 8 * np.finfo(wanted.dtype).eps if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(found, wanted, rounding, err_msg=str(name), strict=True)


def test_ufuncs_on_floats(backend):
    def apply(a, b):
        unary = {name: getattr(np, name)(b) for name in UNARY.split()}
        binary = {name: getattr(np, name)(a, b) for name in (*BINARY.split(), "power")}
        return unary | binary

    agree(apply, (FLOATS[:, None], FLOATS), backend=backend)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8"])
def test_ufuncs_on_integers(dtype):
    def apply(a, b):
        unary = {name: getattr(np, name)(b) for name in (*UNARY.split(), "invert")}
        binary = {name: getattr(np, name)(a, b) for name in f"{BINARY} {BITWISE}".split()}
        return unary | binary | {"power": a ** (b & 3)}

    agree(apply, (INTEGERS.astype(dtype)[:, None], INTEGERS.astype(dtype)))


def test_special_functions():
    special = pytest.importorskip("scipy.special")
    names = ("erf", "erfc", "gamma", "gammaln", "expit", "ndtr")
    agree(lambda x: {name: getattr(special, name)(x) for name in names}, [np.array([-0.3, 0.5, 4])])


def test_promotion():
    arrays = [np.array([1, 3], dtype) for dtype in ("?", "i1", "u1", "i4", "u8", "i8", "f2", "f4")]
    numbers = [True, 2, 2.5, np.float64(2), np.int16(2)]

    def combine(a, b):
        results = {op.__name__: op(a, b) for op in (operator.add, operator.truediv, operator.lt)}
        return results | {"reflected": b * a, "where": np.where(a > 1, a, b)}

    agree(combine, *itertools.product(arrays, arrays + numbers))
    for number in numbers:
        agree(lambda a, b=(lambda number=number: number): combine(a, b()), *zip(arrays))


def test_python_numbers_stay_weak_until_numpy_touches_them():
    def scale(xs, k):
        return {"weak": xs * (k / 2), "size": xs / xs.shape[0], "strong": xs * np.sqrt(k)}

    agree(scale, (np.ones(3, "f4"), 3))


def test_integers_compare_exactly():
    def compare(a, b, small):
        return {"lt": a < b, "ge": a >= b, "ne": b != a, "far": small < 1000, "negative": b > -1}

    agree(compare, (np.array([-1, 2**62 + 1]), np.array([2**64 - 1, 2**62], "u8"), np.int8(3)))


def test_a_python_integer_must_fit():
    f = jit(lambda xs, k: xs + k, backend="interp")
    assert f(np.int8(1), 100) == 101
    with pytest.raises(RunError, match="1000 does not fit in int8"):
        f(np.int8(1), 1000)


def test_broadcasting(backend):
    shapes = [((4, 3), (4, 3)), ((4, 1), (1, 3)), ((1, 3), (0, 3)), ((1, 1), (1, 1))]
    calls = [[np.arange(np.prod(shape)).reshape(shape) for shape in pair] for pair in shapes]
    agree(lambda a, b: {"sum": a + b, "row": a[:1] * b[..., None, :]}, *calls, backend=backend)


def test_broadcasting_of_sizes_that_the_data_decides(backend):
    def f(a, b):
        return {"sum": a[a > 0] + b[b > 0]}

    one, two, three = np.array([5, 0, 0]), np.array([1, 0, 2]), np.array([1, 2, 3])
    agree(f, (one, three), (three, one), (two, two), (one, 0 * one), backend=backend)
    with pytest.raises(RunError, match=r"shapes \(2,\) and \(3,\) cannot be broadcast"):
        jit(f, backend=backend)(two, three)


def test_slices_clamp_as_in_python():
    bounds, steps = (None, -9, -2, 0, 1, 3, 9), (None, -3, -1, 2)
    keys = list(itertools.product(bounds, bounds, steps))
    agree(lambda xs: {key: xs[slice(*key)] for key in keys}, *([np.arange(n)] for n in (0, 1, 5)))
    calls = itertools.product([np.arange(5)], bounds[1:], bounds[1:], steps[1:])
    agree(lambda xs, a, b, step: {"part": xs[a:b:step]}, *calls)


def test_subscripts(backend):
    def pick(m, at):
        return {
            "last": m[-1, -1],
            "column": m[:, 1],
            "inner": m[1:-1, ::-2],
            "new axes": m[None, 0, ..., None],
            "rows": m[at],
            "elements": m[at, at[::-1]],
            "masked": m[m > 4],
            "difference": m[1:] - m[:-1],
        }

    agree(pick, (np.arange(12).reshape(4, 3), np.array([2, 0, 1, 1], "i4")), backend=backend)


def test_methods(backend):
    def summarise(m):
        names = ("sum", "prod", "min", "max", "mean", "any", "all")
        reductions = {(name, k): getattr(np, name)(m, k) for name in names for k in (None, 0, -1)}
        return reductions | {
            "centred": m - m.mean(axis=1, keepdims=True),
            "rounded": np.round(m / 2),
            "clipped": np.clip(m, 1, 4),
            "reshaped": m.T.reshape(-1, 3).astype("f4"),
        }

    agree(summarise, [np.arange(6, dtype="i2").reshape(3, 2)], backend=backend)


@pytest.mark.parametrize(
    "shapes",
    [((5,), (5,)), ((3, 5), (5,)), ((5,), (5, 2)), ((2, 9, 7), (7, 19)), ((2, 0), (0, 3))],
)
def test_matrix_products(backend, shapes):
    a, b = (np.arange(np.prod(shape)).reshape(shape) % 7 for shape in shapes)
    calls = (a.astype("i1"), b.astype("i1")), (a.astype("f4"), b), (a > 2, b > 4)
    agree(lambda x, y: {"traced": x @ y, "constant": a @ y}, *calls, backend=backend)


def test_a_matrix_product_broadcasts_nothing():
    with pytest.raises(RunError, match=r"cannot multiply the shapes \(2, 1\) and \(3, 2\)"):
        jit(operator.matmul)(np.ones((2, 1)), np.ones((3, 2)))


def test_where_guards_what_can_fail(backend):
    def guarded(a, b):
        return np.where(b != 0, a // b + 1, -1), np.where(b < a.size, a[b], 0)

    quotients, picked = jit(guarded, backend=backend)(np.array([7, 8, 9]), np.array([2, 0, 5]))
    assert quotients.tolist() == [4, -1, 2] and picked.tolist() == [9, 7, 0]
    with pytest.raises(RunError, match="division by zero"):
        jit(operator.floordiv, backend=backend)(np.array([7]), np.array([0]))


def test_halves_are_added_as_singles():
    image = np.full((64, 64), 128, "f2")
    agree(lambda m: {"mean": m.mean(), "rows": m.mean(axis=0)}, [image], backend="cpu")


def test_a_product_of_few_rows_is_cut_into_wide_strips():
    a, b = np.arange(30 * 70).reshape(30, 70) % 5.0, np.arange(70 * 2100).reshape(70, 2100) % 7.0
    agree(lambda x, y: {"product": x @ y}, (a[:8], b), (a, b), (a[:2, :33], b[:33]), backend="cpu")
