"""Views of compiled code: text everywhere, and a picture in a notebook."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arrc import driver
from arrc.ir.nodes import Function
from arrc.passes import pipeline
from arrkernel.api.routine import Target

VIEWS = ("ir", "migration", "memory", "llvm", "ptx")

NO_LAYOUT = "For pictures, install Graphviz or run `pip install pygraphviz`."
MAX_DOT_LINES = 2000  # Graphviz takes minutes on much larger graphs


@dataclass(frozen=True, repr=False)
class View:
    """`str()` gives the text."""

    text: str
    _graph: Callable[[], str] | None = None

    @property
    def dot(self) -> str | None:
        """Graphviz source, or None for a view that is only text."""
        return self._graph() if self._graph else None

    def __repr__(self) -> str:
        return self.text

    def __contains__(self, part: str) -> bool:
        return part in self.text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        if (dot := self.dot) is None:
            return {"text/plain": self.text}
        if dot.count("\n") > MAX_DOT_LINES:
            note = "This graph is too large to draw here; `.show(...).dot` has its source."
        elif svg := lay_out(dot):
            return {"text/plain": self.text, "image/svg+xml": svg}
        else:
            note = NO_LAYOUT
        return {"text/plain": f"{self.text}\n{note}"}


def view_of(function: Function, target: Target, view: str, after: str | None) -> View:
    if view not in VIEWS:
        raise ValueError(f"unknown view {view!r}; choose from {', '.join(VIEWS)}")
    pipeline.check_names(stop_after=after)
    if view == "llvm":
        return View(driver.llvm_text(function, target.backend, target.disable))
    if view == "ptx":
        return View(driver.ptx_text(function, target.disable))
    from arrc.pictures import draw

    drawing = draw(function, view, target.backend.startswith("cuda"), target.disable, after)
    return View(drawing.text, lambda: drawing.dot)


def lay_out(dot: str) -> str | None:
    """SVG from the `dot` program or, failing that, from pygraphviz's own copy of Graphviz."""
    import graphviz

    try:
        return str(graphviz.Source(dot).pipe(format="svg", encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        try:
            import pygraphviz
        except ImportError:
            return None
        return str(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode())
