import pytest

from arrc.ir import nodes as ir
from passes.compiled import VECTOR, ops, optimised, runner

HEAD = """
def turn [n] (v: [n]i64) = tabulate n (\\i -> (v[(i + 1) % n] * 3 + i) % 101)
def mix [n] (u: [n]i64) (v: [n]i64) = tabulate n (\\i -> (u[n - 1 - i] + v[(i + 2) % n]) % 101)
def main [n] (xs: [n]i64) (steps: i64) =
"""
LOOPS = {
    "plain": "loop v = xs for _i < steps do turn v",
    "while": "(loop (v, k) = (xs, 0) while k < steps do (turn v, k + 1)).0",
    "temporary": "loop s = 0 for i < steps do (scan (+) 0 (map (+ s) xs))[i % n] % 101",
    "three": "loop (u, v) = (xs, xs) for _i < steps do (v, mix u v)",
    "crossed": "loop (u, v) = (xs, turn xs) for _i < steps do (mix v u, turn u)",
    "both sides": "loop v = xs for i < steps do if i % 3 == 0 then turn v else mix v v",
    "one side": "loop v = xs for i < steps do if i % 3 == 0 then turn v else v",
    "nested": "loop v = xs for _i < steps do loop w = v for _j < 2 do turn w",
    "uneven": "loop v = xs for i < steps do loop w = v for _j < i % 3 do mix v w",
    "reversed": "loop v = xs for _i < steps do reverse (scan (\\a b -> (a + b) % 101) 0 v)",
    "scalars": "loop v = xs for _i < steps do let s = i64.sum v in map (\\x -> (x + s) % 101) v",
}


@pytest.mark.parametrize("name", LOOPS)
def test_as_many_buffers_for_many_steps_as_for_few(name, compiled_backend):
    run = runner(HEAD + LOOPS[name], compiled_backend)
    run(VECTOR, 0)
    assert run(VECTOR, 10).allocations == run(VECTOR, 50).allocations


@pytest.mark.parametrize("name", LOOPS)
def test_right_without_reuse(name):
    function = optimised(HEAD + LOOPS[name], VECTOR, 11, disable=["reuse-memory"])
    assert not any(ops(loop.body, ir.Alloc) for loop in ops(function.body, ir.Loop))


def test_two_buffers_and_no_copy():
    run = runner(HEAD + LOOPS["plain"])
    few, many = run(VECTOR, 10), run(VECTOR, 1000)
    assert (few.allocations, few.kernels) == (2, 10)
    assert (many.allocations, many.kernels) == (2, 1000)


@pytest.mark.parametrize(
    "body",
    [
        "loop w = v for _j < i % 3 do turn w",
        "let p = if i % 2 == 0 then turn v else v let q = if i % 3 == 0 then turn p else p"
        " in if i % 5 == 0 then turn q else q",
    ],
)
def test_all_that_may_become_one_state_shares_two_buffers(body):
    assert runner(HEAD + f"loop v = xs for i < steps do {body}")(VECTOR, 31).allocations == 2


def test_the_initial_value_gives_up_its_buffer():
    assert runner(HEAD + "loop v = turn xs for _i < steps do turn v")(VECTOR, 5).allocations == 2


def test_an_initial_value_that_is_still_needed_keeps_its_buffer():
    source = HEAD + "let u = turn xs in (u, loop v = u for _i < steps do turn v)"
    assert runner(source)(VECTOR, 5).allocations == 3


@pytest.mark.parametrize("start", ["xs", "turn xs"])
def test_a_pointwise_step_needs_one_buffer(start):
    source = HEAD + f"loop v = {start} for i < steps do map (+ i) v"
    assert runner(source)(VECTOR, 5).allocations == 1


def test_a_loop_in_a_kernel_takes_turns_too(backend):
    source = HEAD + "map (\\x -> i64.sum (loop v = map (+ x) xs for _i < steps do turn v)) xs"
    function = optimised(source, VECTOR, 5)
    assert not any(ops(loop.body, ir.Alloc) for loop in ops(function.body, ir.Loop))
    runner(source, backend)(VECTOR, 5)


def test_a_growing_array_is_allocated_anew():
    assert (
        runner(HEAD + "loop v = xs for i < steps do reverse v ++ [i]")(VECTOR, 5).allocations >= 5
    )


@pytest.mark.parametrize(
    "expression",
    [
        "loop s = 0 for i < n - 7 do s + (scan (+) i (iota steps))[i]",
        "loop s = 0 for i < n do if s < 0 then (scan (+) 0 (map (+ s) (iota steps)))[i] else s + i",
    ],
)
def test_a_buffer_that_no_iteration_needs_takes_no_room(expression):
    assert runner(HEAD + expression)(VECTOR, 2**50).peak_bytes < 1000
