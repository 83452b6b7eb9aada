"""Complex numbers: arithmetic as NumPy's, and crossing to and from Python."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from library.samples import COMPLEX, assert_close, normal


def define(text):
    return arrkernel.compile(f'import "/stdlib" {text}', "interp")


@pytest.mark.types(*COMPLEX)
def test_arithmetic_and_functions(build, t):
    each = "complex.([a + b, a - 2, -a * b, a / b, conj a, exp a, log a, sqrt a, pow a b])"
    f = build(f"[n] (xs: [n]{t}) (ys: [n]{t})", f"transpose (map2 (\\a b -> {each}) xs ys)")
    for n in (0, 1, 37):
        a, b = normal(t, n), normal(t, n, seed=1)
        expected = [a + b, a - 2, -a * b, a / b, a.conj(), np.exp(a), np.log(a), np.sqrt(a), a**b]
        assert f(a, b).dtype == t
        assert_close(f(a, b), expected, t)


def test_division_does_not_overflow_on_the_way():
    f = define("def f (a: complex128) b = a / b").f
    assert f(1e300 + 1e300j, 1e300j) == 1 - 1j
    assert f(1 + 1j, 0) == complex(np.inf, np.inf)


def test_layouts_and_conversions():
    f = define("def f (zs: [][]complex64) = zs").f
    zs = normal("complex128", 3, 4)
    for given in (zs, zs.T, zs[::-1, ::2], zs.astype(">c16"), zs.real, zs.tolist(), zs[:0]):
        assert_array_equal(f(given), np.asarray(given).astype("c8"), strict=True)
    with pytest.raises(TypeError, match=r"2 dimensions \(\[\]\[\]complex f32\)"):
        f(zs[0])


def test_inside_records_sums_and_generic_functions():
    program = define("""
        def tag (zs: []complex128) = map (\\z -> {z, size = complex.abs z}) zs
        def untag (rows: []{z: complex128, size: f64}) = map (.z) rows
        def first 't (xs: []t) = xs[0]
        def maybe (z: complex128) : #none | #some complex128 = if z == 0 then #none else #some z""")
    zs = np.array([3 + 4j, 1j])
    assert_array_equal(program.tag(zs)["size"], [5, 1])
    assert_array_equal(program.untag(program.tag(zs)), zs)
    assert type(program.first(zs.astype("c8"))) is np.complex64
    assert program.maybe(2j) == arrkernel.Variant("some", 2j)
    assert pickle.loads(pickle.dumps(program.maybe))(0).tag == "none"


def test_an_element_is_no_alias_of_its_array():
    f = define("def f (zs: *[]complex128) = let z = zs[0] in (zs with [1] = z, z)").f
    assert f([1j, 2])[0].tolist() == [1j, 1j]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("def f (z: complex i32) = z", "must be one of f32, f64"),
        ("def f (z: complex128) = z < z", "wrong type"),
        ("def f (z: complex128) (x: f64) = z * x", "complex.make x 0"),
        ("def f (zs: []complex128) = sort zs", "wrong type"),
    ],
)
def test_refusals(text, phrase):
    with pytest.raises(arrkernel.CompileError, match=phrase):
        define(text)
