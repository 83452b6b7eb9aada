"""What IR staging makes. tests/programs checks what that IR computes."""

from pathlib import Path

import numpy as np
import pytest

from arrc.check import check_cell, check_file
from arrc.check.core import Foreign
from arrc.diagnostics import CompileError, RunError, Source
from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import check_consumption
from arrc.ir.builder import Builder
from arrc.ir.printer import show
from arrc.ir.traverse import bodies_of, callees, walk
from arrc.ir.types import F32, I32, I64, Array, Var
from arrc.ir.verify import verify
from arrc.runtime.interpreter import Interpreted
from arrc.stage import splice, stage_cell, stage_function
from arrc.stage.signature import ArrayOf, RecordOf


def staged(text, arguments=None):
    checked = check_file(Source("test.fut", text), Path())
    result = stage_function(checked.values["f"], arguments)
    verify(result.function)
    check_consumption(result.function)
    return result


def function(text):
    return staged(text).function


def found(function, kind):
    return [statement for statement in walk(function.body) if isinstance(statement.op, kind)]


def run(function, *args):
    return [result.tolist() for result in Interpreted(function)(args)[0]]


def depth(block):
    inner = (depth(b) for statement in block.statements for b in bodies_of(statement.op))
    return 1 + max(inner, default=0)


def test_closures_records_and_modules_leave_no_code():
    f = function("""
        module m (N: numeric) = {def twice g (x: N.t) : N.t = g (g x)}
        module n = m i32
        def f (x: i32) = let r = {step = (+ 1), start = x} in n.twice r.step r.start
    """)
    assert [type(statement.op) for statement in f.body.statements] == [ir.Apply, ir.Apply]


def test_the_ir_has_the_programs_names_and_is_repeatable():
    text = "def f [rows] (xs: [rows]f32) = let total = f32.sum xs in map (\\x -> x / total) xs"
    listing = show(function(text))
    assert all(name in listing for name in ("rows", "xs", "total"))
    assert listing == show(function(text))


def test_no_statement_points_into_the_prelude():
    f = function("def f (xs: []i32) = rotate 1 (map2 (+) (tail xs) (init xs))")
    assert {statement.span.source.name for statement in walk(f.body)} == {"test.fut"}


def test_a_constant_is_computed_once_and_outside_its_use():
    f = function("def table = iota 5\ndef f (is: []i64) = map (\\i -> table[i] + table[0]) is")
    assert [s for s in f.body.statements if isinstance(s.op, ir.Iota)] == found(f, ir.Iota)
    assert len(found(f, ir.Iota)) == 1


def test_a_loop_that_keeps_its_sizes_carries_none():
    f = function("""def f [n] (xs: [n]f32) =
        loop (a, b) = (xs, xs) for _i < 9 do (map2 (+) b a, map2 (+) a b)""")
    assert len(found(f, ir.Loop)[0].op.initial) == 2


def test_a_polymorphic_function_takes_its_arguments_types():
    result = staged("def f 't (xs: []t) = (xs[0], length xs)", [ArrayOf(ArrayOf(F32))])
    assert result.result == RecordOf((("0", ArrayOf(F32)), ("1", I64)))
    assert run(result.function, np.ones((3, 2), "f4")) == [[1, 1], 3]


@pytest.mark.parametrize("text", ["def f (g: i32 -> i32) = g 1", "def f 't (n: i64) : []t = []"])
def test_python_cannot_call_everything(text):
    with pytest.raises(TypeError, match="`f`"):
        staged(text, [I64])


def test_computed_sizes_of_arguments_are_checked():
    f = function("def f [n] (xs: [n]i32) (ys: [n + 1]i32) = ys[n] + xs[0]")
    assert run(f, np.array([1], "i4"), np.array([1, 2], "i4")) == [3]
    with pytest.raises(RunError, match="`ys` has a size of 1 where its type says 2"):
        run(f, np.array([1], "i4"), np.array([1], "i4"))


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        ("map (+ 1) xs", 0),
        ("map (+ 1) xs with [0] = 1", 0),
        ("xs with [0] = 1 with [1] = 2", 1),
        ("let ys = map (+ 1) xs in zip ys ys with [0] = (1, 2)", 1),
        ("loop xs for i < n do xs with [i] = 0", 1),
        ("let ys = map (+ 1) xs in zip ys (iota n) with [0] = (1, 1)", 0),
        ("let ys = map (+ 1) xs in (zip ys (iota n) with [0] = (1, 1), ys)", 1),
        ("map (\\x -> i32.sum ([1, 2] with [0] = x)) xs", 1),
        ("scatter xs (iota n) (replicate n 1)", 1),
    ],
)
def test_only_what_is_still_needed_is_copied(body, copies):
    assert len(found(function(f"def f [n] (xs: *[n]i32) = {body}"), ir.Copy)) == copies


def test_conditional_updates_copy_an_argument_once():
    steps = "".join(f"let xs = if xs[{k}] > 0 then xs with [{k}] = 0 else xs\n" for k in range(4))
    f = function(f"def f (xs: *[]i32) = {steps} in xs")
    results, counts = Interpreted(f)([np.ones(4, "i4")])
    assert (results[0].tolist(), counts.allocations) == ([0] * 4, 1)


