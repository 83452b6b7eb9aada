import pytest

from arrc import driver
from arrc.diagnostics import RunError
from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.traverse import walk
from passes.compiled import MATRIX, VECTOR, ops, optimised, staged

HEAD = """
def sums [n] (xs: [n]i64) = scan (+) 0 xs
def main [n] [m] [k] (a: [n][m]i64) (xs: [k]i64) (i: i64) =
"""
UNSHARED = ("reuse-memory",)


def buffers(expression):
    """How many buffers the program names, when none is reused."""
    function = optimised(HEAD + expression, MATRIX, VECTOR, 1, disable=UNSHARED)
    return len(ops(function.body, ir.Alloc))


@pytest.mark.parametrize(
    "expression",
    [
        "sums xs ++ map (+ 1) xs",
        "let s = sums xs let t = sums a[0] in (s ++ iota i) ++ (t ++ xs)",
        "[sums xs, map (* 2) xs, xs]",
        "flatten (map sums a) ++ xs",
        "transpose (map sums a)",
        "copy (sums xs)",
        "map (\\r -> sums r ++ [r[0]]) a",
        "map (\\r -> if r[0] > 2 then sums r else r) a",
        "map (\\r -> loop t = sums r for j < m do t with [j] = t[j] * j) a",
        "(if i > 0 then sums xs else map (+ 1) xs) ++ xs",
        "let b = copy a in b with [i] = sums a[0]",
        "let s = sums a[0] in copy a with [i] = s",
        "let s = sums xs in replicate (k + m) (k * i) with [i:k + i] = s",
        "let b = copy xs in b with [i:i + m] = sums a[0]",
        "let b = copy a in b with [:, i] = sums a[:, 0]",
        "let b = copy a in b with [i] = sums b[i - 1]",
        "let b = copy a in b with [i] = map (* 2) b[i]",
        "loop b = copy a for j < n - 1 do b with [j + 1] = map2 (+) b[j] b[j + 1]",
    ],
)
def test_built_in_its_destination(expression):
    assert buffers(expression) == 1


@pytest.mark.parametrize(
    "expression",
    [
        "let s = sums xs in (s ++ xs, s)",
        "let b = copy a in b with [i] = map (+ 1) (reverse b[i])",
        "let b = copy a in b with [i] = sums b[xs[3]]",
        "let b = sums xs in b with [1:] = map (* 2) b[:k - 1]",
        "let b = copy a let s = sums a[0] let t = i64.sum b[i] in (b with [i] = s, t)",
        "let b = copy a let s = sums a[0] in b with [s[0]] = s",
        "let s = sums xs in s ++ xs[:s[0]]",
        "let b = map (+ 1) xs let s = map (* 2) xs in b with [::-1] = s",
        "let s = sums a[0] in map (map (+ s[0])) a with [i] = s",
    ],
)
def test_not_built_where_it_is_not_safe(expression):
    assert buffers(expression) == 2


def test_a_copy_that_vanishes_is_not_also_written_early():
    source = HEAD + "let b = map sums a let s = map (+ 1) (reverse b[i]) in copy b with [i] = s"
    function = optimised(source, MATRIX, VECTOR, 1, disable=["simplify", "fuse", *UNSHARED])
    assert len(ops(function.body, ir.Alloc)) == 2


def test_an_array_that_is_reshaped_is_not_built_with_gaps():
    expression = "let s = map sums a let t = sums (flatten s) in (transpose s, t)"
    assert buffers(expression) == 3


@pytest.mark.parametrize(
    ("expression", "i"),
    [
        ("let s = sums xs in s ++ replicate i 0", -5),
        ("let b = copy xs let s = sums a[0] in b with [i:i + m] = s", 10**6),
        ("let b = copy a let s = sums a[0] in b with [i] = s", -(10**6)),
        ("map (\\r -> tabulate (r[0] + i) id :> [m]i64) a", 10**6),
    ],
)
def test_checks_come_before_the_early_writes(expression, i, backend):
    with pytest.raises(RunError):
        driver.build(staged(HEAD + expression), backend)([MATRIX, VECTOR, i])


def test_what_code_generation_may_expect():
    source = (
        HEAD + "(transpose a, [xs, reverse xs], [1, 2, 3] ++ iota i, flatten (transpose a),"
        " scatter (copy a) [i] [a[0]], replicate 2 xs, filter (> 2) xs, i64.sum xs)"
    )
    for gpu in (False, True):
        function = optimised(source, MATRIX, VECTOR, 1, gpu=gpu)
        lowered = (ir.Iota, ir.Replicate, ir.Concat, ir.Copy, ir.Literal, ir.Blank)
        assert not ops(function.body, lowered)
        assert not any(update.value.is_array for update in ops(function.body, ir.Update))
        assert strided_arrays(function).isdisjoint(function.body.results)
        for statement in walk(function.body):
            if isinstance(statement.op, ir.Parallel):
                for each in statement.op.channels(statement.results):
                    assert len(each.output.into) == sum(r.is_array for r in each.results)
                    assert each.values[-1].is_array == isinstance(each.output, ir.InPlace)
