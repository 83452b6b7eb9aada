"""Consumption and aliasing."""

import pytest

from check.checking import assert_refused, signature

HELPERS = """
def table = [1, 2, 3]
def clear (a: *[]i32) = a with [0] = 0
def halves (a: []i32) = (a[:1], a[1:])
"""
ON = HELPERS + "def f [n] (own: *[n]i32) (lent: [n]i32) (c: bool) = "

ALLOWED = [
    "let own[0] = own[1] in own[0]",
    "(own with [0] = own[1] with [1] = own[0])[0]",
    "let b = copy lent let b[0] = 1 in b[0] + lent[0]",
    "(if c then clear own else own)[0]",
    "let b = if c then clear own else own in (clear b)[0]",
    "(loop own for i < n do own with [i] = lent[i])[0]",
    "(loop (a, b) = (own, copy lent) for _i < n do (clear b, a)).0[0]",
    "(loop b = lent for _i < n do clear (copy b))[0] + lent[0]",
    "let fresh () = copy lent let b = fresh () let b[0] = 1 in lent[0]",
    "let (a, b) = (own, copy lent) let a[0] = 1 in a[0] + b[0]",
    "let first = own[0] let own[0] = 1 in first",
    "i32.sum (map (\\x -> (clear (replicate 2 x))[1]) lent)",
]


@pytest.mark.parametrize("body", ALLOWED)
def test_allows(body):
    assert signature(ON + body).endswith("-> i32")


REFUSED = [
    ("let b = clear own in (b, own)", "`own` is used after", "consumed by `clear own` at"),
    ("let b = own[1:] let own[0] = 1 in b", "`b` is used after", "share memory with `own`"),
    ("let b = if c then own else copy lent let b[0] = 1 in own", "`own` is used after"),
    ("let _ = if c then clear own else copy lent in own", "`own` is used after"),
    ("let (a, b) = halves (copy lent) let a[0] = 1 in b", "the result of `halves"),
    ("let get i = own[i] let own[0] = 1 in get 0", "`get` is used after"),
    ("clear lent", "consume `lent`", "no `*`", "`copy`"),
    ("clear table", "top-level value"),
    ("map (\\i -> own with [i] = 0) (iota n)", "outside the function"),
    ("loop s = 0 for i < n do s + (clear own)[i]", "outside the loop"),
    ("loop b = lent for _i < n do clear b", "consume `lent`"),
    ("loop b = own for i < n do b with [i] = own[0]", "`own` is used after"),
    ("loop b = own for _i < n do let _ = clear b in lent", "next value", "`lent`"),
    ("loop (a, b) = (own, lent) for _i < n do let a = clear a in (a, a)", "another parameter"),
    ("loop (a, b) = (own, lent) for _i < n do (b, clear a)", "consume `lent`"),
    ("loop (b: [n]i32) = own for _i < n do clear b", "written without `*`"),
    ("loop s = 0 for row in [lent] do s + (clear row)[0]", "an element of the array"),
    ("own with [:1] = own[1:2]", "the new value may share"),
    ("scatter own (indices own) own", "share memory with another"),
    ("(\\(p: *([]i32, []i32)) -> p.0[0]) (own, own)", "with each other"),
    ("let put = scatter own in put [0] [1]", "gives a function cannot consume"),
    ("map clear [lent]", "consumes an argument"),
    ("own |> clear", "consumes an argument"),
    ("table", "top-level `table`"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[0])
def test_refuses(case):
    assert_refused(ON + case[0], *case[1:])


@pytest.mark.parametrize(
    "case",
    [
        ("def f (a: []u8) : *[]u8 = reverse a", "marked `*`", "`a`"),
        ("def f (a: *[]u8) : (*[]u8, []u8) = (a, a)", "another part"),
        ("def f (p: (*[]u8, []u8)) : *[]u8 = p.1", "marked `*`"),
        ("def v : *[]i32 = [1]", "top-level value"),
        ("def f (g: u8 -> *[1]u8) = g 0\ndef v = f (\\x -> [x])", "must be marked `*`"),
        (HELPERS + "def f (a: *[]i32) (_b: [length (clear a)]u8) = 0", "outside the type"),
        (HELPERS + "def nothing = []\ndef v = clear nothing", "top-level value"),
    ],
    ids=lambda case: case[0].splitlines()[-1],
)
def test_refuses_what_a_signature_forbids(case):
    assert_refused(*case)


def test_infers_which_parts_of_a_result_are_fresh():
    result = signature(ON + "let twice = iota n in (own, lent, copy lent, twice, twice)")
    assert result.endswith("(*[n]i32, [n]i32, *[n]i32, [n]i64, [n]i64)")


def test_an_alias_is_followed_through_many_names():
    chain = "let b = own " + "let b = reverse b " * 100
    assert_refused(f"{ON}{chain} let b[0] = 1 in own", "`own` is used after")
    assert_refused(f"{ON}{chain} let own[0] = 1 in b", "`b` is used after")
