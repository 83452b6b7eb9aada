"""The figures of a profile: for a call, for each of its kernels, and for their source lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from arrc.codegen.gpu.tuning import SECTOR, WARP


@dataclass(frozen=True, kw_only=True)
class Figures:
    """`seconds` is measured on `cpu` and `cuda`, and the rest on `cuda-emu`; others are zero.

    A step is one scalar operation or memory access of one thread.
    """

    seconds: float = 0.0
    bytes_asked: int = 0
    bytes_needed: int = 0
    atomics: int = 0
    steps: int = 0
    warp_steps: int = 0
    threads: int = 0
    longest_thread: int = 0

    @property
    def sectors(self) -> int:
        """The 32-byte sectors of device memory that warps asked for."""
        return self.bytes_asked // SECTOR

    @property
    def lanes_at_work(self) -> float:
        """The share of a warp's lanes that took part in its steps, from 0 to 1."""
        return self.steps / (WARP * self.warp_steps) if self.warp_steps else 0.0

    @property
    def imbalance(self) -> float:
        """The steps of the longest thread, as a multiple of the mean."""
        return self.longest_thread * self.threads / self.steps if self.steps else 0.0


@dataclass(frozen=True, kw_only=True)
class LineFigures(Figures):
    """`number` counts from 1, and is 0 for code that has no line of the user's."""

    source: str
    number: int
    text: str


@dataclass(frozen=True, kw_only=True)
class KernelFigures(Figures):
    """`kind` is the GPU's kind of kernel. The first of `lines` is the one that starts it."""

    description: str
    kind: str
    launches: int
    lines: tuple[LineFigures, ...]


@dataclass(frozen=True, kw_only=True)
class CallFigures(Figures):
    """The totals of one call.

    Unless it `is_exact`, a kernel outgrew the emulator's tables, and some work counts twice.
    """

    backend: str
    kernels: tuple[KernelFigures, ...]
    is_exact: bool = True

    @property
    def lines(self) -> tuple[LineFigures, ...]:
        """Each source line's total over all kernels. A kernel's time goes to its first line."""
        groups: dict[tuple[str, int, str], list[LineFigures]] = {}
        for line in (line for kernel in self.kernels for line in kernel.lines):
            groups.setdefault((line.source, line.number, line.text), []).append(line)
        return tuple(
            LineFigures(source=source, number=number, text=text, **total(group))
            for (source, number, text), group in sorted(groups.items())
        )


def total(parts: Sequence[Figures]) -> dict[str, Any]:
    columns = {f.name: [getattr(part, f.name) for part in parts] for f in fields(Figures)}
    totals = {name: sum(values) for name, values in columns.items()}
    return totals | {"longest_thread": max(columns["longest_thread"], default=0)}
