"""Functions that are called and not inlined, recursion, and top-level constants."""

from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc.ir import nodes as ir
from arrc.ir.traverse import callees, walk

SOURCE = Path(__file__).with_name("calls.fut")


@pytest.fixture(scope="module", params=["interp", "cpu", "cuda-emu"])
def program(request):
    return arrkernel.load(SOURCE, backend=request.param)


def conventions(xs):
    n, table = len(xs), [3, 1, 4, 1, 5]
    bumped = xs + (np.arange(n) < 2)
    return (
        [*2 * xs[::-1], *xs[xs > 0], *2 * xs[1:-1]],
        [*bumped, *xs, *xs],
        [9, *table[1:], *table],
        [*xs + 6, *[table[n % 5]] * n, *xs + n, *xs + table[n % 5]],
    )


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def test_calls_on_the_host(program):
    xs = np.array([3, -1, 4, -1, 5, 9, -2])
    assert tuple(map(list, program.on_host(xs))) == conventions(xs.copy())
    assert program.on_host.stats.kernels > 5


def test_calls_in_a_kernel(program):
    rows = np.random.default_rng(0).integers(-9, 9, (40, 70))
    joined = (np.concatenate(conventions(row)) for row in rows)
    assert list(program.in_kernel(rows)) == [each @ np.arange(len(each)) for each in joined]


def test_recursion(program):
    xs = np.array([13, 5, 29, 8, 1, 21])
    numbers, ordered, ramp = program.recursive(9, xs)
    assert list(numbers) == [34, 21, 256, 94]
    assert list(ordered % 9) == sorted(xs % 9) and sorted(ordered) == sorted(xs)
    assert list(ramp) == [*range(1, 10)]


def test_recursion_in_a_kernel(program):
    rows = np.random.default_rng(1).integers(0, 999, (9, 60))
    rows[0].sort()
    ordered, numbers = program.sort_rows(rows)
    assert (ordered == np.sort(rows)).all()
    assert list(numbers) == [fib(first % 12) for first in rows[:, 0]]


def test_tail_calls_are_loops_that_update_in_place(program):
    n = 20_000
    last, found = program.tail_calls(n)
    assert (last, list(found)) == (n * (n - 1) // 2, [0, 3, 4])
    assert program.tail_calls.stats.allocations < 20
    assert "call " not in repr(program.tail_calls.show("ir", after="simplify")).split("\n", 1)[1]


@pytest.mark.parametrize("n, m", [(10**9, 0), (0, 10**9)], ids=["host", "kernel"])
def test_a_stack_that_runs_out_is_an_error(program, n, m):
    if program.deep.backend == "interp" and m:
        pytest.skip("the interpreter has one stack")
    with pytest.raises(arrkernel.RunError, match="out of stack") as caught:
        program.deep(n, m)
    assert "depth" in caught.value.span.excerpt()
    assert program.deep(2000, 1000) == 4001


def test_a_constant_is_computed_once_for_all_entries(program, capsys):
    for _ in range(2):
        value, squares = program.first_user(2)
        assert (value, list(squares)) == (12, [1, 4, 9, 16, 25, 36])
        squares[:] = 0
        assert list(program.second_user(0)) == [4, 9, 25]
    assert capsys.readouterr().out.count("squares") == 1
    assert program.first_user.stats.kernels == 0


def test_a_failure_in_a_callee_names_its_line(program):
    with pytest.raises(arrkernel.RunError, match=r"index \[6\]") as caught:
        program.first_user(6)
    assert caught.value.span.text == "squares[i]"


def staged(source):
    return arrkernel.compile(source, backend="interp").main._routine(None).staged.function


def size(function):
    return sum(len([*walk(each.body)]) for each in (function, *callees(function)))


HELPER = """
def step (xs: []i32) (bit: i32) = let (a, b) = partition (\\x -> (x >> bit) & 1 == 0) xs in a ++ b
def helper (key: i32 -> i32) (xs: []i32) = loop xs = map key xs for bit < 32 do step xs bit
def plain (k: i32) (xs: []i32) = helper (^ k) xs
"""


@pytest.mark.parametrize("call", ["plain {k} xs", "helper (^ 1) xs"])
def test_code_does_not_grow_with_the_calls_of_a_large_helper(call):
    def program(calls):
        lets = "".join(f"let xs = {call.format(k=k)} " for k in range(calls))
        return staged(f"{HELPER} entry main (xs: []i32) = {lets} in xs")

    assert size(program(80)) <= size(program(8)) + 72


def test_what_is_small_or_would_fuse_is_inlined():
    dots = " + ".join(f"dot (scale {k} xs) xs" for k in range(12))
    function = staged(f"""
        def scale k (xs: []f32) = map (* k) xs
        def dot xs ys = f32.sum (map2 (*) xs ys)
        entry main xs = {dots}""")
    assert not any(isinstance(statement.op, ir.Call) for statement in walk(function.body))


def test_a_chain_of_functions_is_not_limited_by_pythons_stack():
    chain = "".join(f"def f{k + 1} x = f{k} x + 1\n" for k in range(400))
    source = f"def f0 (x: i64) = x\n{chain}entry main x = f400 x"
    assert arrkernel.compile(source, backend="cpu").main(1) == 401
