"""Large programs check without deep recursion, and ones that double at each step are refused."""

import pytest

from check.checking import assert_refused, signature


def steps(count, step, start="(v: i32)", last="v"):
    return f"def f {start} =\n" + f"let v = {step}\n" * count + f"in {last}"


def doubling(first, step, count=40):
    return "\n".join([first, *(step.format(old=k, new=k + 1) for k in range(count))])


LARGE = {
    "statements": (steps(10_000, "v + 1"), "i32"),
    "literal": (f"def v = [{'-1, ' * 99_999}1]", "[100000]i32"),
    "operators": ("def f (k: i64) = iota (k" + " + 1" * 2000 + ")", "*[d]i64"),
    "branches": ("def f k = " + "if k == 0 then [k] else " * 2000 + "[]", "*[d]i32"),
    "growing size": (steps(1000, "v ++ [1]", "(v: []i32)", "length v"), "i64"),
    "doubling size": (steps(100, "v ++ v", "(v: []i32)", "length v"), "i64"),
    "doubling name": (steps(100, "v + v", "(v: i64)", "length (id (iota v))"), "i64"),
    "nesting": ("def f (v: u8) = " + "id (" * 45 + "v" + ")" * 45, "u8"),
}


@pytest.mark.parametrize("name", LARGE)
def test_checks_a_large_program(name):
    text, result = LARGE[name]
    assert signature(text).endswith(result)


TOO_LARGE = {
    "values": (steps(60, "(v, v)"), "more than 20,000 parts"),
    "variables": (steps(60, "id (v, v)", "v"), "more than 20,000 parts"),
    "functions": (doubling("def f0 x = (x, x)", "def f{new} x = f{old} (f{old} x)"), "parts"),
    "types": (doubling("type t0 = u8", "type t{new} = (t{old}, t{old})"), "parts"),
    "depth": (steps(500, "[v]"), "nested more than 150 deep"),
    "module types": (
        doubling("module type s0 = {}", "module type s{new} = {{ include s{old} include s{old} }}"),
        "more than 50,000 members",
    ),
    "modules": (
        doubling("module f0 (p: {}) = p", "module f{new} (p: {{}}) = f{old} (f{old} p)"),
        "more than 50,000 members",
    ),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_refuses_what_is_past_a_limit(name):
    assert_refused(*TOO_LARGE[name])
