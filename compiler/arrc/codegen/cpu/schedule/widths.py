"""Chooses how many points a gang has, and how the remainder of a row is run.

Several registers at a time hide latency, but each register and each tier is code to compile.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from arrc.codegen.cpu.schedule.index_splitting import may_have_runs
from arrc.codegen.cpu.schedule.uniformity import Kind, Spread
from arrc.codegen.cpu.schedule.work import weight
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import BOOL, Const, Scalar

# Limits on a body's weight.
TINY, LIGHT, MEDIUM, HEAVY = 12, 40, 160, 600
MAX_LANES = 64  # A mask must fit a word.
TRANSCENDENTAL_COST = 20


class Tier(NamedTuple):
    """A loop over gangs of `lanes` points; only a `masked` one may have fewer."""

    lanes: int
    masked: bool = False


SCALAR = Tier(1)


def data_width(op: ir.Parallel, spread: Spread) -> int:
    """The width in bits that a gang is laid out for: that of its data, not of its indices."""
    data = [var for var, kind in spread.kinds.items() if kind is Kind.SCATTERED]
    types = [atom.type for atom in (*data, *op.body.results)]
    widths = Counter(
        max(t.bits, 32 * t.is_float) for t in types if isinstance(t, Scalar) and t is not BOOL
    )
    if widths[64] > 2 * widths[32]:
        return 64
    return min(max(widths, default=32), 32)


def tiers(op: ir.Parallel, spread: Spread, lanes: int, many_rows: bool) -> tuple[Tier, ...]:
    """`lanes` fill one register. With `many_rows`, their remainders are worth more code."""
    wanted = _wanted(op, spread, lanes)
    if many_rows and wanted[-1] == SCALAR and _masks_cheaply(op, spread, lanes):
        wanted = [wanted[0], Tier(lanes, masked=True)]
    *whole, last = (tier._replace(lanes=min(tier.lanes, MAX_LANES)) for tier in wanted)
    if isinstance(size := op.space[-1], Const):
        whole = [tier for tier in whole if tier.lanes <= size.value]
        while last.lanes >= 2 * max(size.value, lanes):
            last = last._replace(lanes=last.lanes // 2)
    return (*dict.fromkeys(whole), last)


def _wanted(op: ir.Parallel, spread: Spread, lanes: int) -> list[Tier]:
    statements, size = list(walk(op.body)), sum(map(weight, bodies_of(op)))
    if size > HEAVY:
        return [Tier(lanes, masked=True)]
    if loops := [s for s in statements if isinstance(s.op, (ir.Loop, ir.Parallel))]:
        state = max(_carried(statement, spread) for statement in loops)
        fits = 4 * state <= target().registers // 2 and size <= MEDIUM
        return [Tier(lanes * (4 if fits else 2), masked=True)]

    has_runs = may_have_runs(op.body, spread)
    if size > MEDIUM and not has_runs:
        return [Tier(lanes, masked=True)]
    # Scalar code calls the C library, and would round the last points of a row differently.
    if any(
        isinstance(s.op, ir.Apply) and s.op.prim.cost >= TRANSCENDENTAL_COST for s in statements
    ):
        return [Tier(lanes * (2 if size <= MEDIUM else 1)), Tier(lanes, masked=True)]
    narrow = [Tier(lanes // 4)] if lanes > target().lanes(32) else []
    gathers = Kind.SCATTERED in spread.accesses.values()
    if gathers or size > LIGHT or op_has(op, ir.Scan, ir.Hist, ir.Scatter):
        return [Tier(lanes), *narrow, SCALAR]
    if op_has(op, ir.Reduce):
        return [Tier(4 * lanes), *(narrow or [Tier(lanes)]), SCALAR]
    return [Tier(lanes * (2 if size <= TINY or op_has(op, ir.Filter) else 1)), *narrow, SCALAR]


def _masks_cheaply(op: ir.Parallel, spread: Spread, lanes: int) -> bool:
    return (
        target().has_mask_registers
        and lanes <= target().lanes(32)
        and Kind.SCATTERED not in spread.accesses.values()
        and not op_has(op, ir.Hist, ir.Scatter, ir.Filter)
        and not may_have_runs(op.body, spread)
    )


def op_has(op: ir.Parallel, *kinds: type) -> bool:
    return any(isinstance(output, kinds) for output in op.outputs)


def _carried(loop: ir.Statement, spread: Spread) -> int:
    """The number of vectors that a loop carries from round to round."""
    carried = loop.op.state if isinstance(loop.op, ir.Loop) else loop.results
    return sum(
        isinstance(v.type, Scalar) and v.type is not BOOL and spread.varies(v) for v in carried
    )
