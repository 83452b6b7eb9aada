"""What `simplify` does besides its rules: CSE, dead code, hoisting, sinking and ranges."""

import pytest

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.effects import is_checked
from arrc.ir.printer import show
from arrc.ir.traverse import walk
from arrc.passes.simplify import simplify
from passes.harness import assert_same_meaning, count, outermost, staged


def simplified(expression, definitions=""):
    before = staged(expression, definitions)
    after = simplify(before)
    assert_same_meaning(before, after)
    assert show(simplify(after)) == show(after), "not a fixed point"
    return after


def prims(statements):
    return [s.op.prim for s in statements if isinstance(s.op, ir.Apply)]


def checks(function):
    accesses = (s.op for s in walk(function.body) if isinstance(s.op, (ir.Index, ir.Update)))
    return sum(map(is_checked, accesses)) + count(function, ir.Assert)


def test_equal_expressions_are_computed_once():
    assert prims(simplified("(a * b, b * a, a - b, b - a)").body.statements) == [
        p.MUL,
        p.SUB,
        p.SUB,
    ]


@pytest.mark.parametrize(
    ("expression", "arrays"),
    [
        ("(flatten [iota n], flatten [xs, iota n])", 1),
        ("(flatten [iota n], iota n with [0] = 5)", 2),
    ],
)
def test_an_array_is_shared_unless_it_is_overwritten(expression, arrays):
    assert count(simplified(expression), ir.Iota) == arrays


@pytest.mark.parametrize(
    ("expression", "operations"),
    [
        ("(scan (+) 0 xs, scan (\\u v -> u + v) 0 xs)", 1),
        ("(scan (+) 0 xs, scan (^) 0 xs)", 2),
        ("(map2 (-) xs ys, map2 (\\u v -> v - u) xs ys)", 2),
        ("(scan (+) 0 xs, scan (+) 0 xs with [0] = 1)", 2),
        ("(if c then i64.sum xs else a, i64.sum xs)", 2),
    ],
)
def test_equal_parallel_operations_run_once(expression, operations):
    assert count(simplified(expression), ir.Parallel) == operations


def test_a_new_array_is_not_copied_before_its_last_use():
    assert count(simplified("copy (map (+ 1) xs) with [0] = 1"), ir.Copy) == 0
    assert (
        count(simplified("let zs = map (+ 1) xs in (zs[1:], copy zs with [0] = 1)"), ir.Copy) == 1
    )


def test_dead_loop_state_goes_even_through_a_branch():
    function = simplified(
        "(loop (s, t) = (a, b) for i < n do if s > 0 then (s / (i + 1), t * t) else (s, t + s)).0"
    )
    assert [len(s.results) for s in walk(function.body) if isinstance(s.op, ir.Loop)] == [1]


def test_state_that_live_state_needs_stays():
    (loop,) = outermost(
        simplified("(loop (s, t) = (a, b) for _i < n do (s + t, t * 3)).0"), ir.Loop
    )
    assert len(loop.results) == 2


def test_dead_outputs_go():
    (statement,) = outermost(simplified("(unzip (map (\\v -> (v + 1, v * v)) xs)).0"))
    assert statement.op.outputs == (ir.Map(),)
    (statement,) = outermost(
        simplified("(unzip (scatter (zip (copy xs) (copy ys)) ys (zip xs ys))).1")
    )
    assert len(statement.op.outputs) == 1


@pytest.mark.parametrize(("component", "width"), [(0, 1), (1, 2)])
def test_a_reduction_keeps_the_components_that_live_ones_depend_on(component, width):
    operator = "\\(v, i) (w, j) -> if w > v then (w, j) else (v, i)"
    function = simplified(f"(reduce ({operator}) (i64.lowest, 0) (zip xs ys)).{component}")
    assert [len(statement.results) for statement in outermost(function)] == [width]


@pytest.mark.parametrize(
    "expression",
    [
        "map (\\v -> v + a * b) xs",
        "loop s = 0 for i < n do s ^ (i + a * b)",
        "hist (\\u v -> u ^ v ^ (a * b)) (a * b + 0) 4 xs ys",
        "map (map (\\v -> if v > 0 then xs[a * b] else v)) xss",
    ],
)
def test_total_invariant_code_leaves(expression):
    function = simplified(expression)
    assert (
        prims(function.body.statements).count(p.MUL) == prims(walk(function.body)).count(p.MUL) == 1
    )


def test_a_division_stays_in_a_map_that_may_be_empty():
    assert p.DIV not in prims(simplified("map (\\v -> v + a / b) xs").body.statements)


