"""Diagrams as Graphviz source. All text passes through `text`, so that none becomes markup."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

from arrc.pictures.diagram import Box, Diagram, Group, Item, Link, Paint, descendants, where
from arrc.pictures.overview import overview

INK, FAINT_INK = "#0f172a", "#475569"
ARROW, CUT = "#7c8aa0", "#ef4444"  # Visible on white and on black.
PROSE, CODE = "Helvetica", "monospace"
MAX_LINES, MAX_WIDTH = 16, 84

_LINKS = {
    Link.ARRAY: {"penwidth": "1.8"},
    Link.SCALAR: {},
    Link.BACK: {"style": "dashed", "color": Paint.LOOP.border, "constraint": "false"},
    Link.CUT: {"penwidth": "2.6", "color": CUT},
}


def text(words: str, face: str = PROSE, size: int = 11, ink: str = INK, bold: bool = False) -> str:
    """Markup that shows `words` on one line."""
    words = words if len(words) <= MAX_WIDTH else words[: MAX_WIDTH - 1] + "…"
    shown = "".join(c if c.isprintable() else " " for c in words)
    # Graphviz expands backslashes even in markup, and drops runs of spaces.
    escaped = html.escape(shown).replace("\\", "\\\\").replace(" ", "&#160;") or "&#160;"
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
        graph_attr={"bgcolor": "transparent", "nodesep": "0.25", "ranksep": "0.32", "pad": "0.1"}
        | {"fontname": PROSE, "labelloc": "t", "tooltip": " "}
        | ({"label": f"<{label}>"} if label else {}),
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": PROSE}
        | {"margin": "0.1,0.05", "height": "0.3"},
        edge_attr={"color": ARROW, "arrowsize": "0.7"},
    )


def to_dot(diagram: Diagram) -> str:
    diagram = overview(diagram)
    names = {item: f"n{number}" for number, item in enumerate(descendants(diagram.items))}
    graph = canvas(_banner(diagram))
    _add(graph, diagram.items, names)
    for (source, target), link in diagram.arrows.items():
        graph.edge(names[source], names[target], **_LINKS[link])
    source_text: str = graph.source
    return source_text


def _add(graph: Any, items: Sequence[Item], names: dict[Item, str]) -> None:
    for item in items:
        colours = {"fillcolor": item.paint.fill, "color": item.paint.border}
        if isinstance(item, Box):
            graph.node(names[item], f"<{_box_label(item)}>", **colours)
            continue
        with graph.subgraph(name=f"cluster_{names[item]}") as cluster:
            label = f"<{_group_label(item)}>"
            cluster.attr(label=label, labeljust="l", style="rounded,filled", margin="10", **colours)
            _add(cluster, item.items, names)


def _group_label(group: Group) -> str:
    cells = [text(group.heading, bold=True), text(where([group.span]), size=9, ink=FAINT_INK)]
    return table([(tag("td", cell) for cell in cells)], cellpadding=2)


def _box_label(box: Box) -> str:
    lines = box.lines
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2 - 1
        lines = [*lines[:half], f"… {len(lines) - 2 * half:,} more lines …", *lines[-half:]]
    rows = [text(box.heading, CODE, bold=True)] if box.heading else []
    rows += [text(line, CODE, 10) for line in lines]
    if note := " · ".join(filter(None, [box.note, where(box.spans)])):
        rows.append(text(note, size=9, ink=FAINT_INK))
    return table([tag("td", row, align="left")] for row in rows or [text("")])


def _banner(diagram: Diagram) -> str:
    rows = [[tag("td", text(diagram.title, size=12, bold=True))]]
    if diagram.legend:
        keys = (_key(key, meaning) for key, meaning in diagram.legend.items())
        rows.append([tag("td", table([keys], cellspacing=4, cellpadding=3))])
    return table(rows, bgcolor=Paint.NOTE.fill, cellpadding=4, style="rounded")


def _key(key: Paint | Link, meaning: str) -> str:
    if isinstance(key, Link):
        arrow = text("→ ", size=12, ink=_LINKS[key].get("color", ARROW), bold=True)
        return tag("td", arrow + text(meaning, size=10))
    return tag("td", text(meaning, size=10), bgcolor=key.fill, color=key.border, border=1)
