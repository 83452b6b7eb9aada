"""Which arrays share which block, and when each is alive, as data for a picture.

Time is counted in *steps*: the statements at every depth, each before those inside it. A loop's
body is counted once.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import blocks_of
from arrc.ir.types import Var
from arrc.passes.memory.homes import Homes


@dataclass(slots=True)
class Tenant:
    """An array from the step that first writes it to the one that last reads it."""

    array: Var
    span: Span | None
    first: int
    last: int


@dataclass(slots=True)
class Allocation:
    """A block. `per_thread` if it is allocated inside a kernel.

    An array that a loop writes to several blocks in turn is a tenant of each.
    """

    memory: Var
    extents: tuple[ir.Extent, ...]
    span: Span | None
    step: int
    per_thread: bool
    tenants: list[Tenant] = field(default_factory=list)


@dataclass(slots=True)
class MemoryPlan:
    """A tenant that the function returns lasts until step `len(steps)`."""

    steps: list[ir.Statement]
    allocations: list[Allocation]


def memory_plan(function: ir.Function) -> MemoryPlan:
    """The plan of a function whose memory is explicit."""
    planner = _Planner(function.body)
    planner.visit(function.body, per_thread=False)
    return MemoryPlan(planner.steps, list(planner.allocations.values()))


class _TenantHomes(Homes):
    """Each placed array is a home of its own."""

    def note(self, statement: ir.Statement) -> None:
        if not isinstance(statement.op, ir.Place):
            super().note(statement)


class _Planner:
    def __init__(self, body: ir.Block) -> None:
        self.homes = _TenantHomes(body)
        self.steps: list[ir.Statement] = []
        self.allocations: dict[Var, Allocation] = {}

    def visit(self, block: ir.Block, per_thread: bool) -> list[Tenant]:
        """Numbers a body's steps, and gives the tenants that outlive it."""
        starts, tenants = [], []
        for statement in block.statements:
            op, step = statement.op, len(self.steps)
            starts.append(step)
            self.steps.append(statement)
            if isinstance(op, ir.Alloc):
                (memory,) = statement.results
                self.allocations[memory] = Allocation(
                    memory, op.extents, statement.span, step, per_thread
                )
            elif isinstance(op, ir.Place):
                tenants.append(Tenant(statement.results[0], statement.span, step, step))
                for home in self.homes.possible(self.homes.of(op.memory)):
                    if home in self.allocations:
                        self.allocations[home].tenants.append(tenants[-1])
            for inner in blocks_of(op):
                tenants += self.visit(inner, per_thread or isinstance(op, ir.Parallel))
        starts += [len(self.steps), len(self.steps) + 1]
        lifetimes = self.homes.lifetimes(block)
        for tenant in tenants:
            if tenant.array in lifetimes.first:
                tenant.first = starts[lifetimes.first[tenant.array]]
            tenant.last = max(tenant.last, starts[lifetimes.last.get(tenant.array, -1) + 1] - 1)
        return [tenant for tenant in tenants if lifetimes.last.get(tenant.array) == lifetimes.end]
