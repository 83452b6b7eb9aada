"""A profile as a table, in plain text and in HTML."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from arrc.codegen.gpu.tuning import THREADS_PER_PROCESSOR
from arrkernel.api.figures import CallFigures, Figures, KernelFigures, LineFigures
from arrkernel.api.units import size

SOURCE_WIDTH = 48
# Figures beyond these are marked, in the rows that do a twentieth of the call's work or more.
WASTE, FEW_LANES, IMBALANCE = 4, 0.5, 20

_NO_KERNELS = "profile: the call launched no kernel, since it has no parallel work"
_COUNTED = ("launches", "asked", "needed", "ratio", "lanes", "atomics", "longest thread")
_TIMED = ("launches", "time", "share")


class _Cell(NamedTuple):
    text: str = ""
    is_poor: bool = False


class _Row(NamedTuple):
    """A kernel's row or the total has a `title`; a line's has its `place` and its `source`."""

    cells: list[_Cell]
    title: str = ""
    place: str = ""
    source: str = ""


def _cells(figures: Figures, profile: CallFigures, launches: int | None) -> list[_Cell]:
    first = _Cell("" if launches is None else f"{launches:,}")
    if profile.backend != "cuda-emu":
        if launches is None:
            return [first, _Cell(), _Cell()]
        share = figures.seconds / (profile.seconds or 1)
        return [first, _Cell(f"{1e3 * figures.seconds:,.3f} ms"), _Cell(f"{share:.0%}")]
    traffic = [_Cell()] * 3
    if figures.bytes_needed:
        ratio = figures.bytes_asked / figures.bytes_needed
        matters = 20 * figures.bytes_asked >= profile.bytes_asked
        traffic = [_Cell(size(count)) for count in (figures.bytes_asked, figures.bytes_needed)]
        traffic.append(_Cell(f"{ratio:.1f}×", matters and ratio >= WASTE))
    atomics = _Cell(f"{figures.atomics:,}" if figures.atomics else "")
    if not figures.steps:
        return [first, *traffic, _Cell(), atomics, _Cell()]
    matters, share = 20 * figures.warp_steps >= profile.warp_steps, figures.lanes_at_work
    lanes = _Cell(f"{share:.0%}", matters and share < FEW_LANES)
    longest = f"{figures.longest_thread:,} ({figures.imbalance:,.1f}×)"
    is_uneven = matters and figures.imbalance > IMBALANCE
    return [
        first,
        *traffic,
        lanes,
        atomics,
        _Cell() if figures is profile else _Cell(longest, is_uneven),
    ]


def _title(kernel: KernelFigures) -> str:
    return f"{kernel.description} ({kernel.kind})" if kernel.kind else kernel.description


def _place(line: LineFigures) -> str:
    return f"{PurePath(line.source).name}:{line.number}" if line.number else "library"


def _rows(profile: CallFigures) -> Iterator[_Row]:
    for kernel in profile.kernels:
        yield _Row(_cells(kernel, profile, kernel.launches), _title(kernel))
        for line in sorted(kernel.lines, key=lambda line: (line.source, line.number)):
            cells = _cells(line, profile, None)
            shown = cells if len(kernel.lines) > 1 else [_Cell()] * len(cells)
            source = textwrap.shorten(line.text, SOURCE_WIDTH, placeholder=" …")
            yield _Row(shown, place=_place(line), source=source)
    if len(profile.kernels) > 1:
        launches = sum(kernel.launches for kernel in profile.kernels)
        yield _Row(_cells(profile, profile, launches), "total")


def _heading(profile: CallFigures) -> tuple[str, ...]:
    return f"kernels on {profile.backend}", *(_COUNTED if profile.backend == "cuda-emu" else _TIMED)


def _note(profile: CallFigures) -> str:
    if profile.backend != "cuda-emu":
        return "A kernel's time is for all its lines, which were fused."
    from arrc.runtime.emulator import PROCESSORS

    note = (
        "Asked: the 32-byte sectors that warps request. Needed: the distinct bytes that a launch "
        "reads and writes. Lanes: the share of a warp at work. Longest thread: its steps, and as "
        f"times the mean. The emulator pretends to be a card of {PROCESSORS} multiprocessors with "
        f"{THREADS_PER_PROCESSOR:,} threads each, and has no caches."
    )
    return note + " A kernel was too large to count exactly." * (not profile.is_exact)


def as_text(profile: CallFigures) -> str:
    if not profile.kernels:
        return _NO_KERNELS
    name, *headings = _heading(profile)
    table = [[name, *(heading + " " for heading in headings)]]
    for row in _rows(profile):
        cells = (cell.text + " !"[cell.is_poor] for cell in row.cells)
        table.append([row.title or f"  {row.place}  {row.source}", *cells])
    first, *widths = (max(map(len, column)) for column in zip(*table))
    lines = (" ".join([row[0].ljust(first + 1), *map(str.rjust, row[1:], widths)]) for row in table)
    return "\n".join([*map(str.rstrip, lines), textwrap.fill(_note(profile), 100)])


def as_html(profile: CallFigures) -> str:
    if not profile.kernels:
        return f"<p>{_NO_KERNELS}</p>"

    def element(tag: str, content: str, style: str = "") -> str:
        return f'<{tag} style="{style}">{content}</{tag}>'

    def cell(tag: str, content: str, side: str = "right", style: str = "") -> str:
        return element(
            tag, content, f"text-align:{side};white-space:nowrap;padding:.2em .7em;{style}"
        )

    name, *headings = _heading(profile)
    head = cell("th", name, "left") + "".join(cell("th", heading) for heading in headings)
    rows = []
    for row in _rows(profile):
        place = element("span", html.escape(row.place), "opacity:.6;margin:0 1em")
        source = element("code", html.escape(row.source), "background:none")
        cells = [cell("td", html.escape(row.title) or place + source, "left")]
        for text, is_poor in row.cells:
            cells.append(cell("td", text, style="background:#f5a62355" * is_poor))
        rule = "font-weight:600;border-top:1px solid #8885" if row.title else ""
        rows.append(element("tr", "".join(cells), f"background:none;{rule}"))
    style = "border-collapse:collapse;table-layout:auto;margin:0;font-size:12px"
    table = element("table", f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>", style)
    note = element("p", _note(profile), "opacity:.7;font-size:85%;max-width:60em;margin-top:.6em")
    # These classes keep MathJax from reading a program's dollars and backslashes.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{table}{note}</div>'
