"""The sizes and the consumption of a function's uses in its own body."""

import pytest

import arrkernel
from check.checking import assert_refused, signature

NAME_IT = "name the size"
UNFIT = "at sizes that do not fit"


@pytest.mark.parametrize(
    ("definition", "result"),
    [
        ("(k: i32) (xs: []i32) = if k == 0 then xs else f (k - 1) (map (+ 1) xs)", "-> [n]i32"),
        ("(k: i32) (xs: []i32) = if k == 0 then xs else f (k - 1) (xs ++ xs)", "?[d].[d]i32"),
        ("(n: i64) = if n == 0 then iota n else f (n - 1)", "?[d].*[d]i64"),
        ("(n: i64) (xs: [n]i8) = if n == 0 then 0 else xs[0] + f (n - 1) xs[1:]", "-> i8"),
        ("(xs: *[]i8) (i: i64) = if i < 0 then xs else f (xs with [i] = 0) (i - 1)", "*[n]i8"),
        ("(g: i64 -> []i8) (k: i32) = if k == 0 then g 2 else f g (k - 1)", "?[d2].[d2]i8"),
    ],
)
def test_an_undeclared_result_is_inferred(definition, result):
    assert signature(f"def f {definition}").endswith(result)


@pytest.mark.parametrize(
    ("definition", "phrase"),
    [
        ("k (xs: []i64) ys = if k then i64.sum (map2 (*) xs ys) else f true (iota 99) ys", UNFIT),
        ("[n] (xs: [n]i8) (ys: []i8) : i8 = f xs[1:] ys + i8.sum (map2 (+) xs ys)", UNFIT),
        ("(n: i64) (ys: []i64) : i64 = f (n + 1) ys + i64.sum (map2 (+) (iota n) ys)", UNFIT),
        ("(n: i64) = if n == 0 then iota n else map2 (+) (iota n) (f (n - 1))", "`d` differ"),
        ("(n: i64) (xs: [n]i8) = if n > 9 then 0 else xs[0] + f (n + 1) xs", "`n + 1` and `n`"),
        ("(xs: *[]i8) k = if k then (xs with [0] = 9)[0] else f xs true + xs[0]", "was consumed"),
        ("(xs: []i8) : i8 = if null xs then 0 else xs[0] + f xs[1:]", NAME_IT),
        ("k (xs: []i8) : []i8 = if k then xs else f true (filter (> 1) xs)", NAME_IT),
    ],
)
def test_a_call_that_does_not_fit_is_refused(definition, phrase):
    assert_refused(f"def f {definition}", phrase)


def test_a_quicksort_needs_no_annotation(backend):
    source = """def main (xs: []i32) =
      if length xs <= 1 then xs else
      let p = xs[0] in main (filter (< p) xs) ++ filter (== p) xs ++ main (filter (> p) xs)"""
    assert arrkernel.compile(source, backend).main([3, 1, 2, 1]).tolist() == [1, 1, 2, 3]
