"""The `memory` view: a column for each buffer, a row for each step, a bar for each live range."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

from arrc.diagnostics import Span
from arrc.pictures.diagram import Paint, counted
from arrc.pictures.dot import (
    CODE,
    FAINT_INK,
    PAPER,
    Graph,
    canvas,
    legend,
    table,
    tag,
    text,
    title_text,
)
from arrc.pictures.lines import quote, where
from arrc.pictures.live_ranges import Buffer, LiveRange, MemoryPlan, Step

MAX_ROWS, MAX_COLUMNS = 40, 10

_BARS = (Paint.OUTPUT, Paint.VALUE, Paint.READ, Paint.CHOICE, Paint.STATE)
_RELATIONS = {
    "over": "b is written as a is read for the last time",
    "or": "one of them, by iteration or side of a branch",
}


def _headline(plan: MemoryPlan, name: str) -> str:
    return f"{name}: {counted(len(plan.arrays), 'array')} in {counted(len(plan.buffers), 'buffer')}"


def _kind(buffer: Buffer) -> str:
    return "per-thread buffer" if buffer.per_thread else "buffer"


def memory_text(plan: MemoryPlan, name: str) -> str:
    lines = [_headline(plan, name)]
    for number, buffer in enumerate(plan.buffers, 1):
        lines.append(f"{_kind(buffer)} {number}: {buffer.size}")
        for live in buffer.arrays:
            first, last = (_moment(plan, step) for step in (live.first, live.last))
            lines.append(f"  {live.name}: {live.type}, from {first} to {last}")
    return "\n".join(lines)


def _moment(plan: MemoryPlan, number: int) -> str:
    step = plan.steps[number]
    words = filter(None, [step.what, where(step.spans, plan.home)])
    return f"step {number + 1} ({', '.join(words)})"


def memory_dot(plan: MemoryPlan, name: str) -> Graph:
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
    numbers = {live: number for number, live in enumerate(plan.arrays)}
    rows = [[_label(plan, run, 1 + k * stride)] for k, run in enumerate(runs)]
    for buffer in shown.values():
        for row, cell in _column(buffer, len(runs), stride, numbers):
            rows[row].append(cell)
    heads = [tag("td", ""), *(_head(buffer, number) for number, buffer in shown.items())]
    chart = table([heads, *rows], cellspacing=3, cellpadding=3)
    parts = [title_text(title, plan.home), *legend([*_keys(shown.values(), stride)]), chart]
    graph = canvas()
    label = table([tag("td", part)] for part in parts)
    graph.node("chart", f"<{label}>", fillcolor=PAPER, color=Paint.NOTE.border)
    code = {f"array{number}": quote([live.span]) for live, number in numbers.items()}
    code |= {f"step{1 + k * stride}": quote(_spans(run)) for k, run in enumerate(runs)}
    return Graph(graph.source, code)


def _keys(buffers: Collection[Buffer], stride: int) -> Iterator[tuple[str, str]]:
    if buffers:
        bar = text("▮", CODE, ink=_BARS[0].border)
        yield tag("td", bar, align="right"), "an array's live range; colours only tell arrays apart"
    pairs = [pair for buffer in buffers for pair in pairwise(buffer.arrays)]
    for word in sorted({_relation(a, b) for a, b in pairs if a.last >= b.first and stride == 1}):
        yield tag("td", text(f"b {word} a:", CODE, 9, bold=True), align="right"), _RELATIONS[word]


def _relation(earlier: LiveRange, later: LiveRange) -> str:
    """Of two arrays whose ranges overlap in one buffer."""
    return "over" if earlier.last == later.first else "or"


def _spans(run: Sequence[Step]) -> list[Span | None]:
    return [span for step in run for span in step.spans]


def _head(buffer: Buffer, number: int) -> str:
    name, size = text(f"{_kind(buffer)} {number}", bold=True), text(buffer.size, CODE, 9, FAINT_INK)
    return tag("td", f"{name}<br/>{size}")


def _label(plan: MemoryPlan, run: Sequence[Step], number: int) -> str:
    what = "│ " * run[0].depth + run[0].what if len(run) == 1 else counted(len(run), "step")
    place = text(" " + where(_spans(run), plan.home), size=9, ink=FAINT_INK)
    count = text(f"{number:>2} ", CODE, 9, FAINT_INK)
    return tag(
        "td", count + text(what, CODE, 10) + place, align="left", id=f"step{number}", href=" "
    )


def _column(
    buffer: Buffer, rows: int, stride: int, numbers: dict[LiveRange, int]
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
        latest, number = shown[0], numbers[shown[0]]
        paint = _BARS[number % len(_BARS)]
        words = [text(latest.name, CODE, bold=True)]
        if others := present[start][:-1]:
            word = _relation(others[-1], latest)
            note = f"{word} {others[-1].name}" if stride == 1 else f"and {len(others)} more"
            words.append(text(f" {note}", size=9, ink=FAINT_INK))
        look = {"bgcolor": paint.fill, "color": paint.border, "border": 1, "valign": "top"}
        yield start, tag("td", words, rowspan=1 + len(rest), id=f"array{number}", href=" ", **look)
