"""Python values on their way into and out of a compiled function."""

import array
import collections
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrkernel import Variant

SOURCE = """
type shape = #circle f32 | #box f32 f32 | #dot
module counter : { type t  val start : i32 -> t  val read : t -> i32 } = {
  type t = (i32, bool)
  def start x : t = (x, true)
  def read (c: t) = c.0
}
def same 't (x: t) = x
def doubled (xs: []f64) = map (* 2) xs
def total (xs: []f64) = f64.sum xs
def bytes (xs: []u8) = xs
def singles (xs: []f32) = xs
def small (x: i8) = x
def single (x: f32) = x
def row_sums (rows: [][]f64) = map f64.sum rows
def twice (xs: []i32) = (xs, xs, xs[1:])
def bump (xs: *[]i32) = xs with [0] = 99
def swap (a: i32, b: f64) = (b, a)
def moved (p: {x: f32, y: f32}) = p with x = p.x + 1
def pairs (n: i64) = map (\\i -> (i, f32.i64 i / 2)) (iota n)
def points (n: i64) = map (\\i -> {x = i, near = [i - 1, i + 1]}) (iota n)
def products (ps: []{x: f64, y: f64}) = map (\\p -> p.x * p.y) ps
def sums (ps: [](i64, f32)) = map (\\(a, b) -> f32.i64 a + b) ps
def area (s: shape) = match s case #circle r -> 3 * r * r case #box w h -> w * h case #dot -> 0
def areas (ss: []shape) = map area ss
def grown (r: f32) : shape = if r == 0 then #dot else #box r (2 * r)
def all_grown (rs: []f32) = map grown rs
def start (x: i32) = counter.start x
def read (c: counter.t) = counter.read c
def starts (xs: []i32) = map counter.start xs
def reads (cs: []counter.t) = map counter.read cs
"""

CLEAN = np.arange(6.0)


@pytest.fixture(scope="module")
def p():
    return arrkernel.compile(SOURCE, backend="cpu")


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_scalars_and_arrays_keep_their_type(p, dtype):
    values = np.array([0, 1, 1], dtype)
    assert type(p.same(values[1])) is values.dtype.type
    assert_array_equal(p.same(values), values, strict=True)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    return np.frombuffer(b"x" + values.tobytes(), values.dtype, offset=1)


@pytest.mark.parametrize(
    "disguise",
    [
        read_only,
        unaligned,
        lambda xs: xs.astype(">f8"),
        lambda xs: np.repeat(xs, 2)[::2],
        lambda xs: xs[::-1].copy()[::-1],
        lambda xs: xs.astype("f2"),
        lambda xs: xs.astype(">i2"),
        lambda xs: xs.tolist(),
        lambda xs: tuple(xs),
        lambda xs: range(len(xs)),
        lambda xs: array.array("d", xs),
        memoryview,
    ],
)
def test_any_layout_gives_the_same_result(p, disguise):
    assert_array_equal(p.doubled(disguise(CLEAN)), 2 * CLEAN, strict=True)


def test_two_dimensional_layouts(p):
    rows = CLEAN.reshape(2, 3)
    for form in (np.asfortranarray(rows), np.broadcast_to(rows[0], (4, 3)), rows.T, rows[:0]):
        assert_array_equal(p.row_sums(form), form.sum(axis=1))


def test_contiguous_arguments_are_not_copied(p, tmp_path):
    pd = pytest.importorskip("pandas")
    big = np.ones(1 << 20)
    np.save(tmp_path / "big.npy", big)
    p.total(CLEAN)
    for form in (big, read_only(big), pd.Series(big), np.load(tmp_path / "big.npy", mmap_mode="r")):
        tracemalloc.start()
        assert p.total(form) == len(big)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < big.nbytes / 10


def test_results_are_writable_and_share_no_memory(backend):
    xs = np.arange(4, dtype="i4")
    results = arrkernel.compile(SOURCE, backend).twice(xs)
    assert all(type(result) is np.ndarray and result.flags.writeable for result in results)
    arrays = [xs, *results]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_a_consumed_argument_is_unchanged(backend):
    xs = np.arange(3, dtype="i4")
    assert arrkernel.compile(SOURCE, backend).bump(xs).tolist() == [99, 1, 2]
    assert xs.tolist() == [0, 1, 2]


