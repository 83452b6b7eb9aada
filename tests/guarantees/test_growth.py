"""A long session stays the same size, native code and buffers included."""

import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from arrkernel.notebook.flags import Flags
from arrkernel.notebook.session import Session

MEGABYTE = 2**20


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth():
    """Over 1,000 redefinitions and over 100,000 calls, once the caches have filled."""
    session = Session(names := {"xs": np.ones(100_000)})

    def redefine(constants):
        for k in constants:
            session.run(f"def f (v: []f64) = map (+ {k}) v\nlet ys = f xs", Flags("cpu"))
            assert names["ys"][-1] == k + 1
        return resident_bytes()

    def call(count):
        for _ in range(count):
            names["f"](names["xs"][:100])
        return resident_bytes()

    sizes = redefine(range(150)), redefine(range(150, 1150)), call(1000), call(100_000)
    return sizes[1] - sizes[0], sizes[3] - sizes[2]


def test_redefinitions_and_calls():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        by_redefinitions, by_calls = fresh.submit(growth).result()
    assert by_redefinitions < 8 * MEGABYTE
    assert by_calls < MEGABYTE
