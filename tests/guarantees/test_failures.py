"""A failure is a located error, leaks nothing, and leaves the function usable."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc import driver
from arrc.runtime.host_memory import POOL

PATH = Path(__file__).with_name("failing.fut")
MANY = 20_000


@cache
def load(backend):
    return arrkernel.load(PATH, backend=backend)


@pytest.fixture
def program(compiled_backend):
    """Afterwards, no call still holds a buffer of the back end's pool."""
    program = load(compiled_backend)
    device = None if compiled_backend == "cpu" else driver.device(compiled_backend)
    pool = device.pool if device else POOL
    before = set(pool.leases())
    yield program
    gc.collect()
    assert set(pool.leases()) - before <= {device and device._scratch}


@pytest.mark.parametrize("kind", ["map", "reduce", "operator", "filter", "hist", "scatter", "nest"])
def test_a_zero_divisor_in_any_kernel(program, kind):
    function, divisors = program[f"in_{kind}"], np.ones(MANY, "i8")
    expected = function(divisors)
    divisors[MANY // 2] = 0
    with pytest.raises(arrkernel.RunError, match=r"failing.fut:\d+:\d+: division by zero"):
        function(divisors)
    assert function(np.ones(MANY, "i8")) == expected


@pytest.mark.parametrize("name", ["shared_in_map", "shared_in_reduce", "shared_if_positive"])
def test_a_zero_divisor_that_all_points_share(program, name):
    for length in (1, 64, 300, 1024, MANY):  # Some leave no points over for scalar code.
        with pytest.raises(arrkernel.RunError, match="division by zero"):
            program[name](np.ones(length, "i8"), 0)
    assert not np.any(program[name](np.ones(0, "i8"), 0))
    assert np.sum(program[name](np.ones(300, "i8"), 50)) == 900
    assert not program.shared_if_positive(np.zeros(300, "i8"), 0).any()


def test_indices_assertions_and_coercions(program):
    table = np.arange(6, dtype="i4").reshape(2, 3)
    for index in (3, -1, 2**62):
        with pytest.raises(arrkernel.RunError, match=rf"\[1, {index}\] .* shape \[2\]\[3\]"):
            program.indexed(table, [0] * MANY + [index])
    with pytest.raises(arrkernel.RunError, match="x < 7"):
        program.asserted(np.arange(MANY, dtype="i4"))
    with pytest.raises(arrkernel.RunError, match="iota n :>"):
        program.coerced([3] * MANY + [4])
    assert program.indexed(table, [2]).tolist() == [5]


@pytest.mark.parametrize(
    "name, args, phrase",
    [
        ("counted", [-1], "negative"),
        ("counted", [2**40], "out of memory"),
        ("counted", [2**62], "out of memory"),
        ("table", [2**40, 2**40], "out of memory|overflow"),
        ("temporaries", [[3, -1]], "negative"),
        ("temporaries", [[3, 2**45]], "out of memory"),
    ],
)
def test_impossible_sizes(program, name, args, phrase):
    with pytest.raises(arrkernel.RunError, match=phrase):
        program[name](*args)
    assert program.temporaries([3, 4]).tolist() == [3, 6]


def test_empty_arrays_launch_nothing(program):
    assert program.table(0, 2**40).shape == (0, 2**40)
    assert program.in_reduce(np.zeros(0, "i8")) == 0
    assert (program.table.stats.kernels, program.in_reduce.stats.kernels) == (0, 0)


def test_integers_keep_their_type_and_never_trap(program):
    assert repr(program.shifted(255, 1)) == repr(np.uint8(254))
    assert program.shifted(255, 200) == 0
    assert program.divided([-(2**31)], [-1]).tolist() == [-(2**31)]


def test_a_long_sum_of_floats_stays_accurate(program):
    assert program.repeated(10**8, 1 / 255) == pytest.approx(10**8 / 255, rel=1e-5)


@pytest.mark.gpu
def test_more_than_two_billion_elements_on_a_gpu():
    xs = np.full(2**31 + 5, 6, "u1")
    xs[-1] = 8
    halves = load("cuda").halved(xs)
    assert (halves[-2:].tolist(), np.count_nonzero(halves == 3)) == ([3, 4], 2**31 + 4)


@pytest.mark.parametrize("name", ["forever", "for_ages"])
def test_an_interrupt(program, name):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        program[name](np.zeros(1000, "i8"))
    assert program.forever([-5]).tolist() == [1]


def test_several_threads_at_once(program):
    def outcome(n):
        try:
            return program.in_reduce(np.arange(n % 2, 5000 + n))
        except arrkernel.RunError:
            return None

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(outcome, range(40))) == [None, 14] * 20


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("backend", ["cpu", "cuda-emu"])
def test_a_child_after_fork(backend):
    function = load(backend).in_reduce
    assert function(np.ones(10**6, "i8")) == 6 * 10**6
    if (child := os.fork()) == 0:
        fresh = arrkernel.compile("entry main (xs: []i64) = i64.maximum xs", backend=backend)
        os._exit(int(function(np.ones(10**6, "i8")) // 10**6 + fresh.main([1, 3])))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
