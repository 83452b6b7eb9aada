import itertools

import numpy as np
import pytest

from arrc.ir import nodes as ir
from passes.compiled import MATRIX, VECTOR, ops, optimised, runner

HEAD = """
#[inline] def step [n] (v: [n]i64) = scan (+) 0 (reverse v)
def main [n] [m] [k] (a: [n][m]i64) (xs: [k]i64) (i: i64) =
"""
LARGE = np.arange(1000)


def allocations(expression, disable=()):
    function = optimised(
        HEAD + expression, MATRIX, VECTOR, 3, disable=disable, after="double-buffer"
    )
    return ops(function.body, ir.Alloc)


def test_a_chain_of_ten_scans(compiled_backend):
    source = HEAD + "xs" + " |> step" * 10
    counts = runner(source, compiled_backend)(MATRIX, LARGE, 0)
    unshared = runner(source, compiled_backend, ["reuse-memory"])(MATRIX, LARGE, 0)
    assert unshared.allocations - counts.allocations == 8
    assert counts.peak_bytes < 3 * LARGE.nbytes
    assert len(allocations("xs" + " |> step" * 10)) == 2


def test_lowering_allocations_lowers_the_peak(compiled_backend):
    source = HEAD + "let s = (step xs)[i] in (step (flatten (map (\\r -> map (+ s) r) a)))[i]"
    arguments = LARGE.reshape(10, 100), LARGE, 1
    lowered = runner(source, compiled_backend, ["reuse-memory"])(*arguments)
    lifted = runner(source, compiled_backend, ["reuse-memory", "lower-allocations"])(*arguments)
    assert lowered.peak_bytes <= lifted.peak_bytes - LARGE.nbytes


def test_an_allocation_is_lowered_only_within_its_body():
    source = HEAD + "let s = step xs in if i > 0 then step (step s) else map (+ 1) s"
    body = optimised(source, MATRIX, VECTOR, 1, disable=["reuse-memory"]).body
    (branch,) = ops(body, ir.If)
    for inner in (body, branch.then):
        kinds = [type(statement.op) for statement in inner.statements]
        assert ir.Alloc in kinds
        assert all(b in (ir.Place, ir.If) for a, b in itertools.pairwise(kinds) if a is ir.Alloc)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("let s = step xs let t = s[i] in map (+ t) s", 1),
        ("let s = step xs let t = s[i] in map (\\x -> f64.i64 (x + t)) s", 1),
        ("let s = map step a let t = s[0, i] in map (map (+ t)) s", 1),
        ("let s = step xs let t = s[i] in map (+ t) (reverse s)", 2),
        ("let s = step xs let t = s[i] in map (\\x -> x + t + s[x % k]) s", 2),
        ("let s = step xs let t = s[i] in (map (+ t) s, s)", 2),
        ("let s = step xs let t = s[i] in map (\\x -> i32.i64 (x + t)) s", 2),
        ("let s = step xs let t = s[i] in (map (+ t) s, if t > 0 then s else xs)", 2),
    ],
)
def test_a_map_overwrites_only_a_dying_input_at_its_own_point(expression, expected):
    assert len(allocations(expression)) == expected


def test_a_buffer_grows_to_the_larger_of_two_known_sizes():
    (alloc,) = allocations("let t = (step xs)[i] in tabulate (m + i) (+ t)")
    assert len(alloc.extents) == 2


def test_a_buffer_does_not_grow_to_a_size_that_is_computed_later():
    assert len(allocations("let t = (step xs)[i] in tabulate t (+ t)")) == 2


def test_a_checked_equality_makes_sizes_equal():
    expression = "let t = (step xs)[i] let p = t - 19 + 7 in assert (p == k) (tabulate p (+ t))"
    assert len(allocations(expression)) == 1


def test_a_branch_borrows_a_free_buffer():
    expression = "let t = (step xs)[i] in if t > 0 then (step (map (+ t) xs))[i] else 0"
    assert len(allocations(expression)) == 1


def test_a_buffer_that_a_branch_may_return_is_kept():
    expression = "let s = if i > 0 then step xs else xs let u = step (step (step xs)) in (s, u)"
    assert len(allocations(expression)) == 3


def test_the_arrays_of_a_thread_share_buffers(backend):
    expression = "map (\\r -> (r |> step |> step |> step |> step)[i]) a"
    assert len(allocations(expression)) == 3
    assert len(allocations(expression, ["reuse-memory"])) == 5
    runner(HEAD + expression, backend)(MATRIX, VECTOR, 3)


def test_a_row_holds_its_own_temporaries(backend):
    expression = "map (\\r -> let s = step r let t = s[i] in map (* t) s) a"
    assert len(allocations(expression)) == 1
    runner(HEAD + expression, backend)(MATRIX, VECTOR, 3)
