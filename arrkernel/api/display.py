"""Views of compiled code: text everywhere, and a picture in a notebook.

An output holds a view in several forms, of which a front end shows the richest that it knows: one
for our JupyterLab extension, HTML that survives the sanitiser of an untrusted notebook, and text.
"""

from __future__ import annotations

import base64
import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from arrc import driver
from arrc.ir.calls import unwrapped
from arrc.ir.nodes import Function
from arrc.passes.names import check_names
from arrkernel.api.routine import Target

if TYPE_CHECKING:
    from arrc.pictures.dot import Graph
    from arrc.pictures.steps import Step

VIEWS = ("ir", "passes", "migration", "memory", "llvm", "ptx")
PICTURE_TYPE = "application/vnd.arr.picture+json"
PASSES_TYPE = "application/vnd.arr.passes+json"

NO_LAYOUT = "For pictures, install Graphviz or run `pip install pygraphviz`."
_TINTS = {"+": "rgba(46,160,67,0.2)", "-": "rgba(248,81,73,0.2)"}


@dataclass(frozen=True, repr=False)
class View:
    """`str()` gives the text."""

    text: str
    _graph: Callable[[], Graph] | None = None

    @property
    def dot(self) -> str | None:
        """Graphviz source, or None for a view that is not one picture."""
        return self._graph().dot if self._graph else None

    def __repr__(self) -> str:
        return self.text

    def __contains__(self, part: str) -> bool:
        return part in self.text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if self._graph is None:
            return {"text/plain": self.text}
        if (svg := _svg(self._graph())) is None:
            return {"text/plain": f"{self.text}\n{NO_LAYOUT}"}
        address = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        alternative = html.escape(self.text.partition("\n")[0])
        return {
            "text/plain": self.text,
            "text/html": f'<img src="{address}" alt="{alternative}" style="max-width:100%">',
            "image/svg+xml": svg,
            PICTURE_TYPE: {},  # the extension reads the SVG
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class PassesView(View):
    """It opens at the step numbered `_start`."""

    _title: str
    _steps: Sequence[tuple[Step, Callable[[], Graph]]]
    _start: int

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        steps = [
            asdict(step) | {"svg": _svg(graph()) if step.changed else None}
            for step, graph in self._steps
        ]
        return {
            "text/plain": self.text,
            "text/html": "\n".join(self._html()),
            PASSES_TYPE: {"title": self._title, "start": self._start, "steps": steps},
        }

    def _html(self) -> Iterator[str]:
        """A section for each pass, which opens on a click without any script."""
        escape = html.escape
        # Without these classes, MathJax would take what lies between two dollars for a formula.
        yield f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self._title)}</b>'
        for number, (step, _) in enumerate(self._steps):
            yield f"<details{' open' * (number == self._start)}>"
            yield f"<summary><b>{escape(step.name)}</b>: {escape(step.summary)}</summary>"
            yield f"<p>{escape(step.about)}</p><ul>"
            for rule in step.rules:
                yield f"<li>{rule.count}× <b>{escape(rule.name)}</b> {escape(rule.where)}</li>"
            lines = map(_tinted, step.diff if step.changed else ())
            yield "</ul><pre>" + "\n".join(lines) + "</pre></details>"
        yield "</div>"


def _tinted(line: str) -> str:
    tint, text = _TINTS.get(line[0]), html.escape(line)
    return f'<span style="background-color:{tint}">{text}</span>' if tint else text


def view_of(function: Function, target: Target, view: str, after: str | None) -> View:
    if view not in VIEWS:
        raise ValueError(f"unknown view {view!r}; choose from {', '.join(VIEWS)}")
    check_names(stop_after=after)
    if view == "llvm":
        return View(driver.llvm_text(function, target.backend, target.disable))
    if view == "ptx":
        return View(driver.ptx_text(function, target.disable))
    from arrc.pictures import draw, draw_passes
    from arrc.pictures.steps import steps_text

    function, gpu = unwrapped(function), target.backend.startswith("cuda")
    if view != "passes":
        drawing = draw(function, view, gpu, target.disable, after)
        return View(drawing.text, drawing.graph)
    drawn = draw_passes(function, gpu, target.disable)
    steps = [step for step, _ in drawn]
    title = f"{function.name}, compiled for the {'GPU' if gpu else 'CPU'}"
    start = [step.name for step in steps].index(after) if after else 0
    return PassesView(steps_text(title, steps), _title=title, _steps=drawn, _start=start)


def _svg(graph: Graph) -> str | None:
    svg = lay_out(graph.dot)
    return svg and graph.with_tooltips(svg)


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
