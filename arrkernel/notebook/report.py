"""What `--stats` and `--check` print."""

from __future__ import annotations

import textwrap

from arrc.diagnostics import Located
from arrc.runtime.executable import Counts, KernelCount
from arrkernel.api.routine import Routine
from arrkernel.api.units import duration, size

NOTHING_RAN = "nothing ran, since the cell computes no data; call a function to measure it"


def law_report(routine: Routine | None) -> str:
    """Runs a cell's code again, with tests of its operators."""
    from arrc.passes.laws import check_laws

    if routine is None:
        return "check: the cell computes nothing, so there is no data to test operators on"
    found = check_laws(routine.staged.function, routine.run_instead)
    reason = "this operator was not tested: it was not reached, or its array was empty"
    lines = [*map(str, found.counterexamples)]
    lines += (str(Located(reason, span)) for span in found.untested)
    if found.tested and not found.counterexamples:
        verdict = "no fault found" if found.untested else "all is well"
        lines.append(f"{found.tested} operator{'s' * (found.tested != 1)} tested; {verdict}")
    nothing = "nothing was tested, since the cell ran no reduce, scan or histogram"
    return "\n".join(f"check: {line}" for line in lines or [nothing])


def stats_table(backend: str, compile_time: float, counts: Counts) -> str:
    rows = {
        "backend": backend,
        "compile": duration(compile_time),
        "transfer": duration(counts.transfer_time),
        "run": duration(counts.run_time),
        "device reads": f"{counts.device_reads:,}",
        "allocations": f"{counts.allocations:,}",
        "peak memory": size(counts.peak_bytes),
        "kernels": f"{counts.kernels:,}",
    }
    lines = [f"{name:<13}{value:>12}" for name, value in rows.items()]
    width = max((len(kernel.description) for kernel in counts.by_kernel), default=0)
    return "\n".join(lines + [_kernel_row(kernel, width) for kernel in counts.by_kernel])


def _kernel_row(kernel: KernelCount, width: int) -> str:
    row = f"{kernel.count:>7,} × {kernel.description:<{width}}"
    if (span := kernel.span) is None:
        return row.rstrip()
    line = span.source.text.split("\n")[span.line - 1]
    return f"{row}  {span.source.name}:{span.line}  {textwrap.shorten(line, 60, placeholder=' …')}"
