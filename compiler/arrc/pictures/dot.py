"""Diagrams as Graphviz source. All text passes through `text`, so that none becomes markup."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from arrc.diagnostics import Span
from arrc.pictures.diagram import Box, Diagram, Group, Item, Link, Paint, boxes, first_box
from arrc.pictures.lines import is_named, quote, where
from arrc.pictures.overview import overview

INK, FAINT_INK = "#0f172a", "#475569"
PAPER = "#f8fafc"
ARROW, CUT = "#7c8aa0", "#ef4444"  # Visible on white and on black.
PROSE, CODE = "Helvetica", "monospace"
MAX_WIDTH = 72
LEGEND_WIDTH = 104  # Characters in a row of the legend.

_LINKS = {
    Link.ARRAY: {"penwidth": "1.8", "weight": "2"},
    Link.SCALAR: {},
    Link.BACK: {"style": "dashed", "color": Paint.LOOP.border, "dir": "back", "weight": "0"},
    Link.CUT: {"penwidth": "2.6", "color": CUT},
}
_ARROW_SIGNS = {Link.ARRAY: "━━▶", Link.SCALAR: "──▸", Link.BACK: "╌╌▸", Link.CUT: "━━▶"}


@dataclass(frozen=True, slots=True)
class Graph:
    """Graphviz source, and the user's code behind the elements that have an `id`."""

    dot: str
    code: Mapping[str, str] = field(default_factory=dict)

    def with_tooltips(self, svg: str) -> str:
        """Titles the elements of its layout with their code, which Graphviz would garble."""

        def titled(element: re.Match[str]) -> str:
            lines = self.code.get(element[1], "").splitlines()
            title = tag("title", "\n".join(map(_escape, lines))) if lines else ""
            return element[0] + title

        svg = re.sub(
            r"<title>.*?</title>\n?|<!--.*?-->\n?|<a [^>]*>\n?|</a>\n?", "", svg, flags=re.S
        )
        return re.sub(r'<g id="(?:a_)?(\w+)"[^>]*>', titled, svg)


def _escape(words: str) -> str:
    return html.escape("".join(c if c.isprintable() else " " for c in words))


def text(words: str, face: str = PROSE, size: int = 11, ink: str = INK, bold: bool = False) -> str:
    """Markup that shows `words` on one line."""
    words = words if len(words) <= MAX_WIDTH else words[: MAX_WIDTH - 1] + "…"
    # Graphviz expands backslashes even in markup, and drops runs of spaces.
    escaped = _escape(words).replace("\\", "\\\\").replace(" ", "&#160;") or "&#160;"
    escaped = f"<b>{escaped}</b>" if bold else escaped
    return f'<font face="{face}" point-size="{size}" color="{ink}">{escaped}</font>'


def tag(name: str, content: str | Iterable[str], **attributes: object) -> str:
    settings = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{settings}>{''.join(content)}</{name}>"


def table(rows: Iterable[Iterable[str]], **attributes: object) -> str:
    settings = {"border": 0, "cellspacing": 0, "cellpadding": 1} | attributes
    return tag("table", (tag("tr", row) for row in rows), **settings)


def canvas(label: str | None = None) -> Any:
    """An empty graph on a transparent background."""
    import graphviz

    return graphviz.Digraph(
        graph_attr={"bgcolor": "transparent", "nodesep": "0.2", "ranksep": "0.28", "pad": "0.1"}
        | {"fontname": PROSE, "labelloc": "t"}
        | ({"label": f"<{label}>"} if label else {}),
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": PROSE}
        | {"margin": "0.07,0.06", "height": "0.25"},
        edge_attr={"color": ARROW, "arrowsize": "0.7"},
    )


def title_text(title: str, home: Span | None) -> str:
    """With the name of the source that bare line numbers refer to."""
    source = f"  from {home.source.name}" if home and is_named(home.source) else ""
    return text(title, size=12, bold=True) + text(source, size=9, ink=FAINT_INK)


