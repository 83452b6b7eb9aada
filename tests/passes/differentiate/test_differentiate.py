"""What the fuzzer cannot judge: kinks, NaN, integers, custom rules, refusals and memory."""

import math

import numpy as np
import pytest

import arrkernel
from arrc.ir.derivatives import ON_FLOATS
from arrc.ir.prims import PRIMS

XS = np.array([1.0, 3, 3, 2])


def both_modes(body, x, backend="interp"):
    """The gradient of a function of the vector `xs`, on which the two modes must agree."""
    program = arrkernel.compile(
        f"""def f [n] (xs: [n]f64) : f64 = {body}
            def modes [n] (xs: [n]f64) =
              (vjp f xs 1, jmp f xs (tabulate_2d n n (\\i j -> f64.bool (i == j))))""",
        backend=backend,
    )
    reverse, forward = program.modes(np.asarray(x, float))
    np.testing.assert_allclose(reverse, forward, rtol=1e-12)
    return reverse.tolist()


def test_only_piecewise_constant_primitives_have_no_row():
    on_floats = [p for p in PRIMS.values() if any(t.is_float for t in p.domain) and not p.result]
    missing = {p.name for p in on_floats if p not in ON_FLOATS}
    assert missing == {"ceil", "floor", "trunc", "round", "convert", "bitcast"}


@pytest.mark.parametrize(
    ("body", "gradient"),
    [
        ("f64.maximum xs", [0, 1, 0, 0]),
        ("f64.max xs[2] xs[1]", [0, 0, 1, 0]),
        ("f64.max 3 xs[1] + f64.min xs[2] 3", [0, 0, 1, 0]),
        ("f64.sum (scan f64.max f64.lowest xs)", [1, 3, 0, 0]),
        ("(reduce_by_index [xs[3], 0] f64.max f64.lowest [0, 1, 1, 0] xs[:4])[1]", [0, 1, 0, 0]),
        ("f64.abs (xs[0] - 1)", [0, 0, 0, 0]),
        ("f64.product (map (\\x -> x - 1) xs)", [4, 0, 0, 0]),
    ],
)
def test_a_tie_goes_to_the_first(body, gradient):
    assert both_modes(body, XS) == gradient


@pytest.mark.parametrize(
    "body",
    [
        "f64.sum (map (\\x -> if x > 0 then x * f64.log x + x else 0) xs)",
        "f64.sum (map (\\x -> let y = x * f64.log x + x in if x > 0 then y else 0) xs)",
        "let ys = opaque (map (\\x -> x * f64.log x + x) xs) in f64.sum (filter (> 0) ys)",
        "let r = f64.sqrt xs[0] in 2 * xs[2] + (loop s = 0 for _i < n - 3 do s + r * r)",
        "2 * xs[2] + f64.min 0 (f64.sqrt xs[1] + 1)",
    ],
)
def test_what_is_not_taken_adds_no_nan(body):
    assert both_modes(body, [-1, 0, 1]) == [0, 0, 2]


def test_a_rounded_number_has_no_derivative():
    assert both_modes("xs[0] - f64.i64 (i64.f64 xs[0]) + f64.floor xs[1]", [1.5, 2.5]) == [1, 0]


def test_a_second_derivative_where_the_adjoint_is_zero():
    source = "def h (x: f64) = jvp (\\x -> vjp (\\x -> (f64.log x) ** 2) x 1) x 1"
    assert arrkernel.compile(source, backend="interp").h(1.0) == 2


def test_digamma_is_accurate():
    found = both_modes("f64.sum (map f64.lgamma xs)", [1, 0.5, -0.5, 1e6])
    half = -np.euler_gamma - 2 * math.log(2)
    wanted = [-np.euler_gamma, half, half + 2, math.log(1e6) - 5e-7 - 1e-12 / 12]
    np.testing.assert_allclose(found, wanted, rtol=1e-13)


