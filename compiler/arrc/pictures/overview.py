"""Graph coarsening: shrinks a diagram that is too large to lay out quickly or to read.

A group, or a run of neighbouring items, becomes one box that takes over their arrows:

    a → loop(kernel(b → c) → d) → e    becomes    a → loop(kernel → d) → e
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from arrc.pictures.diagram import Box, Diagram, Group, Item, Paint, boxes, counted, descendants

MAX_BOXES = 60
MAX_ARROWS = 120
MAX_RUN = 16  # Items side by side in one group, once collapsing groups has not sufficed.


def overview(diagram: Diagram) -> Diagram:
    """Collapses groups from the innermost out, and then runs of neighbours, until it fits."""
    if len(boxes(diagram.items)) <= MAX_BOXES and len(diagram.arrows) <= MAX_ARROWS:
        return diagram
    depth = _depth(diagram.items)
    attempts = [(d, None) for d in range(depth - 1, 0, -1)]
    for depth, run in (*attempts, (1, MAX_RUN), (0, None), (0, MAX_RUN)):
        collapser = _Collapser(run)
        items = collapser.items(diagram.items, depth)
        if len(boxes(items)) <= MAX_BOXES:
            break
    small = Diagram(f"{diagram.title} (overview)", items, legend=diagram.legend)
    for (source, target), link in diagram.arrows.items():
        small.connect(collapser.replacement[source], collapser.replacement[target], link)
    order = {box: number for number, box in enumerate(boxes(items))}
    shortest = sorted(small.arrows, key=lambda ends: abs(order[ends[0]] - order[ends[1]]))
    if left_out := shortest[MAX_ARROWS:]:
        small.title = f"{diagram.title} (overview, without the {len(left_out)} longest arrows)"
    for ends in left_out:
        del small.arrows[ends]
    return small


def _depth(items: Sequence[Item]) -> int:
    return max((1 + _depth(item.items) for item in items if isinstance(item, Group)), default=0)


class _Collapser:
    """`replacement` tells which box now stands for each of the original ones."""

    def __init__(self, run: int | None) -> None:
        self.run = run
        self.replacement: dict[Box, Box] = {}

    def items(self, items: Sequence[Item], depth: int) -> list[Item]:
        if self.run is None or len(items) <= self.run:
            return [self.item(item, depth) for item in items]
        step = -(-len(items) // self.run)
        runs = (items[start : start + step] for start in range(0, len(items), step))
        return [self.summary(run, Box(_usual_paint(run))) for run in runs]

    def item(self, item: Item, depth: int) -> Item:
        if isinstance(item, Box):
            return self.replacement.setdefault(item, item)
        if depth == 0:
            return self.summary(item.items, Box(item.paint, item.heading, spans=[item.span]))
        return Group(item.paint, item.heading, item.span, self.items(item.items, depth - 1))

    def summary(self, items: Sequence[Item], box: Box) -> Box:
        inside = boxes(items)
        self.replacement.update(dict.fromkeys(inside, box))
        groups = Counter(i.heading.split()[0] for i in descendants(items) if isinstance(i, Group))
        tally = [counted(groups[kind], kind) for kind in ("kernel", "loop") if groups[kind]]
        tally.append(counted(sum(max(len(each.lines), 1) for each in inside), "step"))
        box.lines = [each.heading for each in inside if each.heading][-2:]
        box.note = ", ".join(tally)
        box.spans = box.spans or [span for each in inside for span in each.spans]
        return box


def _usual_paint(items: Sequence[Item]) -> Paint:
    return Counter(item.paint for item in items).most_common(1)[0][0]
