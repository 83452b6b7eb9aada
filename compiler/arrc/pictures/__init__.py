"""Pictures of what the passes did to a function, each with a text form.

`history` runs the passes and keeps the function after each. A view turns one such snapshot into a
`Diagram` (boxes, groups and arrows), `overview` shrinks that, and `dot` writes it as Graphviz
source. `memory` is a table, and writes its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from arrc.ir.nodes import Call, Function, Parallel
from arrc.ir.traverse import walk
from arrc.passes.names import NAMES
from arrc.pictures.dot import Graph, to_dot
from arrc.pictures.flow import flow_diagram
from arrc.pictures.history import Snapshot, history, position_of
from arrc.pictures.listing import full_listing
from arrc.pictures.live_ranges import memory_plan
from arrc.pictures.memory import memory_dot, memory_text
from arrc.pictures.migration import cut_graph, migration_diagram, migration_text
from arrc.pictures.steps import Step, steps

_WITH_BUFFERS = NAMES[NAMES.index("allocate") :]


@dataclass(frozen=True, slots=True)
class Drawing:
    """Only `graph` needs the `graphviz` package."""

    text: str
    graph: Callable[[], Graph]


def draw(
    function: Function, view: str, gpu: bool, disable: Collection[str], after: str | None
) -> Drawing:
    """The view `ir`, `migration` or `memory` of a staged function."""
    function = _subject(function, same_name=view == "ir")
    if view == "migration":
        snapshots = history(function, True, disable, "migrate")
        graph = cut_graph(
            snapshots[position_of(snapshots, "migrate") - 1], "migrate" not in disable
        )
        return Drawing(migration_text(graph), lambda: to_dot(migration_diagram(graph)))
    if view == "memory" and after not in _WITH_BUFFERS:
        snapshots = history(function, gpu, disable)
        return _memory(snapshots[position_of(snapshots, "tile") - 1], function.name)
    snapshots = history(function, gpu, disable, after or "allocate")
    position = position_of(snapshots, after) if after else position_of(snapshots, "allocate") - 1
    title = f"{function.name}, after {after}" if after else function.name
    return (_memory if view == "memory" else _flow)(snapshots[position], title)


def draw_passes(
    function: Function, gpu: bool, disable: Collection[str]
) -> list[tuple[Step, Callable[[], Graph]]]:
    """Each step with its picture: `ir` at first, and `memory` once there are buffers."""
    function = _subject(function, same_name=True)

    def graph(snapshot: Snapshot) -> Graph:
        title = f"{function.name}, after {snapshot.name}" if snapshot.made_by else function.name
        return (_memory if snapshot.name in _WITH_BUFFERS else _flow)(snapshot, title).graph()

    snapshots = history(function, gpu, disable)
    return [
        (step, partial(graph, each)) for step, each in zip(steps(snapshots, disable), snapshots)
    ]


def _subject(function: Function, same_name: bool) -> Function:
    """The callee, if a function leaves all parallel work to just one, as an entry point may."""
    ops = [statement.op for statement in walk(function.body)]
    called = {
        op.function
        for op in ops
        if isinstance(op, Call)
        and (op.function.summary.has_arrays or op.function.name == function.name)
    }
    if len(called) != 1 or any(isinstance(op, Parallel) for op in ops):
        return function
    (callee,) = called
    return function if same_name and callee.name != function.name else callee


def _flow(snapshot: Snapshot, title: str) -> Drawing:
    return Drawing(full_listing(snapshot), lambda: to_dot(flow_diagram(snapshot, title)))


def _memory(snapshot: Snapshot, title: str) -> Drawing:
    plan = memory_plan(snapshot)
    return Drawing(memory_text(plan, title), lambda: memory_dot(plan, title))
