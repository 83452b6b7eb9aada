"""What a function reads besides its arguments: globals, closures, and their attributes.

Their values become constants of the code, so each call first checks that they are still the same.
Python's own side effects, such as `print` or appending to a list, happen only during tracing.
"""

from __future__ import annotations

import dis
from collections import Counter
from collections.abc import Sequence
from typing import Any

from arrc.tracing import holds_traced
from arrc.tracing.draws import state_of
from arrc.tracing.graph import Graph
from arrc.tracing.python.heap import Heap, Slot


def captured_by(roots: Sequence[Any], packages: set[str | None]) -> Heap:
    """Of an object or a module, only the attributes that some code mentions are kept."""
    names: set[str] = set()
    while True:
        heap = Heap(roots, lambda _: False, names, packages)
        if heap.mentioned <= names and heap.packages <= packages:
            return Heap(roots, lambda array: not array.dtype.hasobject, names, packages)
        names |= heap.mentioned
        packages |= heap.packages


def check_untouched(g: Graph, heap: Heap) -> None:
    """Refuses a function whose next call would see what this one has changed."""
    if any(state_of(generator) != state for generator, state in g.generators.items()):
        g.fail(
            "a library, or code without source, draws random numbers that each call would repeat",
            "Draw them outside, and pass them as an argument.",
        )
    if heap.overwritten():
        heap.restore()
        g.fail("the function writes to a NumPy array from outside it", "Pass it as an argument.")
    for slot, value in heap.assigned().items():
        if holds_traced(value) or not _only_counts(heap, slot):
            heap.restore()
            g.fail(
                f"the function assigns `{slot.name}`, which is outside it",
                "Return the value, or keep it in an argument: an array, a dict or an object.",
            )
        del heap.slots[slot]
    changed = {id(container) for container, _ in heap.resized()}
    heap.containers = [pair for pair in heap.containers if id(pair[0]) not in changed]
    heap.slots = {slot: old for slot, old in heap.slots.items() if slot.address not in changed}


def _only_counts(heap: Heap, slot: Slot) -> bool:
    """Whether a variable is read only to be updated, as in `calls += 1`."""
    uses = Counter(
        each.opname[:4]
        for code in heap.codes
        for each in dis.get_instructions(code)
        if each.argval == slot.name and each.opname.endswith(("_GLOBAL", "_DEREF"))
    )
    return 0 < uses["STOR"] >= uses["LOAD"]
