"""What a picture consists of: boxes, groups of them, and arrows."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from arrc.diagnostics import Span


class Paint(enum.Enum):
    """A fill and a border. Text is always dark on an opaque fill, so any theme can show it."""

    VALUE = "#dbeafe", "#3b82f6"
    FORMULA = "#ffffff", "#94a3b8"
    ARRAY = "#e0f2fe", "#0891b2"
    OUTPUT = "#bbf7d0", "#16a34a"
    KERNEL = "#f0fdf4", "#16a34a"
    LOOP = "#fff7ed", "#ea580c"
    STATE = "#fed7aa", "#ea580c"
    BRANCH = "#faf5ff", "#9333ea"
    CHOICE = "#e9d5ff", "#9333ea"
    NOTE = "#f1f5f9", "#94a3b8"
    DEVICE = "#a7f3d0", "#059669"
    READ = "#fde68a", "#d97706"
    HOST = "#e0e7ff", "#6366f1"

    def __init__(self, fill: str, border: str) -> None:
        self.fill, self.border = fill, border


class Link(enum.Enum):
    ARRAY = enum.auto()
    SCALAR = enum.auto()
    BACK = enum.auto()
    CUT = enum.auto()


@dataclass(eq=False, slots=True)
class Box:
    """A bold `heading` over `lines` of code, over a small `note` with the lines of `spans`."""

    paint: Paint
    heading: str = ""
    lines: list[str] = field(default_factory=list)
    spans: list[Span | None] = field(default_factory=list)
    note: str = ""


@dataclass(eq=False, slots=True)
class Group:
    paint: Paint
    heading: str
    span: Span | None = None
    items: list[Item] = field(default_factory=list)


Item: TypeAlias = Box | Group


@dataclass(slots=True)
class Diagram:
    """`legend` explains paints and links."""

    title: str
    items: list[Item] = field(default_factory=list)
    arrows: dict[tuple[Box, Box], Link] = field(default_factory=dict)
    legend: dict[Paint | Link, str] = field(default_factory=dict)

    def connect(self, source: Box, target: Box, link: Link) -> None:
        """Two boxes have at most one arrow, and a scalar's gives way to any other."""
        if source is not target and self.arrows.get((source, target), Link.SCALAR) is Link.SCALAR:
            self.arrows[source, target] = link


def descendants(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item, Group):
            yield from descendants(item.items)


def boxes(items: Iterable[Item]) -> list[Box]:
    return [item for item in descendants(items) if isinstance(item, Box)]


def where(spans: Iterable[Span | None]) -> str:
    """`line 3` or `lines 3–5`: the user's lines, in the source of the first span."""
    known = [span for span in spans if span and not span.source.library]
    known = [span for span in known if span.source == known[0].source]
    if not known:
        return ""
    first, last = (pick(known, key=lambda span: span.start).line for pick in (min, max))
    return f"line {first}" if first == last else f"lines {first}–{last}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
