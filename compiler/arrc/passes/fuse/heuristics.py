"""Fusion's heuristics: what decides whether merging two operations pays."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Atom, Var

# Independent operations are joined up to this many outputs, for the sake of registers.
MAX_OUTPUTS = 16

# Outputs that one kernel handles well together. A `Map` goes with any.
_FAMILIES = ({ir.Reduce, ir.Scatter, ir.Hist}, {ir.Scan}, {ir.Filter})


@dataclass(frozen=True, slots=True)
class Profile:
    """`depth` counts the loops and parallel operations around the innermost statement.

    `row` is the space of the inner operation, if there is just one. An operation that
    `combines_rows` merges only with maps that feed it, and a scan of rows with nothing.
    """

    space: tuple[Atom, ...]
    sequential: bool
    combines_rows: bool
    kinds: frozenset[type]
    outputs: int
    arrays: frozenset[Var]
    depth: int
    row: tuple[Atom, ...] | None

    @staticmethod
    def of(op: ir.Parallel) -> Profile:
        combining = (o for o in op.outputs if isinstance(o, (ir.Reduce, ir.Scan, ir.Hist)))
        inner = _inner(op)
        return Profile(
            op.space,
            op.sequential,
            combines_rows=any(value.is_array for output in combining for value in output.neutral),
            kinds=frozenset(map(type, op.outputs)) - {ir.Map},
            outputs=len(op.outputs),
            arrays=frozenset(var for var in free_vars(op.body) if var.is_array),
            depth=_depth(op),
            row=inner.space if inner else None,
        )

    def joined(self, later: Profile, in_step: bool) -> Profile | None:
        """The two as one, unless that would be slower.

        A deep nest, such as a matrix product, is tiled only while it has one inner operation. So
        it takes another nest only if their inner operations are `in_step`, and will merge too.
        """
        kinds, depths = self.kinds | later.kinds, sorted((self.depth, later.depth))
        if len(self.space) != 1 or self.sequential != later.sequential:
            return None
        if self.combines_rows or (later.combines_rows and (self.kinds or ir.Scan in kinds)):
            return None
        if not any(kinds <= family for family in _FAMILIES):
            return None
        if depths[0] == 1:
            row = self.row or later.row
        else:
            row = self.row if in_step and self.row == later.row else None
            if row is None and (self.is_tiled or later.is_tiled):
                return None
        outputs = self.outputs + later.outputs
        arrays = self.arrays | later.arrays if outputs <= MAX_OUTPUTS else frozenset()
        return replace(later, kinds=kinds, outputs=outputs, arrays=arrays, depth=depths[1], row=row)

    @property
    def is_tiled(self) -> bool:
        return self.depth > 2 and self.row is not None

    def gains_beside(self, other: Profile) -> bool:
        """Whether two independent operations share a pass over an input, or at least a launch."""
        if self.combines_rows or other.combines_rows or (self.depth == 1) != (other.depth == 1):
            return False
        if self.outputs + other.outputs > MAX_OUTPUTS:
            return False
        plain = self.depth == 1 and self.kinds | other.kinds <= {ir.Reduce}
        return plain or not self.arrays.isdisjoint(other.arrays)


def _inner(op: ir.Parallel) -> ir.Parallel | None:
    found = [s.op for s in op.body.statements if isinstance(s.op, ir.Parallel)]
    return found[0] if len(found) == 1 else None


def _depth(op: ir.Op) -> int:
    inner = (_depth(s.op) for body in bodies_of(op) for s in body.statements)
    return isinstance(op, (ir.Parallel, ir.Loop)) + max(inner, default=0)


def read_out_of_step(op: ir.Parallel, arrays: Collection[Var]) -> set[Var]:
    """Those of the arrays that `op` reads elsewhere than at the index of its inner operation."""
    inner = _inner(op)
    reads = (s.op for s in walk(op.body) if isinstance(s.op, ir.Index) and s.op.array in arrays)
    return {read.array for read in reads if not inner or read.subscripts[1:2] != inner.body.params}