def test_integers_convert_if_every_value_fits(p):
    assert p.bytes(np.array([0, 255])).tolist() == [0, 255]
    assert p.bytes(b"ab").tolist() == [97, 98]
    assert p.bytes([]).dtype == np.uint8
    assert p.small(-128) == -128
    assert p.single(3) == 3
    for function, value in [(p.bytes, [1, 256]), (p.bytes, np.int8([-1])), (p.small, 128)]:
        with pytest.raises(ValueError, match="does not fit"):
            function(value)


def test_floats_convert_between_widths_but_not_to_integers(p):
    assert_array_equal(p.singles(np.array([0.1])), np.float32([0.1]), strict=True)
    assert np.isnan(p.single(float("nan")))
    for function, value in [(p.bytes, np.ones(2)), (p.small, 1.0)]:
        with pytest.raises(TypeError, match="astype"):
            function(value)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (np.ma.masked_array([1.0, 2.0], [False, True]), r"masked.*\.filled\("),
        ([[1.0], [2.0, 3.0]], "ragged.*pad"),
        (np.array([1.0, None]), "object.*astype"),
        (np.array([1j]), r"complex.*\.real"),
        (np.array(["1"]), "text"),
        (np.array(["2020-01-01"], "M8[D]"), "dates"),
        (None, "NoneType"),
        (np.ones((2, 2)), r"1 dimension.*shape \(2, 2\)"),
        (1.0, "is a scalar"),
    ],
)
def test_unusable_arguments_name_the_cause(p, value, advice):
    with pytest.raises((TypeError, ValueError), match=f"`xs` of `doubled`.*{advice}"):
        p.doubled(value)


def test_tuples_and_records(p):
    assert p.swap((1, 2.5)) == (2.5, 1)
    assert p.moved({"y": 2, "x": 1}) == {"x": 2, "y": 2}
    assert p.moved(collections.namedtuple("Point", "y x")(2, 1)) == {"x": 2, "y": 2}
    assert p.same(()) == ()
    with pytest.raises(TypeError, match="fields x, y, but has x, z"):
        p.moved({"x": 1, "z": 2})


def test_arrays_of_records_are_structured(p):
    pairs, points = p.pairs(3), p.points(2)
    assert pairs.dtype == np.dtype("i8,f4")
    assert pairs.tolist() == [(0, 0.0), (1, 0.5), (2, 1.0)]
    assert points["near"].tolist() == [[-1, 1], [0, 2]]
    assert_array_equal(p.same(points), points, strict=True)
    for form in (pairs, (pairs["f0"], pairs["f1"]), pairs.tolist()):
        assert p.sums(form).tolist() == [0, 1.5, 3]
    with pytest.raises(ValueError, match="differ in shape"):
        p.sums(([1, 2], [1.0]))


def test_pandas(p):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"y": [3, 4], "name": ["a", "b"], "x": [1.0, 2.0]}, index=[7, 5])
    assert p.products(table).tolist() == [3, 8]
    assert p.products({"x": table.x, "y": table.y}).tolist() == [3, 8]
    assert p.row_sums(table[["x", "y"]]).tolist() == [4, 6]
    assert p.doubled(table.y.astype("Int64")).tolist() == [6, 8]
    with pytest.raises(ValueError, match=r"missing values.*fillna"):
        p.doubled(pd.Series([1, None], dtype="Int64"))


def test_sum_types(p):
    assert p.area(Variant("box", 2, 3)) == 6
    assert p.grown(1) == Variant("box", 1, 2)
    assert p.areas([Variant("dot"), Variant("circle", 1)]).tolist() == [0, 3]
    assert p.areas(p.all_grown([0, 2])).tolist() == [0, 8]
    assert p.same(p.grown(0)) == pickle.loads(pickle.dumps(Variant("dot")))
    with pytest.raises(ValueError, match="'ring', which is none of"):
        p.area(Variant("ring"))
    with pytest.raises(TypeError, match="#box carries 2"):
        p.area(Variant("box", 1))


def test_abstract_values_can_only_be_passed_back(p):
    assert p.read(p.start(7)) == 7
    assert p.read(pickle.loads(pickle.dumps(p.start(7)))) == 7
    several = p.starts([1, 2, 3])
    assert p.reads(several).tolist() == [1, 2, 3]
    assert p.read(several[-1]) == 3
    with pytest.raises(TypeError, match="abstract type"):
        p.read((7, True))
