"""A compilation unit: one function, with the tables that its emitters fill.

Functions are compiled separately, each to a `Translation`, and reach their callees through a table
of addresses that the runtime fills in. Only two kinds of callee join their caller's module: those
that are recursive with it, and those in a GPU's kernels.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from arrc.codegen.llvm import Listing
from arrc.codegen.polling import Iterations
from arrc.codegen.probes import Probe, users_span
from arrc.codegen.refcounts import Ownership
from arrc.diagnostics import RunError, Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.printer import output_name
from arrc.ir.types import Scalar

ENTRY = "entry"


class Caller(enum.Enum):
    """Who calls a function, which decides how it is compiled."""

    PYTHON = "Python"
    HOST = "host code"
    THREAD = "a kernel's thread"


@dataclass(frozen=True, slots=True)
class Site:
    """A place that can fail. A type in the message stands for the next reported value."""

    span: Span | None
    message: tuple[str | Scalar, ...]

    def error(self, values: Sequence[int]) -> RunError:
        reported = iter(values)
        parts = (p if isinstance(p, str) else str(p.wrap(next(reported, 0))) for p in self.message)
        return RunError("".join(parts), self.span)


@dataclass(slots=True)
class Import:
    """A function of another unit, and the places that call it.

    In a profile, each call of the library has a unit of its own, which is `charged_to` that call.
    """

    function: ir.Function
    caller: Caller
    charged_to: Span | None = None
    calls: dict[Span | None, None] = field(default_factory=dict)


# What the table has the address of: a function, tallies, data, or with None the kernels' handles.
Link: TypeAlias = Import | Probe | NDArray[Any] | None


@dataclass(slots=True)
class Tables:
    """Sites and traces are numbered from `base`, which differs between the units of a program.

    An entry gets its `constants` as arguments, and a callee finds its own among the `links`.
    """

    base: int = 0
    sites: list[Site] = field(default_factory=list)
    kernels: list[tuple[str, Span | None]] = field(default_factory=list)
    traces: list[ir.Trace] = field(default_factory=list)
    constants: list[NDArray[Any]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    recurses_on_device: bool = False

    @property
    def imports(self) -> list[Import]:
        return [link for link in self.links if isinstance(link, Import)]


@dataclass(frozen=True, slots=True)
class Translation:
    """All that the runtime needs of a unit. The function is `host`'s `ENTRY`."""

    tables: Tables
    host: Listing
    device: Listing | None = None
    device_kernels: Sequence[str] = ()


Optimiser: TypeAlias = Callable[[ir.Function, Caller], ir.Function]


class Unit:
    """`function` is the optimised form of `staged`, and `name` its symbol."""

    is_profiled = False
    charged_to: Span | None = None
    fast_math = False

    def __init__(
        self, staged: ir.Function, caller: Caller, optimise: Optimiser, base: int = 0
    ) -> None:
        self.tables, self.iterations, self._optimise = Tables(base), Iterations(), optimise
        self._symbols = {(staged, caller): ENTRY}
        self._imports: dict[tuple[ir.Function, Caller, Span | None], tuple[int, Import]] = {}
        self._call: Span | None = None
        self._start(staged, caller)

    def _start(self, staged: ir.Function, caller: Caller) -> None:
        self.staged, self.caller, self.name = staged, caller, self._symbols[staged, caller]
        self.function = self._optimise(staged, caller)
        self.ownership = Ownership(self.function, owns_params=caller is not Caller.PYTHON)
        self.strided = strided_arrays(self.function)

    def symbol(self, callee: ir.Function, caller: Caller) -> str | None:
        """The name of a function that this unit defines. The user's never reaches the code."""
        return self._symbols.get((callee, caller))

    def include(self, callee: ir.Function, caller: Caller, call: Span | None) -> Unit:
        """The unit as seen from one more function in it, which shares the tables."""
        self._symbols[callee, caller] = f"function{len(self._symbols)}"
        other = copy.copy(self)
        other._call = self._located(call)
        other._start(callee, caller)
        return other

    def link(self, link: Link) -> int:
        self.tables.links.append(link)
        return len(self.tables.links) - 1

    def link_function(self, callee: ir.Function, caller: Caller, call: Span | None) -> int:
        in_library = callee.span is None or callee.span.source.library
        is_charged = self.is_profiled and in_library and caller is Caller.HOST
        key = callee, caller, (users_span(call) or self.charged_to) if is_charged else None
        if key not in self._imports:
            self._imports[key] = self.link(new := Import(*key)), new
        number, imported = self._imports[key]
        imported.calls[self._located(call)] = None
        return number

    def site(self, span: Span | None, message: Sequence[str | Scalar]) -> int:
        self.tables.sites.append(Site(self._located(span), tuple(message)))
        return self.tables.base + len(self.tables.sites)

    def _located(self, span: Span | None) -> Span | None:
        return self._call or span if span and span.source.library else span

    def trace(self, op: ir.Trace) -> int:
        self.tables.traces.append(op)
        return self.tables.base + len(self.tables.traces) - 1

    def kernel(self, op: ir.Parallel | ir.Function, span: Span | None) -> int:
        """Numbers a kernel, or a callee whose kernels are counted together."""
        self.tables.kernels.append((description(op), span))
        return len(self.tables.kernels) - 1


def description(op: ir.Parallel | ir.Function) -> str:
    if isinstance(op, ir.Function):
        return f"in `{op.name}`"
    kinds = " + ".join(dict.fromkeys(map(output_name, op.outputs)))
    return kinds.replace("in_place", "map") if op.space else "single thread"
