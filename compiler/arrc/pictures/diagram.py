"""What a picture consists of: boxes, groups of them, and arrows."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from arrc.diagnostics import Span

MAX_LINES, MAX_ROW = 16, 56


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
    """A bold `heading` over `lines` of code, with a small `note` and the lines of `spans`.

    A box with `parts` is a card: it lists them from top to bottom, without arrows.
    """

    paint: Paint
    heading: str = ""
    lines: list[str] = field(default_factory=list)
    spans: list[Span | None] = field(default_factory=list)
    note: str = ""
    parts: list[Item] = field(default_factory=list)

    @property
    def is_one_row(self) -> bool:
        """Whether the heading and its one line are short enough to stand side by side."""
        return len(self.lines) == 1 and len(self.heading + self.lines[0]) <= MAX_ROW

    @property
    def height(self) -> int:
        return 1 if self.is_one_row else bool(self.heading) + len(self.shown_lines)

    @property
    def shown_lines(self) -> list[str]:
        lines, half = self.lines, MAX_LINES // 2 - 1
        if len(lines) <= MAX_LINES:
            return lines
        return [*lines[:half], f"… {len(lines) - 2 * half:,} more lines …", *lines[-half:]]


@dataclass(eq=False, slots=True)
class Group:
    """A frame around a `header` and some items, or a card if `is_card`."""

    header: Box
    items: list[Item] = field(default_factory=list)
    is_card: bool = False


Item: TypeAlias = Box | Group


@dataclass(slots=True)
class Diagram:
    """`legend` explains every paint and link that may occur. `home` is the function's span."""

    title: str
    home: Span | None
    legend: Mapping[Paint | Link, str]
    items: list[Item] = field(default_factory=list)
    arrows: dict[tuple[Box, Box], Link] = field(default_factory=dict)

    def connect(self, source: Box, target: Box, link: Link) -> None:
        """Two boxes have at most one arrow, and a scalar's gives way to any other."""
        if source is not target and self.arrows.get((source, target), Link.SCALAR) is Link.SCALAR:
            self.arrows[source, target] = link


def boxes(items: Iterable[Item], with_parts: bool = False) -> Iterator[Box]:
    """All boxes and headers, in order."""
    for item in items:
        yield first_box(item)
        if isinstance(item, Group):
            yield from boxes(item.items, with_parts)
        elif with_parts:
            yield from boxes(item.parts, with_parts)


def first_box(item: Item) -> Box:
    return item.header if isinstance(item, Group) else item


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