def legend(keys: Sequence[tuple[str, str]]) -> list[str]:
    """A table, unless it would be empty, from pairs of a sign's cell and its meaning."""
    if not keys:
        return []
    columns = max(1, LEGEND_WIDTH // max(len(meaning) + 5 for _, meaning in keys))
    cells = [sign + tag("td", text(f"{words}  ", size=9), align="left") for sign, words in keys]
    return [
        table(
            (cells[k : k + columns] for k in range(0, len(cells), columns)),
            cellspacing=3,
            cellpadding=0,
        )
    ]


def _swatch(paint: Paint) -> str:
    return tag("td", "", bgcolor=paint.fill, color=paint.border, border=1, width=22)


def to_dot(diagram: Diagram) -> Graph:
    return _Writer(overview(diagram)).graph()


class _Writer:
    """A group's header is a node, not the cluster's label, so that arrows go round it."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        every_box = boxes(diagram.items, with_parts=True)
        self.ids = {box: f"part{number}" for number, box in enumerate(every_box)}
        self.ids |= {box: f"node{number}" for number, box in enumerate(boxes(diagram.items))}

    def graph(self) -> Graph:
        diagram, ids = self.diagram, self.ids
        graph = canvas(self.banner())
        self.add(graph, diagram.items)
        for (source, target), link in diagram.arrows.items():
            # Graphviz routes an arrow that points up best as one that goes down, drawn backwards.
            ends = [ids[source], ids[target]][:: -1 if link is Link.BACK else 1]
            graph.edge(*ends, id="edge_{}_{}".format(*ends), **_LINKS[link])
        code = {name: quote(box.spans) for box, name in ids.items()}
        code |= {
            name: quote([diagram.home]) for box, name in ids.items() if box.paint is Paint.VALUE
        }
        return Graph(graph.source, code)

    def add(self, graph: Any, items: Sequence[Item]) -> None:
        for item in items:
            box = first_box(item)
            name, label = self.ids[box], f"<{self.label(box, box.parts)}>"
            colours = {"fillcolor": box.paint.fill, "color": box.paint.border}
            if isinstance(item, Box):
                graph.node(name, label, id=name, **colours)
                continue
            with graph.subgraph(name=f"cluster_{name}") as cluster:
                cluster.attr(label="", style="rounded,filled", margin="8", id=f"frame_{name}")
                cluster.attr(**colours)
                cluster.node(name, label, id=name, fillcolor=box.paint.fill, penwidth="0")
                self.add(cluster, item.items)
                for top in self.tops(item):
                    cluster.edge(name, self.ids[top], style="invis")

    def tops(self, group: Group) -> list[Box]:
        """The boxes that only an invisible arrow would keep below the group's header."""
        inside = set(boxes([group]))
        arrows = self.diagram.arrows.items()
        below = {end for (start, end), link in arrows if start in inside and link is not Link.BACK}
        return [box for box in map(first_box, group.items) if box not in below]

    def label(self, box: Box, parts: Sequence[Item], outer_place: str = "") -> str:
        """A part does not repeat the line number of its card."""
        place = where(box.spans, self.diagram.home)
        rows = [text(box.heading, CODE, 10, bold=True)] if box.heading else []
        rows += [text(line, CODE, 10) for line in box.shown_lines]
        equals = text(" = " if ": " in box.heading else " ", CODE, 10)
        first, *rest = [equals.join(rows)] if box.is_one_row else rows or [text("")]
        note = " · ".join(filter(None, [box.note, place * (place != outer_place)]))
        note = text(f"  {note}" if note else "", size=9, ink=FAINT_INK)
        cells = [[tag("td", first, align="left"), tag("td", note, align="right")]]
        cells += [[tag("td", row, align="left", colspan=2)] for row in rest]
        for row in _side_by_side(parts):
            inner = [self.part(part, place or outer_place) for part in row]
            cells.append([tag("td", table([inner], cellpadding=1), colspan=2)])
        return table(cells, cellpadding=0, cellspacing=1 if parts else 0)

    def part(self, item: Item, outer_place: str) -> str:
        box = first_box(item)
        label = self.label(box, item.items if isinstance(item, Group) else (), outer_place)
        look = {"bgcolor": box.paint.fill, "color": box.paint.border, "border": 1, "valign": "top"}
        return tag("td", label, id=self.ids[box], href=" ", **look)  # only a link keeps its id

    def banner(self) -> str:
        diagram = self.diagram
        used = {*(box.paint for box in self.ids), *diagram.arrows.values()}
        keys = legend([(_sign(key), words) for key, words in diagram.legend.items() if key in used])
        rows = [title_text(diagram.title, diagram.home), *keys]
        return table([[tag("td", row)] for row in rows], bgcolor=PAPER, style="rounded")


def _side_by_side(parts: Sequence[Item]) -> list[list[Item]]:
    """A row for each part, but one for both sides of a branch."""
    rows: list[list[Item]] = []
    for part in parts:
        if rows and (first_box(rows[-1][0]).heading, first_box(part).heading) == ("then", "else"):
            rows[-1].append(part)
        else:
            rows.append([part])
    return rows


def _sign(key: Paint | Link) -> str:
    if isinstance(key, Paint):
        return _swatch(key)
    return tag(
        "td", text(_ARROW_SIGNS[key], CODE, 10, _LINKS[key].get("color", ARROW)), align="right"
    )
