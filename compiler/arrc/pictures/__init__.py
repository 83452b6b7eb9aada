"""Pictures of what the passes did to a function, each with a text form."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from arrc.ir.nodes import Function
from arrc.passes.pipeline import NAMES, check_names, optimise
from arrc.pictures.dot import to_dot
from arrc.pictures.flow import flow_diagram, flow_text
from arrc.pictures.live_ranges import tenancy
from arrc.pictures.memory import memory_dot, memory_text
from arrc.pictures.migration import crossing, migration_diagram, migration_text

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
        scalars = crossing(before, function.name, enabled="migrate" not in disable)
        return Drawing(migration_text(scalars), lambda: to_dot(migration_diagram(scalars)))
    if view == "memory":
        # Before `allocate` there are no blocks to show.
        after = after if after in NAMES[NAMES.index("allocate") :] else None
        plan = tenancy(optimise(function, gpu, disable, after))
        title = _title(function, after)
        return Drawing(memory_text(plan, title), lambda: memory_dot(plan, title))
    optimised = optimise(function, gpu, disable, after or "migrate")
    title = _title(function, after)
    return Drawing(flow_text(optimised), lambda: to_dot(flow_diagram(optimised, title)))


def _title(function: Function, after: str | None) -> str:
    return f"{function.name}, after {after}" if after else function.name
