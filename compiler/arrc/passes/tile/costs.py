"""Estimates what a point costs as scalar code, and as a lane of a gang. The unit is an addition."""

from __future__ import annotations

import math
from collections.abc import Callable

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity
from arrc.codegen.cpu.schedule.work import combines_vectors
from arrc.codegen.cpu.simd.arithmetic import DIVISIONS, goes_lane_by_lane
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import cost, weight
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Atom, Const


class Costs:
    """`planned` gives the cost of a parallel operation that scalar code runs in the best way."""

    def __init__(self, planned: Callable[[ir.Statement], float]) -> None:
        self._planned = planned
        self.expected: dict[Atom | None, float] = {}  # The rounds of loops that a rewrite made.

    def rounds(self, count: Atom | None) -> float:
        if isinstance(count, Const):
            return float(min(max(count.value, 1), tuning.USUAL_ROUNDS))
        return self.expected.get(count, tuning.USUAL_ROUNDS)

    def points(self, space: tuple[Atom, ...]) -> float:
        return math.prod(map(self.rounds, space))

    def as_scalars(self, op: ir.Parallel) -> float:
        point = 1 + 2 * len(op.outputs) + sum(map(self._scalar, bodies_of(op)))
        return self.points(op.space) * point

    def as_gangs(self, op: ir.Parallel, uniformity: Uniformity, lanes: int) -> float:
        point = self._lane(op.body, uniformity, lanes)
        point += sum(self._output(op, output, uniformity, lanes) for output in op.outputs)
        padded = math.ceil(self.rounds(op.space[-1]) / lanes) * lanes
        return self.points(op.space[:-1]) * (
            padded * point + (tuning.ROW_COST if op.outputs else 0)
        )

    def _scalar(self, body: ir.Body) -> float:
        total = 0.0
        for statement in body.statements:
            match op := statement.op:
                case ir.Parallel():
                    total += self._planned(statement)
                case ir.Loop():
                    total += self.rounds(op.count) * (1 + self._scalar(op.body))
                case ir.If():
                    total += sum(map(self._scalar, bodies_of(op))) / 2 + tuning.MISPREDICTION_COST
                case _:
                    total += cost(op)
        return total

    def _lane(self, body: ir.Body, uniformity: Uniformity, lanes: int) -> float:
        total = 0.0
        for statement in body.statements:
            op, varies = statement.op, uniformity.varies(*statement.results)
            whole = cost(op) / lanes + sum(self._lane(b, uniformity, lanes) for b in bodies_of(op))
            match op:
                case ir.Parallel():
                    total += self.points(op.space) * whole
                    for output in op.outputs:
                        stored = op.space[: -1 if isinstance(output, ir.Reduce) else None]
                        scatters = [uniformity.kind(a) for a in output.into].count(Kind.VARYING)
                        total += self.points(stored) * tuning.LANE_COST * scatters
                case ir.Loop():
                    total += self.rounds(op.count) * whole * (2 if uniformity.diverges(op) else 1)
                case ir.Index() if statement.results[0].is_array:
                    pass
                case ir.Index() | ir.Update() if uniformity.accesses[statement] is Kind.VARYING:
                    total += tuning.GATHER_COST if isinstance(op, ir.Index) else tuning.LANE_COST
                case ir.Call() if varies:
                    total += cost(op) + tuning.LANE_COST
                case ir.Apply() if varies and goes_lane_by_lane(op.prim, op.type):
                    total += cost(op) + 1
                case ir.Apply() if varies and op.prim in DIVISIONS:
                    total += 2 * whole
                case _:
                    total += whole
        return total

    def _output(
        self, op: ir.Parallel, output: ir.Output, uniformity: Uniformity, lanes: int
    ) -> float:
        match output:
            case ir.Map() | ir.Scan() if (
                uniformity.layouts.fastest(output.into[0]) != len(op.space) - 1
            ):
                return tuning.LANE_COST
            case ir.Reduce() | ir.Scan() if combines_vectors(output.operator):
                once = isinstance(output, ir.Reduce) and output.commutative
                return (weight(output.operator) + 1) * (1 if once else 4) / lanes
            case ir.Reduce() | ir.Scan() | ir.Hist():
                return self._scalar(output.operator) + tuning.LANE_COST
            case ir.Scatter():
                return tuning.LANE_COST * output.writes
            case _:
                return 2 / lanes
