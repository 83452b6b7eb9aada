"""What all the emitters of one function share: its analyses, and the tables that they fill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from arrc.codegen.polling import Iterations
from arrc.codegen.refcounts import Ownership
from arrc.diagnostics import RunError, Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.printer import output_name
from arrc.ir.types import Scalar


@dataclass(frozen=True, slots=True)
class Site:
    """A place that can fail. A type in the message stands for the next reported value."""

    span: Span | None
    message: tuple[str | Scalar, ...]

    def error(self, values: Sequence[int]) -> RunError:
        reported = iter(values)
        parts = (p if isinstance(p, str) else str(p.wrap(next(reported, 0))) for p in self.message)
        return RunError("".join(parts), self.span)


class Unit:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.ownership = Ownership(function)
        self.strided = strided_arrays(function)
        self.iterations = Iterations()
        self.sites: list[Site] = []
        self.kernels: list[tuple[str, Span | None]] = []
        self.traces: list[ir.Trace] = []
        self.constants: list[NDArray[Any]] = []
        self._callees: dict[ir.Function, str] = {}

    def site(self, span: Span | None, message: Sequence[str | Scalar]) -> int:
        self.sites.append(Site(span, tuple(message)))
        return len(self.sites)

    def kernel(self, op: ir.Parallel, span: Span | None) -> int:
        kinds = " + ".join(dict.fromkeys(map(output_name, op.outputs))).replace("in_place", "map")
        self.kernels.append((kinds if op.space else "single thread", span))
        return len(self.kernels) - 1

    def symbol(self, callee: ir.Function) -> str:
        """A name for a called function. The user's own never reaches generated code."""
        return self._callees.setdefault(callee, f"function{len(self._callees)}")