def test_unsafe_drops_checks_in_callees_too():
    text = "def at (xs: []i32) (i: i64) = assert (i > 0) xs[i]\ndef f xs i = {} at xs i"
    checked, unchecked = (function(text.format(prefix)) for prefix in ("", "#[unsafe]"))
    for f, expected in ((checked, True), (unchecked, False)):
        assert bool(found(f, ir.Assert)) is expected
        assert isinstance(found(f, ir.Index)[0].op.subscripts[0], ir.Checked) is expected


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("sequential", [True, True]),
        ("sequential_outer", [True, False]),
        ("sequential_inner", [False, True]),
        ("other", [False, False]),
    ],
)
def test_sequential(attribute, expected):
    f = function(f"def f (m: [][]i32) = #[{attribute}] map i32.sum m")
    assert [statement.op.sequential for statement in found(f, ir.Parallel)] == expected


def test_noinline_keeps_a_function_and_hands_it_its_constants():
    f = function("def k = i64.sum (iota 4)\n#[noinline] def g x = x + k\ndef f x = g (g x)")
    assert [callee.name for callee in callees(f)] == ["g"]
    assert run(f, 1) == [13]


def test_trace_prints(capsys):
    assert run(function("def f (x: i32) = #[trace(doubled)] 2 * x"), 4) == [8]
    assert capsys.readouterr().out == "doubled: 8\n"


def doubling(levels, type, first):
    lines = [f"def g{k + 1} (x: {type}) = g{k} (g{k} x)" for k in range(levels)]
    return "\n".join([f"def g0 (x: {type}) = {first}", *lines, f"def f = g{levels}"])


def test_doubling_calls_on_scalars_stay_small():
    f = function(doubling(40, "i32", "x + 1"))
    assert sum(len(list(walk(each.body))) for each in (f, *callees(f))) < 5000
    assert run(function(doubling(10, "i32", "x + 1")), 0) == [1024]


def test_doubling_calls_on_arrays_stay_small():
    f = function(doubling(40, "[]i32", "map (+ 1) x"))
    assert sum(len(list(walk(each.body))) for each in (f, *callees(f))) < 5000


def test_too_much_inlining_is_refused(monkeypatch):
    monkeypatch.setattr("arrc.stage.emitter.MAX_WORK", 5000)
    with pytest.raises(CompileError, match="more than 5,000 operations") as caught:
        function(doubling(40, "i32", "x + 1").replace("def g", "#[inline] def g"))
    assert caught.value.span is not None


def test_a_long_function():
    f = function("def f (x: i32) =\n" + "let x = x + 1\n" * 10_000 + "in x")
    assert run(f, 5) == [10_005]


def test_a_long_literal_is_one_statement():
    rows = ", ".join(f"[{k}, -{k + 1}]" for k in range(2000))
    f = function(f"def f (i: i64) = [{rows}][i, 1]")
    assert (len(f.body.statements), run(f, 1999)) == (2, [-2000])


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"if 600 / (x - {k}) == 600 then {k} else " for k in range(200)) + "-1",
        "match x " + "".join(f"case {k + 1} -> {k} " for k in range(200)) + "case _ -> -1",
    ],
    ids=["if", "match"],
)
def test_many_alternatives_do_not_nest_deeply(body):
    f = function(f"def f (x: i32) = {body}")
    assert depth(f.body) < 12
    assert [run(f, x)[0] for x in (1, 2, 101, 200, 999)] == [0, 1, 100, 199, -1]


def test_splice_checks_repeated_sizes():
    dot = function("def f [n] (a: [n]i32) (b: [n]i32) = i32.sum (map2 (*) a b)")
    builder, params = Builder(), [Var(Array(I32, (Var(I64),))) for _ in "ab"]
    caller = ir.Function("caller", builder.body(params, lambda *args: splice(builder, dot, args)))
    verify(caller)
    assert run(caller, np.array([1, 2], "i4"), np.array([3, 4], "i4")) == [11]
    with pytest.raises(RunError, match="size of 1, not 2"):
        run(caller, np.array([1, 2], "i4"), np.array([3], "i4"))


class NoPython:
    def lookup(self, name, hides):
        return None

    def integer(self, symbol):
        return None


def test_a_cell_takes_what_it_reads_of_earlier_cells_as_parameters():
    first = check_cell(Source("cell", "let xs = iota 3\nlet other = 1"), None, NoPython(), Path())
    bound = stage_cell(first).bound
    assert [symbol.name for symbol in bound] == ["xs", "other"]
    for symbol in bound:
        symbol.origin = Foreign(None, symbol.type)
    second = check_cell(Source("cell", "xs with [0] = 7"), first.scope, NoPython(), Path())
    cell = stage_cell(second)
    assert [each.binding for each in cell.staged.captured] == [first.values["xs"]]
    assert run(cell.staged.function, np.arange(3)) == [[7, 1, 2]]
