"""Generalised reduction: turns the updates of accumulators into maps, reductions and histograms.

    parallel (i < n)                       zs = parallel (i < n) map f i
      z = f i                       ->     ts = parallel (j < m)
      parallel (j < m)                       map (parallel (i < n) reduce (+) zs[i] * xs[i, j])
        w[j] += z * xs[i, j]               w = parallel (j < m) map w[j] + ts[j]

An update whose position a loop does not change leaves that loop (`promotion`). One whose position
is an affine function of the indices around it (`sites`) becomes a nest of its own (`distribution`).
What remains is atomic on a GPU, and has a copy of the array for each chunk on a CPU (`conflicts`).
"""

from __future__ import annotations

from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder, FoldingBuilder
from arrc.ir.insert_copies import with_copies
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.types import Var
from arrc.passes.accumulate.conflicts import in_chunks, is_disjoint
from arrc.passes.accumulate.distribution import distribute
from arrc.passes.accumulate.fission import split
from arrc.passes.accumulate.promotion import promote
from arrc.passes.accumulate.sites import shared_channels, threaded
from arrc.passes.expand import expand, with_body
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.sequential import to_loop
from arrc.passes.remarks import remark
from arrc.passes.simplify import simplify
from arrc.passes.simplify.dead_code import prune


def accumulate(function: ir.Function, gpu: bool) -> ir.Function:
    if not any(isinstance(s.op, ir.Update) and s.op.combine for s in walk(function.body)):
        return function
    lowering = _Lowering(gpu)
    body = lowering.lowered(expand(function.body, promote), nested=False)
    function = simplify(with_body(function, with_copies(prune(body)[0], function.consumed)))

    def split_if_storing(builder: Builder, statement: ir.Statement) -> None:
        if lowering.stored_rows.isdisjoint(statement.results) or not split(builder, statement):
            builder.statements.append(statement)

    if (body := expand(function.body, split_if_storing)) is function.body:
        return function
    return simplify(with_body(function, with_copies(body, function.consumed)))


class _Lowering(FoldingBuilder):
    """Works from the outside in. `atomic` has the names of accumulators that threads share.

    `pinned` has those of all the accumulators around, which must be updated where they are.
    """

    def __init__(self, gpu: bool) -> None:
        super().__init__()
        self.gpu, self.fills = gpu, Fills()
        self.atomic: set[Var] = set()
        self.pinned: set[Var] = set()
        self.stored_rows: set[Var] = set()

    def lowered(self, body: ir.Body, nested: bool) -> ir.Body:
        with self.nested() as statements:
            for statement in body.statements:
                self.statement(statement, nested)
        return ir.Body(body.params, tuple(statements), body.results)

    def statement(self, statement: ir.Statement, nested: bool) -> None:
        op, self.span = statement.op, statement.span
        self.fills.note(statement)
        if isinstance(op, ir.Update) and op.combine and statement.results[0] not in self.atomic:
            value = self.apply(op.combine, self.index(op.array, *op.subscripts), op.value)
            self.add(statement.results, ir.Update(op.array, op.subscripts, value))
        elif self.shared(statement):
            with self.nested() as statements:
                rest = distribute(
                    self, statement, self.shared(statement), self.fills, self.pinned, not nested
                )
            new = (result for result in rest.results if result not in statement.results)
            self.stored_rows.update(array for array in new if len(array.shape) > 1 and not nested)
            for each in statements:
                (self.conflicts if each is rest else self.descend)(each, nested)
        else:
            self.descend(statement, nested)

    def shared(self, statement: ir.Statement) -> list[ir.Channel]:
        return [c for c in shared_channels(statement) if c.results[0] not in self.atomic]

    def descend(self, statement: ir.Statement, nested: bool) -> None:
        if isinstance(op := statement.op, ir.Parallel):
            nested = True
            for channel in op.channels(statement.results):
                if isinstance(channel.output, ir.Accumulator):
                    self.pinned |= threaded(op, channel)
        self.statements.append(map_bodies(statement, lambda body: self.lowered(body, nested)))

    def conflicts(self, statement: ir.Statement, nested: bool) -> None:
        """Deals with the accumulators that still have updates."""
        op = statement.op
        assert isinstance(op, ir.Parallel)
        apart = [c.output for c in self.shared(statement) if is_disjoint(op, c)]
        op = replace(
            op, outputs=tuple(ir.Accumulator(o.into) if o in apart else o for o in op.outputs)
        )
        statement, self.span = ir.Statement(statement.results, op, statement.span), statement.span
        if not (channels := self.shared(statement)):
            self.descend(statement, nested)
        elif self.gpu and not (nested or op.sequential):
            remark("atomic updates", statement.span)
            self.atomic.update(*(threaded(op, channel) for channel in channels))
            self.descend(statement, nested)
        else:
            with self.nested() as statements:
                (to_loop if nested or op.sequential else in_chunks)(self, statement, op)
            for each in statements:
                self.statement(each, nested)
