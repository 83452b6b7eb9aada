"""Sizes that the checker or the boundary works out, and the errors that say where one came from."""

import numpy as np
import pytest

import arrkernel
from arrkernel import CompileError, RunError

FORMULAS = """
def rows [n] (p: [n + 1]i64) = tabulate n (\\i -> p[i + 1] - p[i])
def pairs [n] (xs: [2 * n + 1]i64) = n
def rest [n] [m] (both: [n + m]i64) (first: [n]i64) = m
def short [k] (xs: [10 - k]i64) = k
"""


def test_sizes_are_solved_from_the_arguments(backend):
    program = arrkernel.compile(FORMULAS, backend)
    assert program.rows([0, 2, 7]).tolist() == [2, 5]
    assert program.rows([4]).tolist() == []
    assert program.pairs(np.arange(7)) == 3
    assert program.rest(np.arange(7), np.arange(2)) == 5
    assert program.short(np.arange(4)) == 6
    with pytest.raises(RunError, match="size of 0, which would make `n` negative"):
        program.rows(np.arange(0))
    with pytest.raises(RunError, match="size of 6 where its type says 5"):
        program.pairs(np.arange(6))


@pytest.mark.parametrize(
    "loop, expected",
    [
        ("for _step < 5 do (scatter b (iota m) (reverse a), a)", [2, 1, 0]),
        ("for _step < 2 do (iota m, map2 (+) a b)", [0, 1, 2]),
    ],
)
def test_a_loop_passes_its_sizes_on_to_an_unannotated_parameter(backend, loop, expected):
    source = f"""def main [k] [m] (rows: [k][m]i64) =
      map (\\r -> (loop (a, b) = (copy r, copy r) {loop}).0) rows"""
    assert arrkernel.compile(source, backend).main([[0, 1, 2]]).tolist() == [expected]


BOXES = """
module boxed (P: {type~ ctx}) : {type box 'a  val mk : P.ctx -> box P.ctx} = {
  type box 'a = %s
  def mk (c: P.ctx) = %s
}
module m = boxed {type~ ctx = ?[k].[k]bool}
def main (xs: []bool) = length [m.mk [true], m.mk [false], m.mk xs]
"""


def test_an_unlifted_box_of_a_lifted_type_goes_in_an_array(backend):
    assert arrkernel.compile(BOXES % ("i32", "1i32"), backend).main([True, False]) == 3
    holding = arrkernel.compile(BOXES % ("{held: a}", "{held = c}"), backend)
    assert holding.main([True]) == 3
    with pytest.raises(RunError, match=r"<source>:7"):
        holding.main([True, False])


GREET = 'def greet (name: []u8) =\n  let name = if null name then "you" else name in name ++ "!"\n'


def test_an_error_shows_the_line_that_fixed_a_size():
    """As in Futhark, the branch makes the parameter's size 3."""
    cause = r'(?s)A size of `name` has to be 3, because of <source>:2:14:\n2 \| .*then "you"'
    with pytest.raises(ValueError, match=cause):
        arrkernel.compile(GREET, "interp").greet(b"Emmy")
    with pytest.raises(CompileError, match=cause):
        arrkernel.compile(GREET + 'def main = greet "Emmy"', "interp")


def test_an_error_shows_the_line_that_made_two_sizes_equal():
    program = arrkernel.compile("def add (xs: []i64) (ys: []i64) =\n  map2 (+) xs ys", "interp")
    with pytest.raises(ValueError, match=r"has to be that of `.s`, because of <source>:2:3"):
        program.add([1], [1, 2])


def test_one_field_of_a_variable_cannot_be_consumed_alone():
    """Futhark too consumes whole variables. The message gives the way out, which works."""
    start = "def main n = loop %s = {a = replicate n 0i32, b = replicate n 1i32} for i < n do "
    with pytest.raises(CompileError, match="Consuming one array of `s` consumes them all"):
        arrkernel.compile(start % "s" + "let {a, b} = s in {a = a with [i] = 1, b}", "interp")
    program = arrkernel.compile(start % "{a, b}" + "{a = a with [i] = 1, b}", "interp")
    assert program.main(2)["a"].tolist() == [1, 1]


def test_a_definition_that_means_the_name_it_shadows():
    for record in ("r", "(r: {data: []i32})"):
        with pytest.raises(CompileError, match=r"(?s)is the function being defined.*outer_map"):
            arrkernel.compile(f"def map f {record} = {{data = map f r.data}}", "interp")
    with pytest.raises(CompileError) as unrelated:
        arrkernel.compile("def count (n: i32) : i32 = count n + true", "interp")
    assert "earlier" not in str(unrelated.value)
    mended = "def outer_map = map\ndef map f (r: {data: []i32}) = {data = outer_map f r.data}\n"
    program = arrkernel.compile(mended + "def main xs = (map (+ 1) {data = xs}).data", "interp")
    assert program.main([1]).tolist() == [2]


def test_the_number_of_parameters():
    def source(count):
        return f"def main {' '.join(f'(x{k}: [][]i64)' for k in range(count))} = x0[0] ++ x199[0]"

    program = arrkernel.compile(source(200), "interp")
    assert program.main(*([[k]] for k in range(200))).tolist() == [0, 199]
    with pytest.raises(CompileError, match="more than 200 parameters"):
        arrkernel.compile(source(201), "interp")


@pytest.mark.parametrize("loaded", ["latin.fut", "importer.fut"])
def test_a_byte_that_is_not_utf_8_has_its_line(tmp_path, loaded):
    (tmp_path / "latin.fut").write_bytes(b"def a = 1\r\n" * 2000 + b"-- caf\xe9\r\n")
    (tmp_path / "importer.fut").write_text('import "latin"')
    with pytest.raises(CompileError, match=r"latin.fut:2001:7: .*UTF-8\n2001 \| -- caf�"):
        arrkernel.load(tmp_path / loaded, "interp")


def test_a_file_in_utf_16_is_named_as_such(tmp_path):
    (tmp_path / "wide.fut").write_text("def a = 1\n", "utf-16")
    with pytest.raises(CompileError, match=r"is UTF-16, not UTF-8\n1 \| ..def a = 1"):
        arrkernel.load(tmp_path / "wide.fut", "interp")
