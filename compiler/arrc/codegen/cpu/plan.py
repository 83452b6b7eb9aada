"""Chooses how each parallel operation is run, by estimating the cost of each way."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from arrc.codegen.cpu.arithmetic import DIVISIONS, goes_lane_by_lane
from arrc.codegen.cpu.nests import Nest, carries, interchange, pack
from arrc.codegen.cpu.scratch import confined_allocations
from arrc.codegen.cpu.spread import Kind, Layouts, Spread
from arrc.codegen.cpu.target import target
from arrc.codegen.cpu.work import combines_vectors, cost, weight
from arrc.codegen.unit import Unit
from arrc.ir import nodes as ir
from arrc.ir.traverse import blocks_of, walk
from arrc.ir.types import BOOL, Atom, Const, Scalar, Var

# Costs are in additions, as those of the primitives are.
USUAL_ROUNDS = 64
GATHER_COST = 3
LANE_COST = 4  # Of taking one lane's value out of a vector and using it.
ROW_COST = 40  # Of starting and finishing a row of gangs.
MISPREDICTION_COST = 4

# Bodies up to these weights are emitted more than once, or for more than one register at a time.
LIGHT, MEDIUM, HEAVY = 40, 160, 400
LARGEST_VECTORISED = 4000
STREAMED_STRETCH, CACHED_STRETCH = 16, 1024
NEVER_CUT = 1 << 61


class Tier(NamedTuple):
    """A loop over gangs of `lanes` points; only a `masked` one may have fewer."""

    lanes: int
    masked: bool = False


SCALAR = Tier(1)


@dataclass(frozen=True, slots=True)
class Sweep:
    """Along the last axis: each tier takes what it can, and the last the rest."""

    statement: ir.Statement
    cost: float
    tiers: tuple[Tier, ...] = (SCALAR,)
    spread: Spread | None = None
    width: int = 32

    @property
    def granules(self) -> tuple[int, ...]:
        """For each axis, the number of points that chunks should be multiples of."""
        return (*[1] * (len(parallel_of(self.statement).space) - 1), self.tiers[0].lanes)


@dataclass(frozen=True, slots=True)
class Tiling:
    """As a rewritten nest, taking `stretch` points of the last axis at a time."""

    nest: Nest
    sweep: Sweep
    cost: float
    granules: tuple[int, ...]
    stretch: int


@dataclass(frozen=True, slots=True)
class Versions:
    """`many` if the size of the axis that it takes in lanes is at least `enough`, else `few`."""

    size: Atom
    enough: int
    many: Sweep | Tiling
    few: Sweep

    @property
    def cost(self) -> float:
        return self.many.cost


Plan: TypeAlias = Sweep | Tiling | Versions


def parallel_of(statement: ir.Statement) -> ir.Parallel:
    assert isinstance(statement.op, ir.Parallel)
    return statement.op


class Planner:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.layouts = unit, Layouts()
        self._plans: dict[ir.Statement, Plan] = {}
        self._rounds: dict[Atom | None, float] = {}
        self.confined = set(confined_allocations(unit.ownership, unit.function.body))
        self._note(unit.function.body)

    def _note(self, block: ir.Block) -> None:
        for statement in walk(block):
            self.layouts.note(statement)

    def plan(self, statement: ir.Statement) -> Plan:
        if statement not in self._plans:
            self._plans[statement] = self._choose(statement, parallel_of(statement))
        return self._plans[statement]

    def _choose(self, statement: ir.Statement, op: ir.Parallel) -> Plan:
        scalar = Sweep(statement, self._points(op) * self._scalar_point(op))
        if op.sequential or not op.space or weight(op.body) > LARGEST_VECTORISED:
            return scalar
        along = self._sweep(statement)
        options: list[Sweep | Tiling] = [
            scalar,
            *([along] if along else []),
            *self._tilings(statement, op),
        ]
        best = min(options, key=lambda option: option.cost)
        if best is scalar:
            return best
        sweep, axis = (best.sweep, best.nest.axis) if isinstance(best, Tiling) else (best, -1)
        if sweep.statement is not statement:
            self.unit.adopt(rewritten := ir.Block((), (sweep.statement,), ()))
            self.confined.update(confined_allocations(self.unit.ownership, rewritten))
        if not _has(parallel_of(sweep.statement).body, ir.Parallel):
            return best
        # With few points most lanes would idle, while the operations inside may well be long.
        nested = _has(op.body, ir.Parallel)
        few = along if along and not nested and along.cost < scalar.cost else scalar
        enough = int(sweep.tiers[0].lanes * best.cost / few.cost)
        size = op.space[axis]
        if isinstance(size, Const):
            return best if size.value >= enough else few
        return Versions(size, enough, best, few) if enough > 2 else best

    # Along the last axis

    def _sweep(self, statement: ir.Statement) -> Sweep | None:
        spread = self._spread(statement)
        if spread.feasible and (packed := pack(statement, spread)) is not statement:
            self._note(parallel_of(packed).body)
            statement, spread = packed, self._spread(packed)
        if not spread.feasible:
            return None
        op = parallel_of(statement)
        width = _commonest_width(op, spread)
        lanes = target().lanes(width)
        point = self._gang_cost(op.body, spread, lanes)
        point += sum(self._sink_cost(output, len(op.space), lanes) for output in op.outputs)
        size = self.rounds(op.space[-1])
        if size < lanes and not _has(op.body, ir.Loop, ir.Parallel) and weight(op.body) <= LIGHT:
            return None
        row = math.ceil(size / lanes) * lanes * point + (ROW_COST if op.outputs else 0)
        tiers = _tiers(op, spread, lanes)
        if isinstance(op.space[-1], Const):
            tiers = _fitted(tiers, op.space[-1].value, lanes)
        return Sweep(statement, self._points(op) / max(size, 1) * row, tiers, spread, width)

    def _spread(self, statement: ir.Statement, axis: int = -1) -> Spread:
        body = parallel_of(statement).body
        return Spread(self.layouts, body, {body.params[axis]: Kind.NEIGHBOURS})

    # Along another axis, or with several rows at a time

    def _tilings(self, statement: ir.Statement, op: ir.Parallel) -> Iterator[Tiling]:
        axes = range(len(op.space) - carries(op))
        if len(op.space) < 2 or any(isinstance(o, (ir.Scatter, ir.Hist)) for o in op.outputs):
            return
        for axis in axes[-3:]:
            rows = [row for row in axes if row != axis][-1:] if _can_jam(op) else []
            if not rows and axis == len(op.space) - 1:
                continue
            height = _jam_height(op)
            nest = interchange(statement, axis, rows[0] if rows else None, height)
            self._note(parallel_of(nest.statement).body)
            if nest.stretch:
                self._rounds[nest.stretch.count] = self.rounds(op.space[-1])
            if nest.rows:
                self._rounds[nest.rows.groups] = math.ceil(self.rounds(op.space[rows[0]]) / height)
            if sweep := self._sweep(nest.statement):
                repeats = math.prod(self.rounds(op.space[k]) for k in nest.other)
                yield self._tiling(statement, nest, sweep, sweep.cost * repeats)

    def _tiling(self, statement: ir.Statement, nest: Nest, sweep: Sweep, cost: float) -> Tiling:
        op, lanes = parallel_of(statement), sweep.tiers[0].lanes
        granules, stretch = [1] * len(op.space), CACHED_STRETCH
        granules[nest.axis] = lanes
        if nest.rows:
            granules[nest.rows.axis] = 64 * nest.rows.height
        elif nest.stretch and self._streams(statement, nest.axis):
            granules[nest.axis], stretch = 32 * lanes, STREAMED_STRETCH
        if any(isinstance(output, ir.Scan) for output in op.outputs):
            stretch = NEVER_CUT
        if nest.stretch:
            granules[-1] = max(stretch, 256)
        return Tiling(nest, sweep, cost, tuple(granules), stretch)

    def _streams(self, statement: ir.Statement, axis: int) -> bool:
        """Whether some load moves along memory with `axis`, and jumps with the last axis."""
        across, along = self._spread(statement, axis).accesses, self._spread(statement).accesses
        return any(
            k is Kind.NEIGHBOURS and along.get(s) is Kind.SCATTERED for s, k in across.items()
        )

    # Costs

    def rounds(self, count: Atom | None) -> float:
        if isinstance(count, Const):
            return float(min(max(count.value, 0), USUAL_ROUNDS))
        return self._rounds.get(count, USUAL_ROUNDS)

    def _points(self, op: ir.Parallel) -> float:
        return max(1, math.prod(map(self.rounds, op.space)))

    def _scalar_point(self, op: ir.Parallel) -> float:
        return 1 + 2 * len(op.outputs) + sum(map(self._scalar_cost, blocks_of(op)))

    def _scalar_cost(self, block: ir.Block) -> float:
        total = 0.0
        for statement in block.statements:
            match op := statement.op:
                case ir.Parallel():
                    total += self.plan(statement).cost
                case ir.Loop():
                    total += self.rounds(op.count) * (1 + self._scalar_cost(op.body))
                case ir.If():
                    total += sum(map(self._scalar_cost, blocks_of(op))) / 2 + MISPREDICTION_COST
                case _:
                    total += cost(op)
        return total

    def _gang_cost(self, block: ir.Block, spread: Spread, lanes: int) -> float:
        """The cost for each lane."""
        total = 0.0
        for statement in block.statements:
            op, varies = statement.op, spread.varies(*statement.results)
            inside = sum(self._gang_cost(inner, spread, lanes) for inner in blocks_of(op))
            match op:
                case ir.Parallel():
                    scattered = [
                        a for o in op.outputs for a in o.into if spread.kind(a) is Kind.SCATTERED
                    ]
                    total += self._points(op) * (inside + 1 / lanes + LANE_COST * len(scattered))
                case ir.Loop():
                    total += (
                        self.rounds(op.count) * (inside + 1 / lanes) * (1 + spread.diverges(op))
                    )
                case ir.Index() if statement.results[0].is_array:
                    pass
                case ir.Index() | ir.Update() if spread.accesses[statement] is Kind.SCATTERED:
                    total += GATHER_COST if isinstance(op, ir.Index) else LANE_COST
                case ir.Call() if varies:
                    total += cost(op) + LANE_COST
                case ir.Apply() if varies and goes_lane_by_lane(op.prim, op.type):
                    total += cost(op) + 1
                case ir.Apply() if varies and op.prim in DIVISIONS:
                    total += 2 * cost(op) / lanes
                case _:
                    total += inside + cost(op) / lanes
        return total

    def _sink_cost(self, output: ir.Output, rank: int, lanes: int) -> float:
        match output:
            case ir.Map() if self.layouts.fastest(output.into[0]) != rank - 1:
                return LANE_COST
            case ir.Reduce() | ir.Scan() if combines_vectors(output.operator):
                once = isinstance(output, ir.Reduce) and output.commutative
                return (weight(output.operator) + 1) * (1 if once else 4) / lanes
            case ir.Reduce() | ir.Scan() | ir.Hist():
                return self._scalar_cost(output.operator) + LANE_COST
            case ir.Scatter():
                return LANE_COST * output.writes
            case _:
                return 2 / lanes


def _has(block: ir.Block, *kinds: type) -> bool:
    return any(isinstance(statement.op, kinds) for statement in walk(block))


def _commonest_width(op: ir.Parallel, spread: Spread) -> int:
    """The width that a gang is laid out for: that of its data, rather than of its indices."""
    data = [
        v
        for v, kind in spread.kinds.items()
        if kind is Kind.SCATTERED and isinstance(v.type, Scalar)
    ]
    data += [
        v
        for v in op.body.results
        if isinstance(v, Var) and v.type != BOOL and isinstance(v.type, Scalar)
    ]
    widths = Counter(max(var.scalar.bits, 32) for var in data if var.type is not BOOL)
    return 64 if widths[64] > 2 * widths[32] else 32


def _tiers(op: ir.Parallel, spread: Spread, lanes: int) -> tuple[Tier, ...]:
    """Several registers at a time hide latency, but each, and each tier, is code to compile."""
    statements, size = list(walk(op.body)), sum(map(weight, blocks_of(op)))
    if loops := [s for s in statements if isinstance(s.op, (ir.Loop, ir.Parallel))]:
        state = max(sum(spread.varies(r) and not r.is_array for r in s.results) for s in loops)
        registers = (
            1 if size > HEAVY else 4 if state <= target().registers // 8 and size <= MEDIUM else 2
        )
        return (Tier(min(lanes * registers, 64), masked=True),)
    ops = [statement.op for statement in statements]
    if size > LIGHT or any(isinstance(o, ir.Apply) and o.prim.cost >= 20 for o in ops):
        if size > MEDIUM:
            return (Tier(lanes, masked=True),)
        return (Tier(2 * lanes), Tier(lanes, masked=True))
    gathers = any(kind is Kind.SCATTERED for kind in spread.accesses.values())
    if gathers or any(isinstance(output, (ir.Scan, ir.Hist, ir.Scatter)) for output in op.outputs):
        return (Tier(lanes), SCALAR)
    if any(isinstance(output, ir.Reduce) for output in op.outputs):
        return (Tier(4 * lanes), Tier(lanes), SCALAR)
    return (Tier(2 * lanes), SCALAR)


def _fitted(tiers: tuple[Tier, ...], size: int, lanes: int) -> tuple[Tier, ...]:
    """The tiers that a known number of points has use for."""
    *whole, last = tiers
    while last.masked and last.lanes >= 2 * max(size, lanes):
        last = last._replace(lanes=last.lanes // 2)
    return (*(tier for tier in whole if tier.lanes <= size), last)


def _can_jam(op: ir.Parallel) -> bool:
    """Whether the body loops, writes nothing itself, and is small enough to be repeated."""
    kind = ir.Reduce if carries(op) else ir.Map
    return (
        all(isinstance(output, kind) for output in op.outputs)
        and (carries(op) or any(_is_counted(statement.op) for statement in op.body.statements))
        and not any(isinstance(s.op, (ir.Update, ir.Alloc)) or _writes(s.op) for s in walk(op.body))
        and sum(map(weight, blocks_of(op))) <= 2 * LIGHT
    )


def _is_counted(op: ir.Op) -> bool:
    return isinstance(op, ir.Parallel) or (isinstance(op, ir.Loop) and op.count is not None)


def _writes(op: ir.Op) -> bool:
    return isinstance(op, ir.Parallel) and any(output.into for output in op.outputs)


def _jam_height(op: ir.Parallel) -> int:
    """As many rows as leave the totals, two registers wide, and the operands in registers."""
    loops = (s.results for s in walk(op.body) if _is_counted(s.op))
    totals = max(len(op.body.results) if carries(op) else 1, *map(len, loops), 1)
    return max(1, min(8, (target().registers - 4) // (2 * totals)))
