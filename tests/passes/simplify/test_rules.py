"""Each rule of `simplify` fires on one expression and not on a similar one."""

import pytest

from arrc.passes import simplify as package
from arrc.passes.simplify.context import Rule
from passes.harness import assert_same_meaning, staged

SQUARES = "(map (\\v -> v * v) xs)"

EXAMPLES = {
    # Arithmetic
    "fold_constants": ("(a - a + 3) * 4", "if c then 3 / (a ^ 1) else 0"),
    "constant_goes_right": ("3 * a", "3 - a"),
    "neutral_operand": ("(x * 1, x - 0, a + 0)", "(x + 0, 1 / x)"),
    "shift_by_nothing": ("a << 0", "0 << a"),
    "absorbing_operand": ("(a * 0, a | -1)", "(x * 0, a | 1)"),
    "equal_operands": ("(a - a, f32.max x x)", "x - x"),
    "join_offsets": ("a + 1 - 3", "x + 1 - 3"),
    "cancel_terms": ("(a + b - b, a - b + b, a - (a - b))", "(x + y - y, a - b - b)"),
    "divide_by_power_of_two": ("(a / 4, a % 8, x / 2, u64.i64 a / 2)", "(a / 6, x / 3, a // 4)"),
    "square": ("x ** 2", "x ** 3"),
    "double_negation": ("-(-x)", "-(!a)"),
    "negate_comparison": ("!(a < b)", "!(x < y)"),
    "compare_with_truth": ("(c == true, c == false)", "c == (x < y)"),
    "compare_choice": ("(if c then 1 else 2) == 1i32", "(if c then a else 2) == 1"),
    "needless_conversion": ("f32.f64 (f64.f32 x)", "i64.i8 (i8.i64 a)"),
    "needless_choice": ("if c then a + 1 else a + 1", "if c then 0f32 else -0"),
    "choice_of_truths": ("c && x < y", "if c then x < y else y < x"),
    "choice_of_extreme": ("if a < b then b else a", "if x < y then y else x"),
    # Ranges
    "drop_bounds_check": ("tabulate n (\\i -> xs[i])", "tabulate n (\\i -> xs[i + 1])"),
    "drop_assertion": ("replicate (n + n) a", "assert (a < n) b"),
    "decide_comparison": ("tabulate n (\\i -> i + 1 <= n)", "a < a + 1"),
    "decide_choice": ("if a > 0 then xs[b * i64.sgn a] else 0", "if c then a else b"),
    "needless_clamp": ("tabulate n (\\i -> i64.max 0 i)", "tabulate n (\\i -> i64.max 0 (i - 1))"),
    "needless_remainder": ("tabulate n (% n)", "tabulate n (\\i -> (i + 1) % n)"),
    "truncate_division": ("tabulate n (/ 3)", "tabulate n (\\i -> (i - 1) / 3)"),
    # Views and copies
    "drop_whole_slice": ("i64.sum xs[0:n]", "i64.sum xs[::-1]"),
    "index_view": ("map i64.sum xss", "i64.sum xss[a]"),
    "index_transpose": ("map i64.sum (transpose xss)", "(transpose xss)[a, b]"),
    "index_reshape": ("i64.sum (xs :> [m]i64)", "i64.sum (flatten xss)"),
    "index_iota": ("(iota n)[a]", "(iota n)[1:]"),
    "index_replicate": (
        "(replicate n b)[a]",
        "let r = replicate 2 xs let row = r[0] in row with [0] = 1",
    ),
    "index_copy": (
        "let zs = copy xs let first = zs[0] in (first, zs with [0] = 7)",
        f"let ws = {SQUARES} let zs = copy ws let ws[0] = 7 in (zs[0], ws)",
    ),
    "index_literal": ("[a, b, n][a & 1]", "[a, b][a]"),
    "index_constant": ("[1, 2, 3i32][1]", "[1, 2, 3i32][a]"),
    "index_concat": ("let zs = xs ++ ys in tabulate n (\\i -> zs[n + i])", "(xs ++ ys)[a]"),
    "read_what_was_written": (
        "if n > 1 then (copy xs with [1] = a)[1] else 0",
        "if n > 1 then (copy xs with [1] = a)[0] else 0",
    ),
    "needless_copy": ("i64.sum (flatten (copy xss))", "copy ys with [0] = 1"),
    "make_again": (
        "let zs = replicate n a in (zs, copy zs with [0] = 1)",
        f"let zs = {SQUARES} in (zs, copy zs with [0] = 1)",
    ),
    "join_transposes": ("transpose (transpose xss)", "transpose xss"),
    "join_reshapes": ("unflatten (flatten xss)", "flatten xss"),
    "join_concats": (
        "xs ++ ys ++ xs",
        f"let ws = {SQUARES} let zs = ws ++ ys in zs ++ (ws with [0] = 7)",
    ),
    # Branches and loops
    "decide_branch": ("if n >= 0 then xs else ys", "if n > 0 then xs else ys"),
    "swap_branches": ("if !c then xs else ys", "if c then xs else ys"),
    "branch_to_select": ("if c then x + 1 else y", "if b != 0 then a / b else 0"),
    "same_in_both_branches": (
        "if c then (a, xs) else (a, ys)",
        "if c then assert (b > 2) a else a",
    ),
    "loop_of_no_iteration": (
        "loop s = a for i < -n do s * s + i",
        "loop s = a for i < b do s * s + i",
    ),
    "loop_of_one_iteration": (
        "loop s = a for i < 1 do s * s + i",
        "loop s = a for i < 2 do s * s + i",
    ),
    "invariant_state": (
        "loop (s, k) = (a, b) for _i < n do (s * k, k)",
        "loop s = a for i < n do assert (i < b) s",
    ),
    # Parallel operations
    "empty_space": ("i64.sum xs[0:0]", "i64.sum xs"),
    "unroll": ("(i64.sum [a], scan (+) 0 [a, b, n])", "i64.sum xs[:2]"),
    "map_of_index": ("map id (iota n)", "map (+ 1) (iota n)"),
    "map_of_invariant": ("map (\\_ -> a) xs", "map (\\v -> assert (v > 0) a) xs"),
    "map_of_input": ("(map id xs, map id xss)", "map (\\v -> assert (v > 0) v) xs"),
    "map_of_view": (
        "let cube = map (replicate 2) xss in (map transpose cube, map flatten cube)",
        "map (\\row -> transpose [row, reverse row]) xss",
    ),
    "map_of_concat": ("map (\\row -> row ++ row) xss", "map (\\row -> scan (+) 0 row ++ row) xss"),
    "duplicate_result": ("map (\\v -> (v * a, v * a)) xs", "map (\\v -> (v * a, v * b)) xs"),
    "dead_writes": (
        "scatter (copy xs) (replicate n (-1)) ys",
        "scatter (copy xs) (replicate n 0) (replicate n a)",
    ),
    "scatter_of_concats": (
        "scatter (replicate 20 0) (iota n ++ map (+ 9) (iota n)) (xs ++ ys)",
        "scatter (replicate 20 0) (iota n ++ map (+ 9) (iota m)) (xs ++ iota m)",
    ),
    "closed_form": (
        "(i64.sum (replicate n a), f32.maximum (replicate n x), i64.sum (iota n))",
        "reduce (\\p q -> p + q + p * q) 0 (replicate n a)",
    ),
    "count_only": ("length (filter (> 1) xs)", "filter (> 1) xs"),
    "mark_commutative": ("reduce (*) 1 xs", "reduce (\\p q -> if q == 0 then p else q) 0 xs"),
    "hoist_assertions": (
        "map (\\row -> i64.sum row[1:]) xss",
        "map (\\v -> let q = b / v in assert (a > 1) q) ys",
    ),
    "hoist_invariant_work": (
        "map (\\v -> v + i64.sum (map (/ b) ys)) xs",
        "map (\\v -> i64.sum (map (* v) ys)) xs",
    ),
}


def fired_on(expression, monkeypatch):
    fired = set()

    def watched(rule):
        def apply(op, ctx):
            if (new := rule.apply(op, ctx)) is not None:
                fired.add(rule.apply.__name__)
            return new

        return Rule(rule.subjects, apply)

    monkeypatch.setattr(package, "ALL_RULES", tuple(map(watched, package.ALL_RULES)))
    before = staged(expression)
    assert_same_meaning(before, package.simplify(before))
    return fired


def test_every_rule_has_examples():
    assert [rule.apply.__name__ for rule in package.ALL_RULES] == list(EXAMPLES)


@pytest.mark.parametrize("rule", EXAMPLES)
def test_fires(rule, monkeypatch):
    assert rule in fired_on(EXAMPLES[rule][0], monkeypatch)


@pytest.mark.parametrize("rule", EXAMPLES)
def test_does_not_fire(rule, monkeypatch):
    assert rule not in fired_on(EXAMPLES[rule][1], monkeypatch)
