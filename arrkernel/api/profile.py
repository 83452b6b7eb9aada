"""What `f.profile(...)` and `--profile` give, made from the tallies of a call's probes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.codegen.gpu.tuning import SECTOR
from arrc.codegen.probes import Probe, Tally
from arrc.diagnostics import Span
from arrc.runtime.profiler import Measured
from arrkernel.api.figures import CallFigures, KernelFigures, LineFigures, total
from arrkernel.api.profile_table import as_html, as_text


@dataclass(frozen=True, kw_only=True, repr=False)
class Profile(CallFigures):
    """One call's figures and its `result`. It shows itself as a table."""

    result: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def profile_of(backend: str, measured: Measured, result: Any = None) -> Profile:
    kernels = tuple(_kernel(probe, tallies, backend) for probe, tallies in measured)
    is_exact = not any(tallies[0, Tally.INEXACT] for _, tallies in measured)
    return Profile(
        backend=backend, kernels=kernels, is_exact=is_exact, result=result, **total(kernels)
    )


def _kernel(probe: Probe, tallies: NDArray[np.int64], backend: str) -> KernelFigures:
    own, *others = tallies.tolist()
    seconds = 0.0 if backend == "cuda-emu" else own[Tally.NANOSECONDS] / 1e9
    lines = [
        _line(span, row, own, seconds * (row is others[0]))
        for span, row in zip(probe.spans, others)
    ]
    lines[1:] = [line for line in lines[1:] if line.steps or backend != "cuda-emu"]
    distinct = {
        "threads": own[Tally.THREADS],
        "bytes_needed": own[Tally.NEEDED_BYTES],
        "longest_thread": own[Tally.LONGEST_THREAD],
    }
    return KernelFigures(
        description=probe.description,
        kind=probe.kind,
        launches=own[Tally.LAUNCHES],
        lines=tuple(lines),
        **(total(lines) | distinct),
    )


def _line(span: Span | None, row: list[int], kernel: list[int], seconds: float) -> LineFigures:
    return LineFigures(
        source=span.source.name if span else "",
        number=span.line if span else 0,
        text=span.source.text.split("\n")[span.line - 1].strip() if span else "",
        seconds=seconds,
        bytes_asked=row[Tally.SECTORS] * SECTOR,
        bytes_needed=row[Tally.NEEDED_BYTES],
        atomics=row[Tally.ATOMICS],
        steps=row[Tally.STEPS],
        warp_steps=row[Tally.WARP_STEPS],
        threads=kernel[Tally.THREADS],
        longest_thread=row[Tally.LONGEST_THREAD],
    )
