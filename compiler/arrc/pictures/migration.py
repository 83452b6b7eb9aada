"""The `migration` view: scalars on their way from device memory to the host, and the cut.

It draws the graph in which `passes/migrate` finds a minimum cut, each scalar coloured by its side.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Var
from arrc.passes.migrate import Status, count_reads, migrate, plan
from arrc.pictures.diagram import Box, Diagram, Link, Paint, counted
from arrc.pictures.formulas import Formulas, is_formula
from arrc.pictures.history import Snapshot
from arrc.pictures.lines import where

_PAINTS = {Status.MOVED: Paint.DEVICE, Status.READ: Paint.READ, Status.HOST: Paint.HOST}
_LEGEND: dict[Paint | Link, str] = {
    **{paint: status.value for status, paint in _PAINTS.items()},
    Paint.NOTE: "a use that needs the host",
    Link.SCALAR: "is used by",
    Link.BACK: "next iteration",
    Link.CUT: "the cut",
}


@dataclass(frozen=True, slots=True)
class Scalar:
    """`roles` says whether it is a source, and why it is a sink."""

    definition: str
    status: Status
    roles: list[str]
    span: Span | None


@dataclass(slots=True)
class CutGraph:
    headline: str
    home: Span | None
    scalars: dict[Var, Scalar]
    edges: list[tuple[Var, Var]]


def cut_graph(snapshot: Snapshot, enabled: bool) -> CutGraph:
    """What the pass does to this snapshot, or would do."""
    before = snapshot.function
    migration, after = plan(before), migrate(before)
    sources, show, scalars = set(migration.sources), Formulas(snapshot), {}
    for var, statement in _in_order(before.body):
        if var in migration.statuses:
            roles = ["source"] * (var in sources)
            roles += [f"sink: {migration.sinks[var]}"] if var in migration.sinks else []
            name = show.name(var, _state_name(var, statement))
            definition = f"{name} = {_origin(var, statement, show)}"
            (span,) = snapshot.spans([var], statement.span)
            scalars[var] = Scalar(definition, migration.statuses[var], roles, span)
        elif isinstance(statement.op, ir.Apply):
            show.fold(var, show.expression(statement.op), (), uses=1)
    reads = f"{counted(count_reads(before), 'read')} before, {count_reads(after):,} after"
    edges = [(a, b) for a, b in migration.edges if a in scalars and b in scalars]
    proviso = "" if enabled else ", were the pass not disabled"
    return CutGraph(f"{before.name}: {reads}{proviso}", before.span, scalars, edges)


def _in_order(body: ir.Body) -> Iterator[tuple[Var, ir.Statement]]:
    """The host's variables, each after those it comes from, but for the state of a loop."""
    for statement in body.statements:
        if not isinstance(statement.op, ir.Parallel):
            for inner in bodies_of(statement.op):
                yield from ((param, statement) for param in inner.params)
                yield from _in_order(inner)
        yield from ((result, statement) for result in statement.results)


def _state_name(var: Var, statement: ir.Statement) -> str:
    """A loop's result that has no name goes by that of its part of the state."""
    state = statement.op.state if isinstance(statement.op, ir.Loop) else ()
    return next((part.name for part, result in zip(state, statement.results) if result is var), "")


def _origin(var: Var, statement: ir.Statement, show: Formulas) -> str:
    match op := statement.op:
        case ir.Index(array, ()) if not array.shape:
            return "result of a kernel"
        case ir.If():
            return f"if {show.atom(op.condition)} …"
        case ir.Loop():
            return "state of a loop" if var in op.state else "result of a loop"
        case _:
            return show.expression(op).text if is_formula(statement) else "result of a kernel"


def migration_text(graph: CutGraph) -> str:
    lines = [graph.headline]
    for status in Status:
        if chosen := [scalar for scalar in graph.scalars.values() if scalar.status is status]:
            lines.append(f"{status.value}{' (the cut)' * (status is Status.READ)}:")
        for scalar in chosen:
            note = ", ".join(filter(None, [*scalar.roles, where([scalar.span], graph.home)]))
            lines.append(f"  {scalar.definition}  -- {note}" if note else f"  {scalar.definition}")
    return "\n".join(lines)


def migration_diagram(graph: CutGraph) -> Diagram:
    diagram = Diagram(graph.headline, graph.home, _LEGEND)
    boxes = {}
    for var, scalar in graph.scalars.items():
        note = "source" if "source" in scalar.roles else ""
        boxes[var] = box = Box(_PAINTS[scalar.status], "", [scalar.definition], [scalar.span], note)
        diagram.items.append(box)
        for role in scalar.roles[bool(note) :]:
            diagram.items.append(sink := Box(Paint.NOTE, role))
            diagram.connect(box, sink, Link.CUT if scalar.status is Status.READ else Link.SCALAR)
    order = {var: number for number, var in enumerate(boxes)}
    for tail, head in graph.edges:
        statuses = graph.scalars[tail].status, graph.scalars[head].status
        link = Link.BACK if order[head] < order[tail] else Link.SCALAR
        is_cut = statuses == (Status.READ, Status.HOST)
        diagram.connect(boxes[tail], boxes[head], Link.CUT if is_cut else link)
    if not boxes:
        diagram.items.append(Box(Paint.FORMULA, note="No scalar here comes from the device."))
    return diagram
