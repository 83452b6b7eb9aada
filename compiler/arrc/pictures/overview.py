"""Graph coarsening: makes a diagram small enough to lay out quickly and to read.

A group, or a run of neighbouring items, becomes one box that takes over their arrows:

    a → loop(kernel(b → c) → d) → e    becomes    a → loop(kernel → d) → e

This always happens to cards, which keep their parts, and to more if the diagram is still large.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from arrc.pictures.diagram import Box, Diagram, Group, Item, Link, Paint, boxes, counted, first_box

MAX_BOXES = 60
MAX_ARROWS = 120
MAX_CARD_ROWS = 40
MANY_BOXES = 28  # With more, branches are cards too.
MANY_ROWS, FEW_CARD_ROWS = 120, 12  # With so many rows in all, a card has only so few.
MAX_RUN = 16  # Items side by side in one group, once collapsing groups has not sufficed.
MANY_ARROWS = 16  # With more, a scalar's arrow is left out if a longer path implies it.

_OVERVIEW = " (overview)"


def overview(diagram: Diagram) -> Diagram:
    diagram = _with_cards(diagram)
    if not _has_few_boxes(diagram.items):
        collapser, items = _collapse_until(_has_few_boxes, diagram.items)
        title = f"{diagram.title.removesuffix(_OVERVIEW)}{_OVERVIEW}"
        diagram = replace(collapser.diagram(diagram, items), title=title)
    if len(diagram.arrows) > MANY_ARROWS:
        _drop_implied_arrows(diagram)
    order = {box: number for number, box in enumerate(boxes(diagram.items))}
    shortest = sorted(diagram.arrows, key=lambda ends: abs(order[ends[0]] - order[ends[1]]))
    for ends in (left_out := shortest[MAX_ARROWS:]):
        del diagram.arrows[ends]
    if left_out:
        diagram.title += f", without the {len(left_out)} longest arrows"
    return diagram


def _has_few_boxes(items: Sequence[Item]) -> bool:
    return len([*boxes(items)]) <= MAX_BOXES


def _rows(items: Sequence[Item]) -> int:
    return sum(box.height for box in boxes(items, with_parts=True))


def _with_cards(diagram: Diagram) -> Diagram:
    """The diagram with a box for each group that is a card."""
    max_rows = FEW_CARD_ROWS if _rows(diagram.items) > MANY_ROWS else MAX_CARD_ROWS
    collapser = _Collapser()

    def cards(items: Sequence[Item], also: Paint | None) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Box):
                yield item
            elif item.is_card or item.header.paint is also:
                _, parts = _collapse_until(lambda parts: _rows(parts) <= max_rows, item.items)
                yield (card := replace(item.header, parts=parts))
                collapser.replacement.update(dict.fromkeys(boxes([item]), card))
            else:
                yield Group(item.header, [*cards(item.items, also)])

    if len([*boxes(items := [*cards(diagram.items, None)])]) > MANY_BOXES:
        items = [*cards(diagram.items, Paint.BRANCH)]
    title = diagram.title + _OVERVIEW * (_rows(items) < _rows(diagram.items))
    return replace(collapser.diagram(diagram, items), title=title)


def _collapse_until(
    fits: Callable[[Sequence[Item]], bool], items: Sequence[Item]
) -> tuple[_Collapser, list[Item]]:
    """Collapses groups from the innermost out, and then runs of neighbours."""
    attempts = [(depth, None) for depth in range(_depth(items), 0, -1)]
    for depth, run in (*attempts, (1, MAX_RUN), (0, None), (0, MAX_RUN)):
        collapser = _Collapser(run)
        if fits(collapsed := collapser.items(items, depth)):
            break
    return collapser, collapsed


def _depth(items: Sequence[Item]) -> int:
    return max((1 + _depth(item.items) for item in items if isinstance(item, Group)), default=0)


def _drop_implied_arrows(diagram: Diagram) -> None:
    """Transitive reduction, of the scalars' arrows only."""
    targets: dict[Box, set[Box]] = {box: set() for box in boxes(diagram.items)}
    for (source, target), link in diagram.arrows.items():
        if link is not Link.BACK:
            targets[source].add(target)
    below: dict[Box, set[Box]] = {}
    for box in reversed(targets):
        indirect = set().union(*(below.get(target, ()) for target in targets[box]))
        below[box] = indirect | targets[box]
        for target in indirect & targets[box]:
            if diagram.arrows[box, target] is Link.SCALAR:
                del diagram.arrows[box, target]


class _Collapser:
    """`replacement` tells which box now stands for each of those that were collapsed."""

    def __init__(self, run: int | None = None) -> None:
        self.run = run
        self.replacement: dict[Box, Box] = {}

    def diagram(self, old: Diagram, items: list[Item]) -> Diagram:
        new = replace(old, items=items, arrows={})
        for ends, link in old.arrows.items():
            source, target = (self.replacement.get(box, box) for box in ends)
            new.connect(source, target, link)
        return new

    def items(self, items: Sequence[Item], depth: int) -> list[Item]:
        if self.run is None or len(items) <= self.run:
            return [self.item(item, depth) for item in items]
        step = -(-len(items) // self.run)
        runs = (items[start : start + step] for start in range(0, len(items), step))
        return [self.summary(run, Box(_usual_paint(run))) for run in runs]

    def item(self, item: Item, depth: int) -> Item:
        if isinstance(item, Box):
            return item
        if depth > 0:
            return Group(item.header, self.items(item.items, depth - 1))
        self.replacement[item.header] = box = replace(item.header)
        return self.summary(item.items, box)

    def summary(self, items: Sequence[Item], box: Box) -> Box:
        self.replacement.update(dict.fromkeys(boxes(items), box))
        inside = [*boxes(items, with_parts=True)]
        kinds = Counter(each.heading.partition(" ")[0] for each in inside)
        tally = [counted(kinds[kind], kind) for kind in ("kernel", "loop") if kinds[kind]]
        tally.append(counted(sum(max(len(each.lines), 1) for each in inside), "step"))
        box.lines = [each.heading for each in inside if ": " in each.heading][-1:]
        box.note = ", ".join(tally)
        box.spans = box.spans or [span for each in inside for span in each.spans]
        return box


def _usual_paint(items: Sequence[Item]) -> Paint:
    return Counter(first_box(item).paint for item in items).most_common(1)[0][0]
