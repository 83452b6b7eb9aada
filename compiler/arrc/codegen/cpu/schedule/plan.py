"""Lays out the loops of a parallel operation, once the `tile` pass has said whether it is SIMD."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.uniformity import Kind, Layouts, Uniformity
from arrc.codegen.cpu.schedule.widths import SCALAR, GangSize, data_width, gang_sizes, op_has
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, parts, walk
from arrc.ir.types import Var


@dataclass(frozen=True, slots=True)
class VectorLoop:
    """Along the last axis, gangs of each size take what they can, and the last size the rest.

    If it is `blocked`, the last two axes go through boxes of that size (cache blocking).
    """

    statement: ir.Statement
    blocked: tuple[int, ...]
    gang_sizes: tuple[GangSize, ...] = (SCALAR,)
    uniformity: Uniformity | None = None
    width: int = 32

    @property
    def granules(self) -> tuple[int, ...]:
        """For each axis, the number of points that chunks should be multiples of."""
        last = self.blocked or (self.gang_sizes[0].lanes,)
        return (1,) * (len(parallel_of(self.statement).space) - len(last)) + last


class Planner:
    def __init__(self, function: ir.Function) -> None:
        self.layouts, self.plan = Layouts(), cache(self._plan)
        parallel = [s.op for s in walk(function.body) if isinstance(s.op, ir.Parallel)]
        self._nested = {inner for op in parallel for inner in walk(op.body)}
        batches = (op.tile for op in parallel if op.tile and len(op.space) - carries(op) > 2)
        self._batched = {inner for tile in batches for inner in walk(tile.body)}
        self.layouts.note(function.body)

    def _plan(self, statement: ir.Statement) -> VectorLoop:
        op, blocked = parallel_of(statement), self._blocked(statement)
        if not op.simd or not (uniformity := self.uniformity(statement)).feasible:
            return VectorLoop(statement, blocked)
        width, many_rows = (
            data_width(op, uniformity),
            len(op.space) > 1 or statement in self._nested,
        )
        lanes = target().lanes(width)
        sizes = gang_sizes(op, uniformity, lanes, many_rows, statement in self._batched)
        return VectorLoop(statement, blocked, sizes, uniformity, width)

    def uniformity(self, statement: ir.Statement, axis: int = -1) -> Uniformity:
        """How the body's values would vary in a gang along `axis`."""
        body = parallel_of(statement).body
        return Uniformity(self.layouts, body, {body.params[axis]: Kind.CONSECUTIVE})

    def _blocked(self, statement: ir.Statement) -> tuple[int, ...]:
        op = parallel_of(statement)
        has_loops = contains(op.body, ir.Loop, ir.Parallel)
        if len(op.space) < 2 or carries(op) or op.sequential or has_loops:
            return ()
        maps = [output.into[0] for output in op.outputs if isinstance(output, ir.Map)]
        writes_down = any(self.layouts.fastest(array) == len(op.space) - 2 for array in maps)
        return tuning.TRANSPOSED_BLOCK if writes_down or self.reads_down(statement, -2) else ()

    def reads_down(self, statement: ir.Statement, axis: int) -> bool:
        """Whether some load moves along memory with `axis`, and jumps with the last axis."""
        across, along = (self.uniformity(statement, k).accesses for k in (axis, -1))
        kinds = [(kind, along.get(access)) for access, kind in across.items()]
        return (Kind.CONSECUTIVE, Kind.VARYING) in kinds


def parallel_of(statement: ir.Statement) -> ir.Parallel:
    assert isinstance(statement.op, ir.Parallel)
    return statement.op


def contains(body: ir.Body, *kinds: type) -> bool:
    return any(isinstance(statement.op, kinds) for statement in walk(body))


def carries(op: ir.Parallel) -> bool:
    """Whether an output carries a value along the last axis."""
    return op_has(op, ir.Reduce, ir.Scan)


def joinable_axes(op: ir.Parallel, strided: set[Var]) -> int:
    """Loop collapsing: how many of the last axes act as one, as they only index along memory."""

    def follows_memory(array: Var, subscripts: Sequence[ir.Subscript], count: int) -> bool:
        last = (tuple(subscripts[len(array.shape) - count :]), array.shape[-count:])
        return array not in strided and last == (op.body.params[-count:], op.space[-count:])

    def joins(count: int) -> bool:
        indices = set(op.body.params[-count:])
        uses: list[object] = [*op.body.results]
        for inner in (statement.op for statement in walk(op.body)):
            if isinstance(inner, ir.Index) and follows_memory(inner.array, inner.subscripts, count):
                inner = ir.Index(inner.array, inner.subscripts[:-count])
            uses += parts(inner) + [r for body in bodies_of(inner) for r in body.results]
        maps = (output.into[0] for output in op.outputs if isinstance(output, ir.Map))
        return indices.isdisjoint(uses) and all(
            follows_memory(a, op.body.params, count) for a in maps
        )

    counts = () if carries(op) else range(len(op.space), 1, -1)
    return next(filter(joins, counts), 1)
