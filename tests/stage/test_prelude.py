"""Everything that the prelude specifies is implemented, documented and means what it says."""

import math

import numpy as np
import pytest

import arrkernel
from arrc import prelude
from arrc.check import complete, describe
from arrc.ir.types import Scalar


def evaluate(expression):
    return arrkernel.compile(f"def value = {expression}", backend="interp").value()


def test_every_name_is_documented():
    names = [each.name.name for each in (*prelude.load().intrinsics, *prelude.load().definitions)]
    names += [*complete(None, "f32."), *complete(None, "i32.")]
    assert [name for name in names if not describe(None, name).doc] == []


@pytest.mark.parametrize("module", ["bool", "i8", "u64", "f16", "f64"])
def test_every_member_of_a_numeric_module_has_code(module):
    members = [name for name in complete(None, f"{module}.") if describe(None, name).kind != "type"]
    text = "\n".join(f"def member{k} = ({name})" for k, name in enumerate(members))
    program = arrkernel.compile(text, backend="interp")
    assert len(members) >= len(Scalar)
    for name in program:
        assert "return" in str(program[name].show("ir"))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("f64.sinpi 1000000000000000.5", 1),
        ("f64.atan2pi 1 (-1)", 0.75),
        ("f64.lerp 2 4 0.25", 2.5),
        ("f64.rsqrt 4", 0.5),
        ("f64.from_fraction 1 8", 0.125),
        ("f64.sgn f64.nan", math.nan),
        ("f32.set_bit 31 2 1", -2),
        ("[i8.sgn (-7), i8.sgn 0, i8.u8 (u8.sgn 200)]", [-1, 0, 1]),
        ("u8.mad_hi 128 6 1", 4),
        ("u8.(128 >> 1)", 192),
        ("tabulate_3d 1 2 2 (\\i j k -> i + 2 * j + k)", [[[0, 1], [2, 3]]]),
        ("flatten_4d (unflatten_4d (iota (1 * 2 * 1 * 2)))", [0, 1, 2, 3]),
        ("map5 (\\a b c d e -> a + b * c - d * e) [1] [2] [3] [4] [5]", [-13]),
        ("(unzip4 (zip4 [1] [2] [3] [4])).2", [3]),
        ("scatter_3d [[[0, 0]]] [(0, 0, 1), (0, 1, 0)] [5, 6]", [[[0, 5]]]),
        ("iterate_until (> 10) (* 2) 1", 16),
        ("(uncurry (flip (-)) <-< (\\x -> (x, 10))) 3", 7),
    ],
)
def test_meaning(expression, expected):
    np.testing.assert_allclose(evaluate(expression), expected)
