"""Where each scalar of the host code is computed."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Var
from arrc.passes.migrate.cut import minimum_cut
from arrc.passes.migrate.graph import Graph, Vertex


class Status(enum.Enum):
    MOVED = "moves to the device"
    READ = "computed on the device, and read once"
    HOST = "stays on the host"


@dataclass(slots=True)
class Migration:
    """The analysis of a function. It covers the scalars that depend on device memory.

    `sources` are read from the device, or come from a branch or loop that reads. `sinks` gives the
    reason why the host needs a value. `definitions` has the statement that binds each variable,
    and `moved` the assertions, branches, loops and calls that move whole.
    """

    statuses: dict[Var, Status] = field(default_factory=dict)
    edges: list[tuple[Var, Var]] = field(default_factory=list)
    sources: list[Var] = field(default_factory=list)
    sinks: dict[Var, str] = field(default_factory=dict)
    definitions: dict[Var, ir.Statement] = field(default_factory=dict)
    moved: set[ir.Statement] = field(default_factory=set)

    @property
    def cut(self) -> list[Var]:
        return [var for var, status in self.statuses.items() if status is Status.READ]


def plan(function: ir.Function) -> Migration:
    migration = Migration()
    bodies = [function.body]
    for body in bodies:
        graph = Graph(body)
        _add(migration, graph)
        # A branch that stays is a problem of its own, with all its operands on the host.
        for statement in graph.movable_branches:
            if statement not in migration.moved:
                bodies += bodies_of(statement.op)
    return migration


def _add(migration: Migration, graph: Graph) -> None:
    def variables(vertex: Vertex) -> list[Var]:
        candidates = [vertex] if isinstance(vertex, Var) else vertex.results
        return [var for var in candidates if not var.is_array]

    cut = minimum_cut(graph.edges, graph.sources, graph.sinks, graph.costs)
    migration.moved.update(vertex for vertex in cut.before if isinstance(vertex, ir.Statement))
    sources = [var for vertex in graph.sources for var in variables(vertex)]
    edges = [(a, b) for a, head in graph.edges if isinstance(a, Var) for b in variables(head)]
    reached = {*sources, *(head for _, head in edges)}
    for var, statement in graph.definitions.items():
        if var in reached:
            moved = Status.MOVED if var in cut.before else Status.HOST
            migration.statuses[var] = Status.READ if var in cut.on else moved
            migration.definitions[var] = statement
    migration.sources += sources
    migration.edges += dict.fromkeys(edges)
    migration.sinks |= {var: why for var, why in graph.sinks.items() if isinstance(var, Var)}
