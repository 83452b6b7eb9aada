"""Packing: copies, once for each gang, what its lanes would load over and over in their loops.

    for j, in lanes:                     for j, in lanes:
      for i:                        ->     panel = b[:, j]
        for k: ... b[k, j] ...             for i:
                                             for k: ... panel[k] ...

The panel is contiguous and stays in the cache, whatever the strides of `b` (Goto and van de Geijn).
"""

from __future__ import annotations

from dataclasses import replace

from arrc.codegen.cpu.schedule.uniformity import Uniformity
from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder
from arrc.ir.prims import LT, SELECT
from arrc.ir.traverse import free_vars, walk
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Scalar, Var


def pack(statement: ir.Statement, uniformity: Uniformity) -> ir.Statement:
    """The same statement, if there is nothing to pack."""
    op = statement.op
    assert isinstance(op, ir.Parallel)
    packer = _Packer(statement, op.body, uniformity)
    body = packer.body(op.body, [])
    if not packer.builder.statements:
        return statement
    body = ir.Body(body.params, (*packer.builder.statements, *body.statements), body.results)
    return ir.Statement(statement.results, replace(op, body=body), statement.span)


def _destinations(op: ir.Op) -> list[Var]:
    if isinstance(op, ir.Parallel):
        return [array for output in op.outputs for array in output.into]
    return [op.array] if isinstance(op, ir.Update) else []


class _Packer:
    """It moves only loads that are sure to be reached once each loop around them has a round."""

    def __init__(self, statement: ir.Statement, body: ir.Body, uniformity: Uniformity) -> None:
        self.builder, self.uniformity = Builder(statement.span), uniformity
        self.outer = {*free_vars(body), *body.params}
        self.definitions: dict[Var, tuple[int, ir.Statement]] = {}
        self.asserted = False
        # What the body has written may be read under the array's old name, and must stay in order.
        self.storage = Storage(body)
        self.written = {self.storage.root(a) for s in walk(body) for a in _destinations(s.op)}

    def body(self, body: ir.Body, loops: list[tuple[Var, Atom]]) -> ir.Body:
        statements = tuple(self._statement(statement, loops) for statement in body.statements)
        return ir.Body(body.params, statements, body.results)

    def _statement(self, statement: ir.Statement, loops: list[tuple[Var, Atom]]) -> ir.Statement:
        op = statement.op
        if isinstance(op, (ir.Apply, ir.Same, ir.Index, ir.Transpose, ir.Reshape)):
            self.definitions[statement.results[0]] = (len(self.definitions), statement)
        match op:
            case ir.Assert():
                self.asserted = True
            case ir.Index() if loops and isinstance(statement.results[0].type, Scalar):
                may_move = not (self.asserted or self.storage.root(op.array) in self.written)
                if self.uniformity.accesses[statement] and may_move:
                    op = self._packed(statement, loops) or op
            case ir.Parallel() if all(map(self._is_outer, op.space)):
                op = replace(op, body=self.body(op.body, [*loops, *zip(op.body.params, op.space)]))
            case ir.Loop() if op.count is not None and self._is_outer(op.count):
                op = replace(op, body=self.body(op.body, [*loops, (op.counter, op.count)]))
        return (
            statement if op is statement.op else ir.Statement(statement.results, op, statement.span)
        )

    def _is_outer(self, size: Atom) -> bool:
        return isinstance(size, Const) or (size in self.outer and not self.uniformity.varies(size))

    def _packed(self, load: ir.Statement, loops: list[tuple[Var, Atom]]) -> ir.Index | None:
        needed, inputs, todo = {}, set[Var](), [load.results[0]]
        while todo:
            var = todo.pop()
            if var not in self.definitions:
                inputs.add(var)
            elif (definition := self.definitions[var])[0] not in needed:
                needed[definition[0]] = definition[1]
                todo += free_vars(definition[1])
        along = [(counter, size) for counter, size in loops if counter in inputs]
        if len(along) > min(1, len(loops) - 1) or inputs - self.outer - {c for c, _ in along}:
            return None
        counter, size = along[0] if along else (Var(I64), ONE)
        if counter.type is not I64:
            return None
        builder, count, element = self.builder, size, load.results[0].scalar
        for _, rounds in loops:
            count = builder.apply(
                SELECT, builder.apply(LT, Const(rounds.scalar, 0), rounds), count, ZERO
            )
        memory = builder.emit(ir.Alloc((ir.Extent(element, (size,)),)))
        panel = builder.emit(ir.Place(memory, element, (size,)))
        recipe = ir.Body((counter,), tuple(needed[k] for k in sorted(needed)), load.results)
        body = builder.body([Var(I64)], lambda k: builder.inline(recipe, [k]))
        (filled,) = builder.add([Var(panel.type)], ir.Parallel((count,), body, (ir.Map((panel,)),)))
        return ir.Index(filled, (counter if along else ZERO,))
