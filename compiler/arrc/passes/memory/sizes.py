"""Symbolic sizes of buffers: `[n][4]f32` is 16 times n bytes, which is enough for `[n]f64`."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from arrc.ir import nodes as ir
from arrc.ir.prims import EQ
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64, Atom, Const, Var

# Two sizes are alike if their known factors differ by no more than this.
MAX_RATIO = 64
SMALL_BYTES = 1 << 16


class Size(NamedTuple):
    """A number of bytes: a known factor times unknown ones."""

    known: int
    unknown: Counter[Atom]

    @staticmethod
    def of(element_size: int, shape: Sequence[Atom]) -> Size:
        known = math.prod(max(size.value, 0) for size in shape if isinstance(size, Const))
        return Size(element_size * known, Counter(s for s in shape if isinstance(s, Var)))

    def is_like(self, other: Size) -> bool:
        """Whether sharing a buffer is unlikely to waste most of it."""
        small, large = sorted((self.known, other.known))
        return self.unknown.total() == other.unknown.total() and large <= MAX_RATIO * small

    def holds(self, other: Size) -> bool:
        return self.unknown == other.unknown and self.known >= other.known


def is_affordable(alloc: ir.Alloc, statement: ir.Statement) -> bool:
    """Whether a buffer is small, or bounded by an array that exists wherever `statement` runs.

    Such a buffer can be allocated even if the statement then turns out not to need it.
    """
    shapes = {var.shape for var in (*free_vars(statement), *statement.results)}
    limits = [Size.of(SMALL_BYTES, ()), *(Size.of(MAX_RATIO, shape) for shape in shapes)]
    return all(
        any(size.unknown <= limit.unknown and size.known <= limit.known for limit in limits)
        for size in (Size.of(extent.element.size, extent.shape) for extent in alloc.extents)
    )


class EqualSizes:
    """The sizes that the checks passed so far have shown to be equal."""

    def __init__(self, outer: EqualSizes | None = None) -> None:
        self._links: ChainMap[Atom, Atom] = outer._links.new_child() if outer else ChainMap()

    def size(self, extent: ir.Extent) -> Size:
        return Size.of(extent.element.size, [self._find(size) for size in extent.shape])

    def note(self, op: ir.Op, ops: Mapping[Atom, ir.Op]) -> None:
        pairs: Iterable[Sequence[Atom]] = ()
        if isinstance(op, ir.Reshape) and len(op.shape) == len(op.array.shape):
            pairs = zip(op.shape, op.array.shape)
        elif isinstance(op, ir.Assert):
            test = ops.get(op.condition)
            if isinstance(test, ir.Apply) and test.prim is EQ and test.args[0].type is I64:
                pairs = [test.args]
        for pair in pairs:
            left, right = sorted(map(self._find, pair), key=lambda size: isinstance(size, Const))
            if left != right and isinstance(left, Var):
                self._links[left] = right

    def _find(self, size: Atom) -> Atom:
        while size in self._links:
            size = self._links[size]
        return size
