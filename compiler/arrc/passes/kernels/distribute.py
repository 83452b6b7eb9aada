"""Loop distribution: a second version of an imperfect nest, for too few outer points to fill a GPU.

    parallel (i < n)                        ss = parallel (i < n, j < m) reduce xs[i, j]
      s = sum xs[i]                   ->    parallel (i < n, j < m) map xs[i, j] / ss[i]
      map (xs[i] / s)

Each inner operation becomes a kernel of its own over the outer and the inner space together, and
what passes from one to the next is kept in arrays. A test of the sizes chooses the version at run
time, as in Futhark's incremental flattening.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import is_total
from arrc.ir.builder import Builder, binds
from arrc.ir.prims import AND, LE, LT, MUL, OR
from arrc.ir.traverse import Substitution, parallel_statement, renamed
from arrc.ir.types import FALSE, I64, Array, Atom, Const, Var
from arrc.passes.expand import needed_for
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.nests import (
    SINK_BUDGET,
    can_leave,
    depends_on,
    emit_joined,
    join,
    run_once,
)
from arrc.passes.kernels.rows import with_positions
from arrc.passes.remarks import remark

FEW_POINTS = Const(I64, 256)
MANY_POINTS = Const(I64, 1 << 14)
# Every further kernel costs compile time, though most runs never start it.
MAX_INNER_OPERATIONS = 4


def emit_versions(builder: Builder, statement: ir.Statement, op: ir.Parallel, fills: Fills) -> None:
    """Emits a kernel, or a choice between it and its distributed version."""
    if not op.sequential and 0 < len(_inner_spaces(op)) <= MAX_INNER_OPERATIONS:
        other = Substitution(renaming=True).statement(statement)
        distribution = _Distribution(other, fills)
        if distribution.build():
            test = distribution.test()
            if (starved := test.results[0]) != FALSE:
                results = Substitution(renaming=True).binders(statement.results)
                nested = ir.Body((), (ir.Statement(results, op, statement.span),), results)
                distributed = ir.Body((), tuple(distribution.statements), other.results)
                builder.statements += test.statements
                remark("loop distribution, as a second version", statement.span)
                builder.add(statement.results, ir.If(starved, distributed, nested))
                return
    builder.statements.append(statement)


def _inner_spaces(op: ir.Parallel) -> list[tuple[Atom, ...]]:
    return [s.op.space for s in op.body.statements if isinstance(s.op, ir.Parallel)]


def _is_starved(builder: Builder, outer: Sequence[Atom], inner: Sequence[Sequence[Atom]]) -> Atom:
    def points(space: Sequence[Atom]) -> Atom:
        return reduce(lambda a, b: builder.apply(MUL, a, b), space)

    few = builder.apply(LT, points(outer), FEW_POINTS)
    long = [builder.apply(LE, MANY_POINTS, points(space)) for space in dict.fromkeys(inner)]
    many = reduce(lambda a, b: builder.apply(OR, a, b), long)
    return FALSE if FALSE in (few, many) else builder.apply(AND, few, many)


class _Distribution(Builder):
    """`prefix` recomputes or reads back, at an outer point, all that the body has bound so far."""

    def __init__(self, statement: ir.Statement, fills: Fills) -> None:
        super().__init__(statement.span)
        assert isinstance(statement.op, ir.Parallel)
        self.statement, self.op, self.fills = statement, statement.op, fills
        self.local = binds(self.op.body)
        self.prefix: list[ir.Statement] = []
        self.stored: dict[Atom, Var] = {}

    def build(self) -> bool:
        spelled = Builder(self.span)
        for statement in self.op.body.statements:
            self.fills.note(statement)
            self.fills.spell_out(spelled, statement)
        for statement in spelled.statements:
            if isinstance(statement.op, ir.Parallel):
                if not self.stage(statement, statement.op):
                    return False
            elif can_leave(statement, self.local):
                run_once(self, [statement], self.op.space)
            elif repeat_cost([statement]) <= SINK_BUDGET:
                self.prefix.append(statement)
            else:
                return False
        self.finish()
        return True

    def test(self) -> ir.Body:
        """Whether to run this version. The inner sizes may come from statements of the body."""
        builder = Builder(self.span)
        builder.statements += [s for s in self.statements if is_total(s.op)]
        starved = _is_starved(builder, self.op.space, _inner_spaces(self.op))
        return renamed(needed_for((), builder.statements, [starved]))

    def stage(self, statement: ir.Statement, inner: ir.Parallel) -> bool:
        sizes = (*inner.space, *(size for result in statement.results for size in result.shape))
        if not self.local.isdisjoint(sizes) or any(isinstance(o, ir.Filter) for o in inner.outputs):
            return False
        space, point = self.op.space, self.op.body.params
        arrays = tuple(Var(Array(r.scalar, (*space, *r.shape)), r.name) for r in statement.results)
        if any(output.into for output in inner.outputs):
            emitted = self.writes(inner, arrays)
        else:
            body = renamed(needed_for(point, [*self.prefix, statement], statement.results))
            nest = ir.Parallel(space, body, (ir.Map(),) * len(arrays))
            emitted = join(self, ir.Statement(arrays, nest), self.fills)
        for result, array in zip(statement.results, arrays):
            self.stored[result] = array
            self.prefix.append(ir.Statement((result,), ir.Index(array, point), statement.span))
        return emitted

    def writes(self, inner: ir.Parallel, arrays: tuple[Var, ...]) -> bool:
        """Scatters and histograms into stored rows, with the outer point as further positions."""
        values: list[Atom] = []
        outputs = []
        point = self.op.body.params
        for channel in inner.channels(()):
            output = channel.output
            if not isinstance(output, (ir.Scatter, ir.Hist)):
                return False
            into = tuple(self.stored.get(row, row) for row in output.into)
            taken, output = with_positions(channel.values, replace(output, into=into), point, 0)
            if depends_on(output, self.local):
                return False
            values += taken
            outputs.append(output)
        statements = [*self.prefix, *inner.body.statements]
        body = renamed(needed_for(point + inner.body.params, statements, values))
        self.add(arrays, ir.Parallel(self.op.space + inner.space, body, tuple(outputs)))
        return True

    def finish(self) -> None:
        """Emits the outer operation itself, less the maps whose arrays already exist."""
        remaining, existing = [], []
        for channel in self.op.channels(self.statement.results):
            array = self.stored.pop(channel.values[0], None) if channel.output == ir.Map() else None
            if array:
                existing.append(ir.Statement(channel.results, ir.Same(array), self.span))
            else:
                remaining.append(channel)
        values = [value for channel in remaining for value in channel.values]
        body = needed_for(self.op.body.params, self.prefix, values)
        if remaining:
            last = parallel_statement(self.statement, body.statements, remaining)
            emit_joined(self, last, self.fills)
        self.statements += existing
