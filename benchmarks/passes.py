"""Prints, as a Markdown table, what each optional pass does for the given programs.

Each program runs with all passes, and then with each of them off. A file on its own runs the test
case with the most data among those whose data is at hand. `ENTRY=INPUT` after a file runs that
entry instead, on values and on random data of types, or on `@FILE`:

    python benchmarks/passes.py lud.fut programs.fut 'heat=[1024][1024]f32' mandelbrot=1024i64

Reads are counted on a GPU or its emulator; buffers, peak memory and time on the CPU. For a pass
that is off, only what changes is shown.
"""

from __future__ import annotations

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import arrkernel
from arrkernel.api.function import Function
from arrkernel.command.test_blocks import Case, read_tests

PASSES = ("simplify", "fuse", "migrate", "reuse-memory", "lower-allocations")
SINGULARS = {"reads": "read", "buffers": "buffer"}
TOLERANCES = {"MB": 0.02, "ms": 0.25}


class Job(NamedTuple):
    path: Path
    entry: str
    arguments: list[Any]


def jobs(words: list[str]) -> Iterator[Job]:
    path = Path(words[0])
    for word, following in zip(words, [*words[1:], ""]):
        entry, given, data = word.partition("=")
        if given:
            yield Job(path, entry, arguments(entry, data))
        else:
            path = Path(word)
            if "=" not in following:
                yield largest_test(path)


def arguments(entry: str, data: str) -> list[Any]:
    stored = data.startswith("@")
    tags, data = (frozenset[str](), data) if stored else (frozenset({"random"}), f"{{{data}}}")
    return Case(entry, entry, tags, Path(), data, None, None, auto=False).arguments()


def largest_test(path: Path) -> Job:
    found = []
    for case in read_tests(path).cases:
        if case.error is None:
            with suppress(OSError):
                found.append(Job(path, case.entry, case.arguments()))
    if not found:
        raise SystemExit(f"{path} has no test case with data; give it ENTRY=INPUT")
    return max(found, key=lambda job: sum(np.size(value) for value in job.arguments))


def warm_function(job: Job, backend: str, off: tuple[str, ...]) -> Function:
    function = arrkernel.load(job.path, backend=backend, disable=off)[job.entry]
    function(*job.arguments)
    return function


def least_times(job: Job, functions: list[Function], seconds: float) -> list[float]:
    """The functions take turns, so that a busy spell of the machine slows them all alike."""
    times = [math.inf] * len(functions)
    deadline = time.perf_counter() + seconds
    while math.inf in times or time.perf_counter() < deadline:
        for i, function in enumerate(functions):
            for _ in range(3):
                start = time.perf_counter()
                function(*job.arguments)
                times[i] = min(times[i], time.perf_counter() - start)
    return times


def measure(job: Job, gpu: str, seconds: float) -> dict[tuple[str, ...], dict[str, float]]:
    """The measures for each choice of passes to switch off."""
    measures: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for off in [(), ("migrate",)]:
        measures[off]["reads"] = warm_function(job, gpu, off).stats.device_reads
    choices = [(), *((name,) for name in PASSES if name != "migrate")]
    functions = [warm_function(job, "cpu", off) for off in choices]
    for off, function, least in zip(choices, functions, least_times(job, functions, seconds)):
        stats = function.stats
        measures[off] |= {
            "buffers": stats.allocations,
            "MB": stats.peak_bytes / 1e6,
            "ms": 1e3 * least,
        }
    return measures


def listed(measures: dict[str, float]) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

    def quantity(value: float, unit: str) -> str:
        return f"{number(value)} {SINGULARS.get(unit, unit) if value == 1 else unit}"

    return ", ".join(quantity(value, unit) for unit, value in measures.items())


def changes(base: dict[str, float], other: dict[str, float]) -> dict[str, float]:
    return {
        unit: value
        for unit, value in other.items()
        if not math.isclose(value, base[unit], rel_tol=TOLERANCES.get(unit, 0))
    }


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="+", metavar="FILE | ENTRY=INPUT")
    parser.add_argument("--gpu", choices=["cuda-emu", "cuda"], default="cuda-emu")
    parser.add_argument("--seconds", type=float, default=3, help="to spend timing each program")
    options = parser.parse_args()
    if "=" in options.words[0]:
        parser.error("a file must come before its inputs")
    print_row("program", "all passes", *(f"no `{name}`" for name in PASSES))
    print("|---" * (2 + len(PASSES)) + "|")
    for job in jobs(options.words):
        measures = measure(job, options.gpu, options.seconds)
        base, others = measures[()], (measures[off,] for off in PASSES)
        name = job.path.stem if job.entry == "main" else job.entry
        print_row(name, listed(base), *(listed(changes(base, other)) for other in others))


if __name__ == "__main__":
    main()
