"""Interrupts running programs at random moments, and checks that none crashes or misses one.

    python tests/guarantees/interrupts.py [--interrupts 2000] [--alarms 100] [--backends cpu ...]

Signals come from another process, as Jupyter's do, so they also arrive while the GIL is held. That
process kills this one if a signal has had no effect for a minute.
"""

import argparse
import gc
import io
import itertools
import os
import random
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress

import numpy as np

import arrkernel
from arrc import driver
from arrc.runtime.host_memory import POOL

SOURCE = """
entry step (xs: []f64) = map (+ 1) xs
entry total (xs: []f64) = f64.sum (scan (+) 0 xs)
entry traced (xs: []f64) = #[trace] xs[0]
entry picked (xs: []f64) (is: []i64) = map (\\i -> xs[i]) is
entry resized (xs: []f64) =
  loop xs = xs for i < i64.highest do (scan (+) 0 (xs ++ [1]))[:10000 + i % 2]
entry spin (xs: []f64) = map (\\x -> loop x while x >= 0 do x + 1) xs
"""
SENDER = """
import os, select, signal, sys, time
parent = os.getppid()
while line := sys.stdin.readline():
    number, delay = line.split()
    time.sleep(float(delay))
    os.kill(parent, int(number))
    if not select.select([sys.stdin], [], [], 60)[0]:
        print("a signal was lost", file=sys.stderr)
        os.kill(parent, signal.SIGKILL)
"""
XS = np.zeros(10_000)


class Timeout(Exception):
    pass


def raise_timeout(*_):
    raise Timeout


def workloads(program, backend):
    """Each never ends, and comes with the longest wait in seconds before its signal."""

    def steps():
        xs = XS
        while True:
            xs = program.step(xs)

    def repeat(function, *args):
        with redirect_stdout(io.StringIO()):
            while True:
                with suppress(arrkernel.RunError):
                    function(*args)

    def compile_and_drop():
        arrkernel.compile(f"entry f (x: f64) = x + {random.random()}", backend).f(1)

    return [
        *[(steps, 0.003)] * 4,
        (lambda: repeat(program.step, XS[:8]), 0.001),
        (lambda: repeat(program.traced, XS), 0.001),
        (lambda: repeat(program.picked, XS, np.arange(1, 10_001)), 0.003),
        (lambda: repeat(compile_and_drop), 0.03),
        (lambda: program.resized(XS), 0.003),
        (lambda: program.spin(XS[:8]), 0.0003),
    ]


def run(backend, interrupts, alarms):
    program = arrkernel.compile(SOURCE, backend)
    pool = POOL if backend == "cpu" else driver.device(backend).pool
    assert program.total(XS + 1) == 50_005_000
    leases, ignored = len(pool.leases()), []
    sys.unraisablehook = lambda report: ignored.append((report.exc_type, report.object))
    signals = [(signal.SIGINT, KeyboardInterrupt)] * interrupts
    signals += [(signal.SIGALRM, Timeout)] * alarms
    work = itertools.cycle(workloads(program, backend))
    with subprocess.Popen([sys.executable, "-c", SENDER], stdin=subprocess.PIPE) as sender:
        for (number, exception), (workload, longest) in zip(signals, work):
            order = f"{number:d} {random.uniform(0, longest)}\n".encode()
            try:
                os.write(sender.stdin.fileno(), order)
                workload()
            except exception:
                assert not ignored, ignored
            else:
                raise AssertionError("a call that never ends has returned")
            assert program.total(program.step(XS)) == 50_005_000
    gc.collect()
    assert len(pool.leases()) <= leases + 1, "buffers have leaked"  # A device keeps its scratch.
    sys.stdout = sys.__stdout__  # A signal may have come before a redirection could be undone.
    print(f"{backend}: {interrupts} interrupts and {alarms} alarms, none lost")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--interrupts", type=int, default=2000)
    parser.add_argument("--alarms", type=int, default=100)
    parser.add_argument("--backends", nargs="+", default=["cpu", "cuda-emu"])
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, raise_timeout)
    for backend in options.backends:
        run(backend, options.interrupts, options.alarms)


if __name__ == "__main__":
    main()
