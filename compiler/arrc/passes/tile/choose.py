"""Chooses how each parallel operation runs: in scalars, in gangs along its last axis, or tiled.

Where the best choice depends on a size, it keeps two versions (*multi-versioning*):

    parallel (i < n) ...    ->    if 5 <= n then simd (i < n) ... else parallel (i < n) ...
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import Planner, carries, contains, parallel_of
from arrc.codegen.cpu.schedule.widths import data_width, gang_sizes, op_has
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.builder import Builder
from arrc.ir.prims import LE
from arrc.ir.traverse import map_bodies, renamed
from arrc.ir.types import I64, Const
from arrc.passes.remarks import remark
from arrc.passes.tile.costs import Costs
from arrc.passes.tile.jam import jam_height, jam_inner
from arrc.passes.tile.nests import Nest, as_tile, interchange
from arrc.passes.tile.packing import pack
from arrc.passes.tile.privatise import privatise

NEVER_CUT = 1 << 61


class Option(NamedTuple):
    """`gang` is the operation that runs in `lanes`, if any. It is all there is, unless a `nest`."""

    cost: float
    gang: ir.Parallel | None = None
    lanes: int = 1
    nest: Nest | None = None


class Choice(NamedTuple):
    """`many` is for at least `enough` points along its lanes' axis, and `few` for the rest."""

    many: Option
    few: Option | None = None
    enough: int = 0


class Scheduler:
    def __init__(self, function: ir.Function, tiling: bool) -> None:
        self.planner, self.tiling = Planner(function), tiling
        self.costs = Costs(lambda statement: self._choice(statement).many.cost)
        self._choices: dict[ir.Statement, Choice] = {}

    def body(self, body: ir.Body) -> ir.Body:
        builder = Builder()
        for statement in body.statements:
            if not isinstance(statement.op, ir.Parallel):
                builder.statements.append(map_bodies(statement, self.body))
                continue
            many, few, enough = self._choice(statement)
            if few is None:
                builder.statements.append(self._apply(many, statement))
                continue
            builder.span = statement.span
            size = statement.op.space[many.nest.axis if many.nest else -1]
            then, otherwise = (
                renamed(ir.Body((), (self._apply(option, statement),), statement.results))
                for option in (many, few)
            )
            has_enough = builder.apply(LE, Const(I64, enough), size)
            builder.add(statement.results, ir.If(has_enough, then, otherwise))
        return ir.Body(body.params, tuple(builder.statements), body.results)

    def _apply(self, option: Option, statement: ir.Statement) -> ir.Statement:
        if option.gang is None:
            return map_bodies(statement, self.body)
        remark("loop tiling" if option.nest else "vectorisation", statement.span)
        remark("vectorisation", statement.span)
        op = replace(option.gang, simd=True)
        if self.tiling and contains(op.body, ir.Loop, ir.Parallel):
            uniformity = self.planner.uniformity(ir.Statement((), op))
            op = replace(op, body=jam_inner(op.body, uniformity))
        if option.nest:
            remark("loop tiling", statement.span)
            tile = as_tile(option.nest, op, *self._tile_sizes(statement, option.nest, option.lanes))
            op = replace(parallel_of(statement), tile=tile)
        return ir.Statement(statement.results, op, statement.span)

    def _choice(self, statement: ir.Statement) -> Choice:
        if statement not in self._choices:
            self._choices[statement] = self._choose(statement, parallel_of(statement))
        return self._choices[statement]

    def _choose(self, statement: ir.Statement, op: ir.Parallel) -> Choice:
        scalar = Option(self.costs.as_scalars(op))
        if op.sequential or not op.space or weight(op.body) > tuning.LARGEST_VECTORISED:
            return Choice(scalar)
        along = self._vectorised(statement) or scalar
        best = min(scalar, along, *self._tilings(statement, op), key=lambda option: option.cost)
        if best.gang is None or not contains(best.gang.body, ir.Parallel):
            return Choice(best)
        # With few points most lanes would idle, while the operations inside may well be long.
        is_plain = along.gang is op and not contains(op.body, ir.Parallel)
        few = along if is_plain and along.cost < scalar.cost else scalar
        enough = int(best.lanes * best.cost / few.cost)
        if isinstance(size := best.gang.space[-1], Const):
            return Choice(best if size.value >= enough else few)
        return Choice(best, few, enough) if enough > target().lanes(64) else Choice(best)

    def _vectorised(self, statement: ir.Statement) -> Option | None:
        uniformity = self.planner.uniformity(statement)
        for rewrite in (privatise, pack) if self.tiling else ():
            if uniformity.feasible and (new := rewrite(statement, uniformity)) is not statement:
                self.planner.layouts.note(parallel_of(new).body)
                statement, uniformity = new, self.planner.uniformity(new)
        if not uniformity.feasible:
            return None
        op = parallel_of(statement)
        lanes = target().lanes(data_width(op, uniformity))
        is_simple = not contains(op.body, ir.Loop, ir.Parallel) and weight(op.body) <= tuning.LIGHT
        if is_simple and self.costs.rounds(op.space[-1]) < lanes:
            return None
        widest = gang_sizes(op, uniformity, lanes, many_rows=False)[0]
        return Option(self.costs.as_gangs(op, uniformity, lanes), op, widest.lanes)

    def _tilings(self, statement: ir.Statement, op: ir.Parallel) -> Iterator[Option]:
        if not self.tiling or len(op.space) < 2 or op_has(op, ir.Scatter, ir.Hist):
            return
        axes, height, costs = range(len(op.space) - carries(op)), jam_height(op), self.costs
        for axis in axes[-tuning.AXES_TRIED :]:
            sharing = (k for k in reversed(axes) if k != axis and self._shares(statement, axis, k))
            row_axis = next(sharing, None) if height else None
            if row_axis is None and axis == len(op.space) - 1:
                continue
            nest = interchange(statement, axis, row_axis, height)
            self.planner.layouts.note(parallel_of(nest.statement).body)
            if nest.strip:
                costs.expected[nest.strip.count] = costs.rounds(op.space[-1])
            if nest.rows:
                rows = costs.rounds(op.space[nest.rows.axis])
                costs.expected[nest.rows.groups] = math.ceil(rows / height)
            if option := self._vectorised(nest.statement):
                repeats = costs.points(tuple(op.space[k] for k in nest.other))
                yield option._replace(cost=option.cost * repeats, nest=nest)

    def _shares(self, statement: ir.Statement, axis: int, row_axis: int) -> bool:
        """Whether some load differs along `axis`, and is the same for all rows."""
        lanes, rows = (self.planner.uniformity(statement, k).accesses for k in (axis, row_axis))
        loads = (access for access in lanes if not access.results[0].is_array)
        return any(lanes[load] and not rows.get(load) for load in loads)

    def _tile_sizes(self, statement: ir.Statement, nest: Nest, lanes: int) -> tuple[list[int], int]:
        """The granule of each axis, and the length of a strip."""
        op = parallel_of(statement)
        granules, strip, scans = [1] * len(op.space), tuning.CACHED_STRIP, op_has(op, ir.Scan)
        granules[nest.axis] = lanes
        if nest.rows:
            granules[nest.rows.axis] = tuning.GROUPS_PER_PANEL * nest.rows.height
        elif nest.strip and self.planner.reads_down(statement, nest.axis):
            granules[nest.axis] = tuning.SHORTEST_CUT if scans else tuning.STREAMED_ROW
            strip = tuning.STREAMED_STRIP
        if nest.strip:
            granules[-1] = NEVER_CUT if scans else max(strip, tuning.SHORTEST_CUT)
        return granules, strip
