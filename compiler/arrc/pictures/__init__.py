"""Pictures of what the passes did to a function, each with a text form.

A view turns IR into a `Diagram` (boxes, groups and arrows), `overview` shrinks one that is too
large, and `dot` writes it as Graphviz source. `memory` is a table, and writes its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from arrc.ir.nodes import Function
from arrc.passes.pipeline import NAMES, check_names, optimise
from arrc.pictures.dot import to_dot
from arrc.pictures.flow import flow_diagram, flow_text
from arrc.pictures.live_ranges import memory_plan
from arrc.pictures.memory import memory_dot, memory_text
from arrc.pictures.migration import cut_graph, migration_diagram, migration_text

VIEWS = ("ir", "migration", "memory")


@dataclass
class Drawing:
    """Only `dot` needs the `graphviz` package."""

    text: str
    make_dot: Callable[[], str]

    @cached_property
    def dot(self) -> str:
        return self.make_dot()


def draw(
    function: Function,
    view: str,
    gpu: bool,
    disable: Collection[str] = (),
    after: str | None = None,
) -> Drawing:
    """A view of a staged function."""
    if view not in VIEWS:
        raise ValueError(f"no view {view!r}; choose from {', '.join(VIEWS)}")
    check_names(disable, after)
    if view == "migration":
        before = optimise(function, True, [*disable, "migrate"], "migrate")
        graph = cut_graph(before, function.name, enabled="migrate" not in disable)
        return Drawing(migration_text(graph), lambda: to_dot(migration_diagram(graph)))
    if view == "memory":
        # Before `allocate` there are no buffers to show.
        after = after if after in NAMES[NAMES.index("allocate") :] else None
        plan = memory_plan(optimise(function, gpu, disable, after))
        title = _title(function, after)
        return Drawing(memory_text(plan, title), lambda: memory_dot(plan, title))
    optimised = optimise(function, gpu, disable, after or "migrate")
    title = _title(function, after)
    return Drawing(flow_text(optimised), lambda: to_dot(flow_diagram(optimised, title)))


def _title(function: Function, after: str | None) -> str:
    return f"{function.name}, after {after}" if after else function.name
