"""Values as the `arr` kernel shows them."""

import numpy as np
import pytest

from arrkernel.notebook.flags import Flags
from arrkernel.notebook.notation import function_text, table_html, value_text
from arrkernel.notebook.session import Session


def result_of(code):
    return Session({}).run(code, Flags("interp")).result


@pytest.mark.parametrize(
    "code",
    [
        '"hello"',
        '"größe \\"1\\"\\n"',
        '["ab", "cd"]',
        "(1, true, ())",
        "{a = -1.5, b = [1, 2]}",
        "[1.0, f64.nan, -f64.inf, 1e+100]",
        "[[ 1,  2],\n [30, 40]]",
        "[(1, false), (2, true)]",
        "[{x = 1, y = [2]}]",
        "[#some (-1), #none] : [2](#some i32 | #none)",
        "#box {w = 1} (#on) : #box {w: i32} (#on | #off)",
    ],
)
def test_a_value_is_shown_as_it_is_written(code):
    assert value_text(result_of(code)) == code.partition(" : ")[0]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("0.1f32", "0.1"),
        ("[1u8, 200]", "[1, 200]"),
        ("iota 0", "[] : [0]i64"),
        ("iota 5000", "[0, 1, 2, ..., 4997, 4998, 4999] : [5000]i64"),
        ("module m : {type t val v : t} = {type t = i32 def v : t = 1}\n[m.v]", "[<m.t>]"),
    ],
)
def test_other_values(code, text):
    assert value_text(result_of(code)) == text


def test_complex_numbers():
    held = Session({"zs": np.array([1 + 2j, 0.5 - 1j])}).run("zs", Flags("interp")).result
    assert value_text(held) == "[1.0+2.0i, 0.5-1.0i]"


def test_long_arrays_of_records_are_cut_short():
    rows = result_of("map (\\i -> {id = i, at = {x = 2 * i}}) (iota 100)")
    lines = value_text(rows).split("\n")
    assert (len(lines), lines[5]) == (11, " ...,")
    assert lines[-1] == " {at = {x = 198}, id = 99}] : [100]{at: {x: i64}, id: i64}"
    table = table_html(rows)
    assert "<th>at.x</th><th>id</th>" in table and table.count("<tr>") == 12
    assert "<tr><th>99</th><td>198</td><td>99</td></tr>" in table
    assert table_html(result_of("iota 3")) is None


def test_a_function_is_shown_with_its_type():
    assert function_text(result_of("\\(x: i8) -> x")) == "(\\(x: i8) -> x) : (x: i8) -> i8"
    assert function_text(result_of("(+ 1i8)")) == "(+ 1i8) : i8 -> i8"