def test_a_custom_rule_serves_reverse_mode_alone():
    program = arrkernel.compile(
        """def clipped = with_vjp (\\(x: f64) -> x * x) (\\_ y' -> f64.min y' 1)
           def taped = with_vjp_tape (\\(x: f64) -> (x, x * x)) (\\(x, y') -> 7 * x * y')
           def all x = [clipped x, vjp clipped x 5, jvp clipped x 5, vjp taped x 1]""",
        backend="interp",
    )
    assert program.all(3.0).tolist() == [9, 1, 30, 21]


def test_a_float_made_from_bits_is_refused_where_it_is_made():
    with pytest.raises(arrkernel.CompileError, match="no derivative") as caught:
        both_modes("2 * f64.from_bits (f64.to_bits xs[0] >> 1)", XS)
    assert caught.value.span.text.startswith("f64.from_bits")


def test_an_index_out_of_bounds_fails_though_only_its_adjoint_is_needed():
    gradient = arrkernel.compile("def g (xs: []f64) (i: i64) = vjp (\\xs -> xs[i]) xs 1").g
    with pytest.raises(arrkernel.RunError, match="out of bounds"):
        gradient(XS, 4)


def peak_bytes(loop, *args):
    source = f"def g [n] (xs: [n]f64) (steps: i64) = vjp (\\xs -> f64.sum ({loop})) xs 1"
    gradient = arrkernel.compile(source, backend="cpu").g
    return gradient(*args), gradient.stats.peak_bytes


def test_updates_in_place_are_undone_rather_than_stored():
    xs = np.full(2000, 0.5)
    loop = "loop a = copy xs for i < n - 1 do a with [i + 1] = a[i] * a[i + 1] + 0.25"
    gradient, peak = peak_bytes(loop, xs, 0)
    np.testing.assert_allclose(gradient[1:-50], 1)
    assert peak < 8 * xs.nbytes


@pytest.mark.parametrize("form", ["for _t < steps", "while i < steps"])
def test_stripmine_stores_a_square_root_of_the_states(form):
    xs, steps = np.linspace(0, 1, 1000), 2500
    loop = f"loop (u, i) = (xs, 0i64) {form} do (map f64.sin u, i + 1)"
    plain, stored = peak_bytes(f"({loop}).0", xs, steps)
    frugal, peak = peak_bytes(f"(#[stripmine(2)] {loop}).0", xs, steps)
    np.testing.assert_allclose(frugal, plain)
    assert peak < 4 * math.sqrt(steps) * xs.nbytes < steps * xs.nbytes <= stored


@pytest.mark.parametrize(
    "body",
    [
        # An accumulator is lent first to an operation whose contributions are constant.
        """let rows = unflatten (xs :> [2 * 2]f64)
           let squares = map (\\row -> f64.sum (map (\\x -> x * x) row)) rows
           let cost r i = squares[i] + (loop s = 0 for j < r do s + rows[i, j % 2])
           in f64.sum (map f64.minimum (tabulate_2d n 2 cost))""",
        # Both branches lend one accumulator.
        """let rows = map (\\x -> [x, x * x]) xs
           let chain = loop chain = copy rows for i < n do
             if i == 0 then chain with [i] = rows[i]
             else chain with [i] = map (\\x -> f64.sum (map (* x) chain[i - 1])) rows[i]
           in f64.sum (flatten chain)""",
    ],
)
def test_forward_mode_over_the_accumulators_of_reverse_mode(body):
    source = f"""def f [n] (xs: [n]f64) : f64 = {body}
                 def g xs = vjp f xs 1
                 def h xs v = jvp g xs v"""
    program, x = arrkernel.compile(source, "cpu"), XS / 4
    slope = (program.g(x + 1e-6 * XS) - program.g(x - 1e-6 * XS)) / 2e-6
    np.testing.assert_allclose(program.h(x, XS), slope, rtol=1e-5, atol=1e-6)
