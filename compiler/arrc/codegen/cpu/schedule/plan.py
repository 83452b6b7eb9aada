"""Chooses how each parallel operation is run: in scalars, or in gangs along one of its axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.costs import Costs
from arrc.codegen.cpu.schedule.tiling import Nest, carries, interchange, jam_height, pack
from arrc.codegen.cpu.schedule.uniformity import Kind, Layouts, Uniformity
from arrc.codegen.cpu.schedule.widths import SCALAR, GangSize, data_width, gang_sizes, op_has
from arrc.codegen.cpu.target import target
from arrc.codegen.cpu.threads.scratch import confined_allocations
from arrc.codegen.unit import Unit
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.traverse import walk
from arrc.ir.types import Atom, Const

NEVER_CUT = 1 << 61


@dataclass(frozen=True, slots=True)
class VectorLoop:
    """Along the last axis: each gang_size takes what it can, and the last the rest.

    With a `tile`, the last two axes go through boxes of that size.
    """

    statement: ir.Statement
    cost: float
    gang_sizes: tuple[GangSize, ...] = (SCALAR,)
    uniformity: Uniformity | None = None
    width: int = 32
    tile: tuple[int, ...] = ()

    @property
    def granules(self) -> tuple[int, ...]:
        """For each axis, the number of points that chunks should be multiples of."""
        last = self.tile or (self.gang_sizes[0].lanes,)
        return (1,) * (len(parallel_of(self.statement).space) - len(last)) + last


@dataclass(frozen=True, slots=True)
class Tiling:
    """As a rewritten nest, taking `strip` points of the last axis at a time."""

    nest: Nest
    sweep: VectorLoop
    cost: float
    granules: tuple[int, ...]
    strip: int


@dataclass(frozen=True, slots=True)
class Versions:
    """`many` if `size`, which it takes in lanes, turns out to be `enough`; else `few`."""

    size: Atom
    enough: int
    many: VectorLoop | Tiling
    few: VectorLoop

    @property
    def cost(self) -> float:
        return self.many.cost


Plan: TypeAlias = VectorLoop | Tiling | Versions


def parallel_of(statement: ir.Statement) -> ir.Parallel:
    assert isinstance(statement.op, ir.Parallel)
    return statement.op


class Planner:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.layouts = unit, Layouts()
        self.costs = Costs(lambda statement: self.plan(statement).cost)
        self.confined = set(confined_allocations(unit.ownership, unit.function.body))
        self._plans: dict[ir.Statement, Plan] = {}
        parallel = (s.op for s in walk(unit.function.body) if isinstance(s.op, ir.Parallel))
        self._nested = {inner for op in parallel for inner in walk(op.body)}
        self.layouts.note(unit.function.body)

    def plan(self, statement: ir.Statement) -> Plan:
        if statement not in self._plans:
            self._plans[statement] = self._choose(statement, parallel_of(statement))
        return self._plans[statement]

    def _choose(self, statement: ir.Statement, op: ir.Parallel) -> Plan:
        scalar = VectorLoop(statement, self.costs.as_scalars(op), tile=self._tile(statement))
        if op.sequential or not op.space or weight(op.body) > tuning.LARGEST_VECTORISED:
            return scalar
        along = self._sweep(statement) or scalar
        options: list[VectorLoop | Tiling] = [scalar, along, *self._tilings(statement, op)]
        best = min(options, key=lambda option: option.cost)
        sweep, axis = (best.sweep, best.nest.axis) if isinstance(best, Tiling) else (best, -1)
        if sweep.statement is not statement:
            self.unit.adopt(rewritten := ir.Body((), (sweep.statement,), ()))
            self.confined.update(confined_allocations(self.unit.ownership, rewritten))
        if best is scalar or not _has(parallel_of(sweep.statement).body, ir.Parallel):
            return best
        # With few points most lanes would idle, while the operations inside may well be long.
        is_plain = along.statement is statement and not _has(op.body, ir.Parallel)
        few = along if is_plain and along.cost < scalar.cost else scalar
        size, enough = op.space[axis], int(sweep.gang_sizes[0].lanes * best.cost / few.cost)
        if isinstance(size, Const):
            return best if size.value >= enough else few
        return Versions(size, enough, best, few) if enough > target().lanes(64) else best

    def _uniformity(self, statement: ir.Statement, axis: int = -1) -> Uniformity:
        body = parallel_of(statement).body
        return Uniformity(self.layouts, body, {body.params[axis]: Kind.CONSECUTIVE})

    def _sweep(self, statement: ir.Statement) -> VectorLoop | None:
        uniformity = self._uniformity(statement)
        if uniformity.feasible and (packed := pack(statement, uniformity)) is not statement:
            self.layouts.note(parallel_of(packed).body)
            statement, uniformity = packed, self._uniformity(packed)
        if not uniformity.feasible:
            return None
        op = parallel_of(statement)
        width = data_width(op, uniformity)
        lanes = target().lanes(width)
        is_simple = not _has(op.body, ir.Loop, ir.Parallel) and weight(op.body) <= tuning.LIGHT
        if is_simple and self.costs.rounds(op.space[-1]) < lanes:
            return None
        cost = self.costs.as_gangs(op, uniformity, lanes)
        chosen = gang_sizes(op, uniformity, lanes, len(op.space) > 1 or statement in self._nested)
        return VectorLoop(statement, cost, chosen, uniformity, width, self._tile(statement))

    def _tile(self, statement: ir.Statement) -> tuple[int, ...]:
        op = parallel_of(statement)
        if len(op.space) < 2 or carries(op) or op.sequential or _has(op.body, ir.Loop, ir.Parallel):
            return ()
        maps = [output.into[0] for output in op.outputs if isinstance(output, ir.Map)]
        writes_down = any(self.layouts.fastest(array) == len(op.space) - 2 for array in maps)
        return tuning.TRANSPOSED_BLOCK if writes_down or self._reads_down(statement, -2) else ()

    def _reads_down(self, statement: ir.Statement, axis: int) -> bool:
        """Whether some load moves along memory with `axis`, and jumps with the last axis."""
        across, along = (
            self._uniformity(statement, axis).accesses,
            self._uniformity(statement).accesses,
        )
        kinds = [(kind, along.get(access)) for access, kind in across.items()]
        return (Kind.CONSECUTIVE, Kind.VARYING) in kinds

    def _tilings(self, statement: ir.Statement, op: ir.Parallel) -> Iterator[Tiling]:
        if len(op.space) < 2 or op_has(op, ir.Scatter, ir.Hist):
            return
        axes, height, costs = range(len(op.space) - carries(op)), jam_height(op), self.costs
        for axis in axes[-tuning.AXES_TRIED :]:
            sharing = (k for k in reversed(axes) if k != axis and self._shares(statement, axis, k))
            row_axis = next(sharing, None) if height else None
            if row_axis is None and axis == len(op.space) - 1:
                continue
            nest = interchange(statement, axis, row_axis, height)
            self.layouts.note(parallel_of(nest.statement).body)
            if nest.strip:
                costs.expected[nest.strip.count] = costs.rounds(op.space[-1])
            if nest.rows:
                rows = costs.rounds(op.space[nest.rows.axis])
                costs.expected[nest.rows.groups] = math.ceil(rows / height)
            if sweep := self._sweep(nest.statement):
                yield self._tiling(statement, nest, sweep)

    def _shares(self, statement: ir.Statement, axis: int, row_axis: int) -> bool:
        """Whether some load differs along `axis`, and is the same for all rows."""
        lanes, rows = (self._uniformity(statement, k).accesses for k in (axis, row_axis))
        loads = (access for access in lanes if not access.results[0].is_array)
        return any(lanes[load] and not rows.get(load) for load in loads)

    def _tiling(self, statement: ir.Statement, nest: Nest, sweep: VectorLoop) -> Tiling:
        op, lanes = parallel_of(statement), sweep.gang_sizes[0].lanes
        granules, strip = [1] * len(op.space), tuning.CACHED_STRIP
        granules[nest.axis] = lanes
        if nest.rows:
            granules[nest.rows.axis] = tuning.GROUPS_PER_PANEL * nest.rows.height
        elif nest.strip and self._reads_down(statement, nest.axis):
            granules[nest.axis] = (
                tuning.SHORTEST_CUT if op_has(op, ir.Scan) else tuning.STREAMED_ROW
            )
            strip = tuning.STREAMED_STRIP
        if nest.strip:
            granules[-1] = NEVER_CUT if op_has(op, ir.Scan) else max(strip, tuning.SHORTEST_CUT)
        repeats = self.costs.points(tuple(op.space[k] for k in nest.other))
        return Tiling(nest, sweep, sweep.cost * repeats, tuple(granules), strip)


def _has(body: ir.Body, *kinds: type) -> bool:
    return any(isinstance(statement.op, kinds) for statement in walk(body))
