"""Loop unswitching fires on an invariant choice between loops, and on nothing else."""

import numpy as np
import pytest

import arrkernel

UP, DOWN = "loop x for i < n do x * 2 + i", "loop x for i < n do x * 3 - i"


def program(body, backend="cpu"):
    return arrkernel.compile(
        f"def f (c: bool) (n: i64) (xs: []i64) = map (\\x -> {body}) xs", backend
    )


@pytest.mark.parametrize(
    ("body", "kernels"),
    [
        (f"if c then {UP} else {DOWN}", 2),
        (f"if x > 0 then {UP} else {DOWN}", 1),
        (f"if c then {UP} else x", 1),
    ],
)
def test_versions(body, kernels):
    assert str(program(body).f.show("ir", after="unswitch")).count("parallel (") == kernels


def test_results_and_sizes_come_from_the_chosen_version(compiled_backend):
    text = f"def f c n (xs: []i64) = filter (> 9) (map (\\x -> if c then {UP} else {DOWN}) xs)"
    compiled, interpreted = (
        arrkernel.compile(text, each).f for each in (compiled_backend, "interp")
    )
    for c in (True, False):
        np.testing.assert_array_equal(compiled(c, 2, range(9)), interpreted(c, 2, range(9)))