def test_harmless_invariant_work_needs_no_guard():
    function = simplified("map (\\v -> v * i64.sum ys) xs")
    assert len(outermost(function)) == count(function, ir.Parallel) == 2


def test_invariant_work_that_may_fail_is_guarded():
    function = simplified("map (\\v -> (map (/ b) ys)[v]) xs")
    (guard,) = outermost(function, ir.If)
    assert any(isinstance(s.op, ir.Parallel) for s in guard.op.then.statements)


def test_work_sinks_into_the_one_branch_that_uses_it():
    assert not outermost(simplified("let s = i64.sum xs in if c then s else xs[0]"))
    assert outermost(simplified("let s = i64.sum xs in if c then s else xs[s]"))


def test_work_does_not_sink_past_an_overwrite_of_its_input():
    function = simplified(
        "let zs = map (+ 1) xs let s = i64.sum zs let zs[0] = 9 in (if c then s else xs[0], zs)"
    )
    assert len(outermost(function)) == 2


@pytest.mark.parametrize(
    "expression",
    [
        "loop s = 0 for i < n do s + xs[n - 1 - i]",
        "loop s = 0 for i < i32.i64 n do s + xs[i]",
        "loop s = 0 for i < n do loop s for j < i do s + xs[j] * xs[i - j]",
        "tabulate n (\\i -> if i == 0 || i == n - 1 then 0 else xs[i - 1] + xs[i + 1])",
        "tabulate n (\\i -> xs[i64.max 0 (i - 1)] + xs[i64.min (n - 1) (i + 1)])",
        "tabulate n (\\i -> xs[if i == 0 then n - 1 else i - 1])",
        "map (\\v -> xs[i64.max 0 (i64.min (n - 1) v)]) ys",
        "map (\\v -> xs[v % n]) ys",
        "map (\\v -> [1, 2, 3, 4i8][v & 3]) ys",
        "if 0 <= a && a < n then xs[a] else 0",
        "if a >= 0 && a < n && xs[a] > 0 then ys[a] else 0",
        "tabulate (n / 2) (\\i -> xs[2 * i] + xs[2 * i + 1])",
        "let zs = filter (> 0) xs in map (\\i -> zs[i] + xs[i]) (indices zs)",
    ],
)
def test_checks_that_hold_go(expression):
    assert checks(simplified(expression)) == 0


@pytest.mark.parametrize(
    "expression",
    [
        "loop s = 0 for i < n do s + xs[n - i]",
        "tabulate n (\\i -> if i == 0 then 0 else xs[i + 1])",
        "xs[i64.max 0 (i64.min (n - 1) a)]",
        "map (\\v -> xs[v %% n]) ys",
        "if a >= 0 && a + 1 <= n then xs[a] else 0",
        "if a >= 0 || a < n then xs[a] else 0",
        "if i32.i64 a >= 0 && i32.i64 a < i32.i64 n then xs[a] else 0",
        "tabulate ((n + 1) / 2) (\\i -> xs[2 * i + 1])",
    ],
)
def test_checks_that_may_fail_stay(expression):
    assert checks(simplified(expression)) == 1


def test_no_proof_rests_on_the_check_of_a_dead_remainder():
    assert checks(simplify(staged("(replicate n b)[a % n] + xs[0]"))) == 1
    assert p.MOD in prims(walk(simplified("(replicate n b)[a % n]").body))


@pytest.mark.parametrize(
    ("operator", "commutes"),
    [
        ("(u + v, i64.max i j)", True),
        ("(u + v + u * v, i ^ j)", True),
        ("if u < v then (u, i) else if v < u then (v, j) else (u, i64.min i j)", True),
        ("if u < v || (u == v && i < j) then (u, i) else (v, j)", True),
        ("if v < u then (v, j) else (u, i)", False),
        ("(u * v, i * v + j)", False),
    ],
)
def test_commutative_operators_on_pairs(operator, commutes):
    before = staged(f"reduce (\\(u, i) (v, j) -> {operator}) (0, 0) (zip xs ys)")
    (statement,) = outermost(simplify(before))
    assert statement.op.outputs[0].commutative == commutes


def test_a_choice_between_floats_does_not_commute():
    (statement,) = outermost(simplified("reduce (\\u v -> if u < v then v else u) 0 fs"))
    assert not statement.op.outputs[0].commutative


def test_a_repeated_call_is_made_once():
    function = simplified("f a + f a", "#[noinline] def f (v: i64) = v * v")
    assert count(function, ir.Call) == 1


def test_kernels_are_kept_if_asked():
    function = staged("(map id xs, i64.sum [a])")
    assert count(simplify(function), ir.Parallel) == 0
    assert count(simplify(function, keep_kernels=True), ir.Parallel) == 2
