"""Prints, as a Markdown table, what each optional pass does for the given programs.

Each program runs with all passes, and then with each of them off. A file on its own runs the test
case with the most data among those whose data is at hand. `ENTRY=INPUT` after a file runs that
entry instead, on values and on random data of types, or on `@FILE`:

    python benchmarks/passes.py lud.fut programs.fut 'heat=[1024][1024]f32' mandelbrot=1024i64

Only `cuda` and `cuda-emu` have device reads, and times on `cuda-emu` mean nothing.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import arrkernel
from arrkernel.blocks import Case, read_tests

PASSES = ("simplify", "fuse", "migrate", "reuse-memory", "lower-allocations")
COLUMNS = ("program", "pass off", "kernels", "reads", "allocations", "peak MB", "ms")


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


def measure(job: Job, backend: str, off: tuple[str, ...], seconds: float) -> list[str]:
    """The counts of a call, and the median time of those after the first."""
    function = arrkernel.load(job.path, backend=backend, disable=off)[job.entry]
    try:
        function(*job.arguments)
    except arrkernel.RunError as error:
        return [error.message, "", "", "", ""]
    times, deadline = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        function(*job.arguments)
        times.append(time.perf_counter() - start)
    stats = function.stats
    counts = (f"{count:,}" for count in (stats.kernels, stats.device_reads, stats.allocations))
    milliseconds = f"{1e3 * statistics.median(times):,.2f}" if times else ""
    return [*counts, f"{stats.peak_bytes / 1e6:,.2f}", milliseconds]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="+", metavar="FILE | ENTRY=INPUT")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="to spend on timing each row; 0 only counts"
    )
    options = parser.parse_args()
    if "=" in options.words[0]:
        parser.error("a file must come before its inputs")
    print_row(*COLUMNS)
    print_row("---", "---", *("---:" for _ in COLUMNS[2:]))
    for job in jobs(options.words):
        name = job.path.stem if job.entry == "main" else job.entry
        print_row(name, "none", *measure(job, options.backend, (), options.seconds))
        for off in PASSES:
            print_row("", f"`{off}`", *measure(job, options.backend, (off,), options.seconds))


if __name__ == "__main__":
    main()
