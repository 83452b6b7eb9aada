"""Chooses how many points a gang has, and how the remainder of a row is run.

Several registers at a time hide latency, but each register and each size is code to compile.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.index_splitting import tests_its_index
from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import BOOL, Const, Scalar

MAX_LANES = 64  # A mask must fit a word.


class GangSize(NamedTuple):
    """A loop over gangs of `lanes` points; only a `masked` one may have fewer."""

    lanes: int
    masked: bool = False


SCALAR = GangSize(1)


def data_width(op: ir.Parallel, uniformity: Uniformity) -> int:
    """The width in bits that a gang is laid out for: that of its data, not of its indices."""
    data = [var for var, kind in uniformity.kinds.items() if kind is Kind.VARYING]
    types = [atom.type for atom in (*data, *op.body.results)]
    widths = Counter(
        max(t.bits, 32 * t.is_float) for t in types if isinstance(t, Scalar) and t is not BOOL
    )
    if widths[64] > 2 * widths[32]:
        return 64
    return min(max(widths, default=32), 32)


def gang_sizes(
    op: ir.Parallel, uniformity: Uniformity, lanes: int, many_rows: bool, batched: bool = False
) -> tuple[GangSize, ...]:
    """`lanes` fill one register. With `many_rows`, their remainders are worth more code.

    The matrices of a `batched` product are often narrower than the widest gang.
    """
    wanted = _wanted(op, uniformity, lanes)
    if batched and wanted[-1].lanes > lanes:
        wanted = [GangSize(wanted[0].lanes), GangSize(lanes, masked=True)]
    if many_rows and wanted[-1] == SCALAR and _masks_cheaply(op, uniformity, lanes):
        wanted = [wanted[0], GangSize(lanes, masked=True)]
    *whole, last = (gang._replace(lanes=min(gang.lanes, MAX_LANES)) for gang in wanted)
    if isinstance(size := op.space[-1], Const):
        whole = [gang for gang in whole if gang.lanes <= size.value]
        while last.lanes >= 2 * max(size.value, lanes):
            last = last._replace(lanes=last.lanes // 2)
    return (*dict.fromkeys(whole), last)


def _wanted(op: ir.Parallel, uniformity: Uniformity, lanes: int) -> list[GangSize]:
    statements, size = list(walk(op.body)), sum(map(weight, bodies_of(op)))
    if size > tuning.HEAVY:
        return [GangSize(lanes, masked=True)]
    if loops := [s for s in statements if isinstance(s.op, (ir.Loop, ir.Parallel))]:
        state = max(_carried(statement, uniformity) for statement in loops)
        fits = 4 * state <= target().registers // 2 and size <= tuning.MEDIUM
        # Without totals there is little latency to hide, and private arrays should fit the cache.
        is_wide = fits and (state > 0 or not uniformity.private)
        last = GangSize(lanes * (4 if is_wide else 2), masked=True)
        if size <= tuning.LIGHT and _loads_under_mask(loops, uniformity):
            return [GangSize(last.lanes), last]
        return [last]

    splits = tests_its_index(op.body, uniformity)
    if size > tuning.MEDIUM and not splits:
        return [GangSize(lanes, masked=True)]
    # Scalar code calls the C library, and would round the last points of a row differently.
    if any(
        isinstance(s.op, ir.Apply) and s.op.prim.cost >= tuning.TRANSCENDENTAL_COST
        for s in statements
    ):
        return [GangSize(lanes * (2 if size <= tuning.MEDIUM else 1)), GangSize(lanes, masked=True)]
    narrow = [GangSize(lanes // 4)] if lanes > target().lanes(32) else []
    gathers = Kind.VARYING in uniformity.accesses.values()
    if gathers or size > tuning.LIGHT or op_has(op, ir.Scan, ir.Hist, ir.Scatter):
        return [GangSize(lanes), *narrow, SCALAR]
    if op_has(op, ir.Reduce):
        return [GangSize(4 * lanes), *(narrow or [GangSize(lanes)]), SCALAR]
    return [
        GangSize(lanes * (2 if size <= tuning.TINY or splits or op_has(op, ir.Filter) else 1)),
        *narrow,
        SCALAR,
    ]


def _loads_under_mask(loops: list[ir.Statement], uniformity: Uniformity) -> bool:
    """Whether a reduction's loop would need masked loads, which compete with its arithmetic."""
    sums = (s.op for s in loops if isinstance(s.op, ir.Parallel) and op_has(s.op, ir.Reduce))
    loads = (s for op in sums for s in op.body.statements if isinstance(s.op, ir.Index))
    return not target().has_mask_registers and any(
        uniformity.accesses[load] is Kind.CONSECUTIVE
        and uniformity.private.isdisjoint(free_vars(load))
        for load in loads
    )


def _masks_cheaply(op: ir.Parallel, uniformity: Uniformity, lanes: int) -> bool:
    return (
        target().has_mask_registers
        and lanes <= target().lanes(32)
        and Kind.VARYING not in uniformity.accesses.values()
        and not op_has(op, ir.Hist, ir.Scatter, ir.Filter)
        and not tests_its_index(op.body, uniformity)
    )


def op_has(op: ir.Parallel, *kinds: type) -> bool:
    return any(isinstance(output, kinds) for output in op.outputs)


def _carried(loop: ir.Statement, uniformity: Uniformity) -> int:
    """The number of vectors that a loop carries from round to round."""
    carried = loop.op.state if isinstance(loop.op, ir.Loop) else loop.results
    return sum(
        isinstance(v.type, Scalar) and v.type is not BOOL and uniformity.varies(v) for v in carried
    )
