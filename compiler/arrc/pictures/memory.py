"""The `memory` view: a column for each block, a row for each step, and a bar for each array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from arrc.pictures.diagram import Paint, counted, where
from arrc.pictures.dot import CODE, FAINT_INK, canvas, table, tag, text
from arrc.pictures.live_ranges import Buffer, Step, Tenancy, Tenant

MAX_ROWS, MAX_COLUMNS = 40, 10

_BARS = (Paint.OUTPUT, Paint.VALUE, Paint.READ, Paint.CHOICE, Paint.STATE)


def _headline(plan: Tenancy, name: str) -> str:
    return f"{name}: {counted(len(plan.tenants), 'array')} in {counted(len(plan.blocks), 'block')}"


def _kind(block: Buffer) -> str:
    return "per-thread block" if block.per_thread else "block"


def memory_text(plan: Tenancy, name: str) -> str:
    lines = [_headline(plan, name)]
    for number, block in enumerate(plan.blocks, 1):
        lines.append(f"{_kind(block)} {number}: {block.size}")
        for tenant in block.tenants:
            first, last = (_moment(plan.steps, step) for step in (tenant.first, tenant.last))
            lines.append(f"  {tenant.name}: {tenant.type}, from {first} to {last}")
    return "\n".join(lines)


def _moment(steps: Sequence[Step], number: int) -> str:
    step = steps[number]
    return f"step {number + 1} ({', '.join(filter(None, [step.what, where([step.span])]))})"


def memory_dot(plan: Tenancy, name: str) -> str:
    """A large plan has several steps in each row, and only the blocks with the most tenants."""
    stride = -(-len(plan.steps) // MAX_ROWS)
    runs = [plan.steps[start : start + stride] for start in range(0, len(plan.steps), stride)]
    busiest = sorted(enumerate(plan.blocks, 1), key=lambda each: -len(each[1].tenants))
    shown = dict(sorted(busiest[:MAX_COLUMNS], key=lambda each: each[0]))
    title = _headline(plan, name)
    if len(shown) < len(plan.blocks):
        title += f" (overview, of the {len(shown)} most shared)"
    elif stride > 1:
        title += " (overview)"
    paints = {tenant: _BARS[k % len(_BARS)] for k, tenant in enumerate(plan.tenants)}
    rows = [[_label(run, 1 + k * stride)] for k, run in enumerate(runs)]
    for block in shown.values():
        for row, cell in _column(block, len(runs), stride, paints):
            rows[row].append(cell)
    banner = tag("td", text(title, size=12, bold=True), colspan=1 + len(shown))
    heads = [tag("td", ""), *(_head(block, number) for number, block in shown.items())]
    chart = table([[banner], heads, *rows], cellspacing=3, cellpadding=3)
    graph = canvas()
    graph.node("chart", f"<{chart}>", fillcolor=Paint.NOTE.fill, color=Paint.NOTE.border)
    source: str = graph.source
    return source


def _head(block: Buffer, number: int) -> str:
    name, size = text(f"{_kind(block)} {number}", bold=True), text(block.size, CODE, 9, FAINT_INK)
    return tag("td", f"{name}<br/>{size}")


def _label(run: Sequence[Step], number: int) -> str:
    what = "│ " * run[0].depth + run[0].what if len(run) == 1 else counted(len(run), "step")
    place = text(" " + where(step.span for step in run), size=9, ink=FAINT_INK)
    count = text(f"{number:>2} ", CODE, 9, FAINT_INK)
    return tag("td", count + text(what, CODE, 10) + place, align="left")


def _column(
    block: Buffer, rows: int, stride: int, paints: dict[Tenant, Paint]
) -> Iterator[tuple[int, str]]:
    """Cells, each with the row where it starts. A row goes to the latest tenant that it has."""
    present: list[list[Tenant]] = [[] for _ in range(rows)]
    for tenant in block.tenants:
        for row in range(tenant.first // stride, tenant.last // stride + 1):
            present[row].append(tenant)
    for owners, group in groupby(range(rows), key=lambda row: present[row][-1:]):
        start, *rest = group
        if not owners:
            yield start, tag("td", "", rowspan=1 + len(rest))
            continue
        owner, paint = owners[0], paints[owners[0]]
        words = [text(owner.name, CODE, bold=True)]
        if others := present[start][:-1]:
            # One that outlives the owner's birth is its alternative, in another round or branch.
            word = "over" if others[-1].last == owner.first else "or"
            note = f"{word} {others[-1].name}" if stride == 1 else f"and {len(others)} more"
            words.append(text(f" {note}", size=9, ink=FAINT_INK))
        look = {"bgcolor": paint.fill, "color": paint.border, "border": 1, "valign": "top"}
        yield start, tag("td", words, rowspan=1 + len(rest), **look)
