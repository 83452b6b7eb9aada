"""The `memory` view: a column for each buffer, a row for each step, a bar for each live range."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from arrc.pictures.diagram import Paint, counted, where
from arrc.pictures.dot import CODE, FAINT_INK, canvas, table, tag, text
from arrc.pictures.live_ranges import Buffer, LiveRange, MemoryPlan, Step

MAX_ROWS, MAX_COLUMNS = 40, 10

_BARS = (Paint.OUTPUT, Paint.VALUE, Paint.READ, Paint.CHOICE, Paint.STATE)


def _headline(plan: MemoryPlan, name: str) -> str:
    return f"{name}: {counted(len(plan.arrays), 'array')} in {counted(len(plan.buffers), 'block')}"


def _kind(buffer: Buffer) -> str:
    return "per-thread block" if buffer.per_thread else "block"


def memory_text(plan: MemoryPlan, name: str) -> str:
    lines = [_headline(plan, name)]
    for number, buffer in enumerate(plan.buffers, 1):
        lines.append(f"{_kind(buffer)} {number}: {buffer.size}")
        for live in buffer.arrays:
            first, last = (_moment(plan.steps, step) for step in (live.first, live.last))
            lines.append(f"  {live.name}: {live.type}, from {first} to {last}")
    return "\n".join(lines)


def _moment(steps: Sequence[Step], number: int) -> str:
    step = steps[number]
    return f"step {number + 1} ({', '.join(filter(None, [step.what, where([step.span])]))})"


def memory_dot(plan: MemoryPlan, name: str) -> str:
    """A large plan has several steps in each row, and only the buffers with the most arrays."""
    stride = -(-len(plan.steps) // MAX_ROWS)
    runs = [plan.steps[start : start + stride] for start in range(0, len(plan.steps), stride)]
    busiest = sorted(enumerate(plan.buffers, 1), key=lambda each: -len(each[1].arrays))
    shown = dict(sorted(busiest[:MAX_COLUMNS], key=lambda each: each[0]))
    title = _headline(plan, name)
    if len(shown) < len(plan.buffers):
        title += f" (overview, of the {len(shown)} most shared)"
    elif stride > 1:
        title += " (overview)"
    paints = {live: _BARS[k % len(_BARS)] for k, live in enumerate(plan.arrays)}
    rows = [[_label(run, 1 + k * stride)] for k, run in enumerate(runs)]
    for buffer in shown.values():
        for row, cell in _column(buffer, len(runs), stride, paints):
            rows[row].append(cell)
    banner = tag("td", text(title, size=12, bold=True), colspan=1 + len(shown))
    heads = [tag("td", ""), *(_head(buffer, number) for number, buffer in shown.items())]
    chart = table([[banner], heads, *rows], cellspacing=3, cellpadding=3)
    graph = canvas()
    graph.node("chart", f"<{chart}>", fillcolor=Paint.NOTE.fill, color=Paint.NOTE.border)
    source: str = graph.source
    return source


def _head(buffer: Buffer, number: int) -> str:
    name, size = text(f"{_kind(buffer)} {number}", bold=True), text(buffer.size, CODE, 9, FAINT_INK)
    return tag("td", f"{name}<br/>{size}")


def _label(run: Sequence[Step], number: int) -> str:
    what = "│ " * run[0].depth + run[0].what if len(run) == 1 else counted(len(run), "step")
    place = text(" " + where(step.span for step in run), size=9, ink=FAINT_INK)
    count = text(f"{number:>2} ", CODE, 9, FAINT_INK)
    return tag("td", count + text(what, CODE, 10) + place, align="left")


def _column(
    buffer: Buffer, rows: int, stride: int, paints: dict[LiveRange, Paint]
) -> Iterator[tuple[int, str]]:
    """Cells, each with the row where it starts. A row goes to the latest array that it has."""
    present: list[list[LiveRange]] = [[] for _ in range(rows)]
    for live in buffer.arrays:
        for row in range(live.first // stride, live.last // stride + 1):
            present[row].append(live)
    for shown, group in groupby(range(rows), key=lambda row: present[row][-1:]):
        start, *rest = group
        if not shown:
            yield start, tag("td", "", rowspan=1 + len(rest))
            continue
        latest, paint = shown[0], paints[shown[0]]
        words = [text(latest.name, CODE, bold=True)]
        if others := present[start][:-1]:
            # One that overlaps the latest is its alternative, in another round or branch.
            word = "over" if others[-1].last == latest.first else "or"
            note = f"{word} {others[-1].name}" if stride == 1 else f"and {len(others)} more"
            words.append(text(f" {note}", size=9, ink=FAINT_INK))
        look = {"bgcolor": paint.fill, "color": paint.border, "border": 1, "valign": "top"}
        yield start, tag("td", words, rowspan=1 + len(rest), **look)
