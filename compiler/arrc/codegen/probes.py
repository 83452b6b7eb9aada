"""Instrumentation for `--profile`: a probe is the tallies of one kernel and of its source lines.

Only code that is compiled for a profile has probes. Host code times each launch, and an emulated
kernel counts its own work (`gpu/emulator/counting.py`).
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

from arrc.codegen.llvm import INT, Code, Value
from arrc.codegen.records import Record
from arrc.diagnostics import Source, Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, walk


class Tally(IntEnum):
    """A step is a scalar operation or an access. The first four words are only a kernel's."""

    LAUNCHES = 0
    NANOSECONDS = 1
    THREADS = 2
    INEXACT = 3  # A table filled up, so some sectors, bytes or steps were counted twice.
    SECTORS = 4
    NEEDED_BYTES = 5
    ATOMICS = 6
    STEPS = 7
    WARP_STEPS = 8  # Steps that at least one lane of a warp took.
    LONGEST_THREAD = 9
    SIZE = 10


class Probe:
    """`tallies` has a row for the kernel, and then one for the line of each of `spans`.

    `kind` names the GPU's kind of kernel. A kernel of the library's has the line of its `call`.
    """

    def __init__(
        self, statement: ir.Statement, description: str, kind: str, call: Span | None
    ) -> None:
        self.description, self.kind = description, kind
        inside = (each.span for body in bodies_of(statement.op) for each in walk(body))
        self.spans = [users_span(statement.span) or call]
        self._rows = {_line(self.spans[0]): 1}
        for span in filter(None, map(users_span, dict.fromkeys(inside))):
            if self._rows.setdefault(_line(span), len(self.spans) + 1) > len(self.spans):
                self.spans.append(span)
        self.tallies = np.zeros((1 + len(self.spans), Tally.SIZE), np.int64)

    def clear(self) -> None:
        self.tallies[:] = 0

    def row(self, span: Span | None) -> int | None:
        """The row of the line that a statement is charged to, if it has a place of its own."""
        span = users_span(span)
        return self._rows.get(_line(span)) if span else None


def users_span(span: Span | None) -> Span | None:
    """A library's code is charged to the line that calls it."""
    places = [span, *span.callers()] if span else []
    return next((place for place in places if not place.source.library), None)


def _line(span: Span | None) -> tuple[Source, int] | None:
    return (span.source, span.line) if span else None


def now(code: Code) -> Value:
    """The host's monotonic clock, in nanoseconds."""
    moment = Record(code, code.stack(16))
    code.call("clock_gettime", INT, code.constant(INT, time.CLOCK_MONOTONIC), moment.address)
    return moment.get(0) * 10**9 + moment.get(1)


@contextmanager
def timed(tally: Record) -> Iterator[None]:
    """Counts the host code that is written meanwhile as one launch."""
    start = now(tally.code)
    yield
    tally.add(Tally.NANOSECONDS, now(tally.code) - start)
    tally.add(Tally.LAUNCHES, 1)
