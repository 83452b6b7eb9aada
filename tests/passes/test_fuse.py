"""Fusion joins what it should, leaves what it must, and changes no result and no failure."""

import pytest

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD
from arrc.ir.types import I64, ONE, Array, Var
from arrc.passes.fuse import fuse
from arrc.passes.simplify import simplify
from passes.harness import assert_same_meaning, count, outermost, staged

PRELUDE = """
def costly (v: i64) = i64.f64 (f64.exp (f64.sin (f64.i64 v)) * 100)
def times [p] [q] [r] (left: [p][q]i64) (right: [q][r]i64) =
  map (\\row -> map (\\column -> i64.sum (map2 (*) row column)) (transpose right)) left
def smooth [k] (vs: [k]i64) =
  tabulate k (\\i -> vs[i64.max 0 (i - 1)] + vs[i] + vs[i64.min (k - 1) (i + 1)])
"""

# An expression, and the parallel operations that remain of it at all depths.
FUSED = {
    "map into map": ("map (+ 1) (map costly xs)", 1),
    "two maps into a reduction": ("i64.sum (map2 (*) (map costly xs) (map (+ 1) ys))", 1),
    "a producer that is returned too": ("let zs = map costly xs in (zs, i64.sum zs)", 1),
    "scan": ("scan (+) 0 (map costly xs)", 1),
    "filter": ("filter (> 90) (map costly xs)", 1),
    "scatter": ("scatter (copy xs) (map (+ 1) ys) (map costly ys)", 1),
    "histogram": ("hist (+) 0 3 (map (% 4) xs) (map costly ys)", 1),
    "a producer that can fail": ("i64.sum (map (\\v -> a / v) ys)", 1),
    "sizes that are asserted equal": (
        "map2 (+) (map (a /) ys) (map (\\v -> a / (v + 1)) (iota m) :> [n]i64)",
        1,
    ),
    "nests": ("map (map (+ 1)) (map (map costly) xss)", 2),
    "rows into a reduction": ("map i64.sum (map (map costly) xss)", 2),
    "checked reads of a row": ("map (\\row -> row[a]) (map (scan (+) 0) xss)", 2),
    "neighbours": ("(i64.sum xs, i64.maximum xs, map costly ys)", 1),
    "neighbouring nests": ("(map i64.sum xss, map i64.maximum xss)", 2),
    "reversal": ("map2 (+) ys (reverse (map costly xs))", 1),
    "slice": ("i64.sum (map costly xs)[1:]", 1),
    "rotation": ("rotate a (map costly xs)", 1),
    "transposition": ("map (scan (+) 0) (transpose (map (map costly) xss))", 2),
    "slices of rows": ("map (scan (+) 0) (reverse (map (\\row -> map costly row[1:]) xss))", 2),
    "concatenation": ("scan (+) 0 (map costly xs ++ map (+ 1) ys)", 1),
    "one element": ("(map costly xs)[a]", 0),
    "cheap work into a stencil": ("smooth (map (+ 1) xs)", 1),
    "a range into an inner loop": ("map (\\v -> i64.sum (map (* v) (map (+ 1) (iota m)))) xs", 2),
    "flattening": ("i64.sum (flatten (map (map costly) xss))", 2),
    "a map of a flattening": ("map2 (+) (iota (n * m)) (flatten (map (map costly) xss))", 2),
    "unflattening": ("map i64.sum (unflatten (tabulate (n * m) costly))", 2),
    "a filter into a sum": ("let zs = filter (> 0) ys in (i64.sum (map (a /) zs), length zs)", 1),
    "a filter into a map": ("map (a /) (filter (!= 0) ys)", 1),
    "a filter into a filter": ("filter (< 2) (filter (> -2) ys)", 1),
    "a filter into a histogram": ("let zs = filter (!= 1) xs in hist (+) 0 3 zs zs", 1),
    "a map after a product": ("map (map costly) (times xss (transpose xss))", 3),
    "rows into a sum of rows": ("reduce (map2 (+)) (replicate m 0) (map (map costly) xss)", 3),
    "in a loop": ("loop zs = xs for _i < 3 do map (+ 1) (map costly zs)", 1),
    "in a branch": ("if c then i64.sum (map costly xs) else 0", 1),
}

