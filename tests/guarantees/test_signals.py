"""A signal's handler runs soon, and its exception comes out of the call, wherever it is raised."""

import gc
import io
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc import driver
from arrc.runtime.host_memory import POOL


def nest(sizes):
    """A map around nested maxima, which no pass can shorten."""
    body = "x"
    for level in range(len(sizes)):
        body = f"({body} * 31 ^ i{level})"
    for level, size in enumerate(sizes):
        body = f"i64.maximum (tabulate {size} (\\i{level} -> {body}))"
    return f"entry main (xs: []i64) (n: i64) = map (\\x -> {body}) xs"


CALL_TREE = "def f0 (x: i64) = x * x + 1\n" + "".join(
    f"def f{k + 1} (x: i64) = f{k} (f{k} x + 1)\n" for k in range(50)
)
ENDLESS = {
    "seven levels of 60": (nest([60] * 7), 0),
    "twelve levels of 12": (nest([12] * 12), 0),
    "four levels of n": (nest(["n"] * 4), 2000),
    "one level of n": (nest(["n"]), 2**38),
    "a histogram without an input array": (
        "entry main (xs: []i64) n = hist (+) 0 (length xs) (map (% 7) (iota n)) (iota n)",
        2**40,
    ),
    "a reduction that does not commute": (
        "entry main xs n = map (\\x -> reduce (\\a b -> if b == 0 then a else b) 0i64"
        " (tabulate n (^ x))) xs",
        2**38,
    ),
    "calls without loops": (CALL_TREE + "entry main (xs: []i64) (_: i64) = map f50 xs", 0),
}
SOURCE = """
entry sums (xs: []f64) = scan (+) 0 xs
entry traced (xs: []f64) = #[trace] xs[0]
entry rounds (xs: []i64) (n: i64) = map (\\x -> loop x for i < n do (x * 5 + i) % 1009) xs
"""


class Timeout(Exception):
    pass


def time_out(*_):
    raise Timeout


@cache
def load(backend):
    return arrkernel.compile(SOURCE, backend)


@contextmanager
def timer(handler, seconds, period=0):
    former = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, period)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, former)


def test_a_sample_of_signals_at_random_moments():
    script = Path(__file__).with_name("interrupts.py")
    command = [sys.executable, script, "--interrupts", "50", "--alarms", "10"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("none lost")) == (0, "", 2)


@pytest.mark.parametrize("name", ENDLESS)
def test_every_kind_of_long_work_polls(name, compiled_backend):
    source, n = ENDLESS[name]
    main = arrkernel.compile(source, compiled_backend).main
    with pytest.raises(Timeout), timer(time_out, 0.02):
        main(np.arange(8), n)
    assert main(np.arange(0), 1).size == 0


def test_no_python_runs_when_a_program_dies():
    """A handler's exception would be dropped there."""
    source = """import "/stdlib"
    def table = scan (+) 0 (iota 99)
    def fib (n: i64) : i64 = if n < 2 then n else fib (n - 1) + fib (n - 2)
    entry main (xs: []i64) = sort (map (\\x -> fib table[x]) xs)"""
    gc.collect()
    program, called = arrkernel.compile(source, "cpu"), []
    assert program.main([2, 1]).tolist() == [1, 2]
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    try:
        del program
        gc.collect()
    finally:
        sys.setprofile(None)
    # Hypothesis times the collector.
    assert [code for code in called if "hypothesis" not in code.co_filename] == []


def test_short_inner_loops_do_not_poll():
    def polls(sizes):
        main = arrkernel.compile(nest(sizes), "cuda-emu").main
        return repr(main.show("llvm")).count("load volatile")

    assert polls([5, 5, 5]) == polls([5]) < polls([12] * 8)


def test_an_exception_in_any_callback_comes_out_as_itself(compiled_backend, monkeypatch):
    program, xs = load(compiled_backend), np.ones(20_000)
    device = None if compiled_backend == "cpu" else driver.device(compiled_backend)
    pool = device.pool if device else POOL
    take = pool.take
    for failing in range(3 if device else 1):  # A device also takes the argument and its scratch.
        if device:
            device._set_scratch(None)
        takes = iter([*[take] * failing, time_out])
        with monkeypatch.context() as patch, pytest.raises(Timeout):
            patch.setattr(pool, "take", lambda size, takes=takes: next(takes)(size))
            program.sums(xs)
        assert program.sums(xs)[-1] == 20_000
    (closed := io.StringIO()).close()
    with redirect_stdout(closed), pytest.raises(ValueError, match="closed file"):
        program.traced(xs)


def test_a_periodic_handler_that_raises_nothing_lets_a_call_end(compiled_backend):
    rounds, ticks = load(compiled_backend).rounds, []
    expected = rounds([1, 2], 10**6)
    with timer(lambda *_: ticks.append(1), 0.001, 0.001):
        assert np.array_equal(rounds([1, 2], 10**6), expected)
    assert ticks


def test_a_handler_may_call_compiled_code(compiled_backend, monkeypatch):
    """As if it ran in the pool's callback, in the middle of another call."""
    program, inner = load(compiled_backend), []
    pool = POOL if compiled_backend == "cpu" else driver.device(compiled_backend).pool
    take, turns = pool.take, iter(range(100))

    def take_after_handler(size):
        if next(turns) == (compiled_backend != "cpu"):
            inner.append(program.sums(np.full(30_000, 2.0))[-1])
        return take(size)

    monkeypatch.setattr(pool, "take", take_after_handler)
    assert (program.sums(np.ones(20_000))[-1], inner) == (20_000, [60_000])


def test_an_ignored_signal_stays_ignored():
    rounds = load("cpu").rounds
    with timer(signal.SIG_IGN, 0.0005, 0.0005):
        assert rounds([1], 10**6) == rounds([1], 10**6)