APART = {
    "a scan's result": ("map (+ 1) (scan (+) 0 xs)", 2),
    "by way of a reduction": ("let zs = map costly xs let s = i64.sum zs in map (+ s) zs", 2),
    "costly work into a stencil": ("smooth (map costly xs)", 2),
    "a stencil into a stencil": ("smooth (smooth xs)", 2),
    "work into an inner loop": (
        "let zs = map costly ys in map (\\v -> i64.sum (map (* v) zs)) xs",
        3,
    ),
    "work into a gather": ("let zs = map costly ys in map (\\v -> zs[v]) (flatten xss)", 2),
    "work into a sequential loop": ("foldl (\\s v -> 3 * s + v) 0 (map costly xs)", 1),
    "failures that nobody reads": ("i64.sum (map (a /) ys)[:n / 2]", 2),
    "a scatter into the producer's input": (
        "let zs = scan (+) 0 xs let vs = map (+ 1) (reverse zs) in scatter zs (iota n) vs",
        3,
    ),
    "an update of the producer's input": (
        "let zs = scan (+) 0 xs let vs = map (+ 1) zs let zs[0] = 7 in map2 (+) (reverse vs) zs",
        3,
    ),
    "an update of an alias, in a branch": (
        """let zs = scan (+) 0 xs let back = reverse zs
           in if c then let vs = map (+ 1) back let zs[0] = 7 in map2 (+) vs zs else copy ys""",
        3,
    ),
    "an assertion on the producer": (
        "let zs = map (+ 1) xs let k = assert (zs[0] > 0) 1 in map (+ k) zs",
        1,
    ),
    "a filter whose positions are used": (
        "let zs = filter (> 0) xs in map2 (+) zs (indices zs)",
        2,
    ),
    "a filter into a scan": ("scan (+) 0 (filter (> 0) xs)", 2),
    "a filter that is returned too": ("let zs = filter (> 0) xs in (zs, i64.sum zs)", 2),
    "other sizes": ("(i64.sum xs, i64.sum (map costly (iota m)))", 2),
}


@pytest.mark.parametrize("name", FUSED | APART)
def test_operations_that_remain(name):
    expression, remaining = (FUSED | APART)[name]
    before = staged(expression, PRELUDE)
    assert_same_meaning(before, fuse(before))
    after = simplify(fuse(simplify(before)))
    assert_same_meaning(before, after)
    assert count(after, ir.Parallel) == remaining


@pytest.mark.parametrize(
    "expression",
    ["times (times xss (transpose xss)) xss", "times (map (map costly) xss) (transpose xss)"],
)
def test_a_product_stays_a_perfect_nest(expression):
    after = simplify(fuse(simplify(staged(expression, PRELUDE))))
    assert len(outermost(after)) == 2


def test_row_wise_work_needs_no_temporary():
    expression = """map (\\row ->
      let mean = i64.sum row / 2
      let deviations = map (\\v -> v - mean) row
      let spread = i64.sum (map2 (*) deviations deviations)
      in map (* spread) deviations) xss"""
    before = staged(expression)
    after = simplify(fuse(simplify(before)))
    assert_same_meaning(before, after)
    (rows,) = outermost(after)
    inner = [s for s in rows.op.body.statements if isinstance(s.op, ir.Parallel)]
    assert [result for s in inner for result in s.results if result.is_array] == [
        *rows.op.body.results
    ]


@pytest.mark.parametrize(("opaque", "remaining"), [(False, 1), (True, 2)])
def test_an_opaque_name_is_a_barrier(opaque, remaining):
    b = Builder()

    def successors(array):
        return b.tabulate(array.shape, lambda i: [b.apply(ADD, b.index(array, i), ONE)])

    def body(xs):
        return successors(b.emit(ir.Same(*successors(xs), opaque)))

    function = ir.Function("main", b.body([Var(Array(I64, (Var(I64),)))], body))
    assert count(fuse(simplify(function)), ir.Parallel) == remaining
