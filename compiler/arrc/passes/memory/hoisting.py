"""Allocation hoisting: how far out of its loops and branches an allocation can go.

    loop ... for t < k do                  b = alloc (if 0 < k then n else 0)
      b = alloc n                   ->     loop ... for t < k do

A hoisted allocation must not take memory that the program would never have asked for. So it is
either affordable (`sizes.is_affordable`), or has size zero unless the bodies that it left will run.
This is only the analysis; `double_buffer` moves the statements.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import LT, NOT
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import I64, ONE, Atom, Const, Var
from arrc.passes.memory.sizes import is_affordable


@dataclass(frozen=True, slots=True)
class Scope:
    """A branch's side or a loop's body: `inner`, in the statement at `position` of `outer`."""

    outer: ir.Body
    position: int
    inner: ir.Body
    depth: int

    @property
    def statement(self) -> ir.Statement:
        return self.outer.statements[self.position]

    @property
    def is_loop(self) -> bool:
        return isinstance(self.statement.op, ir.Loop)

    @property
    def decider(self) -> Atom:
        """What decides whether `inner` runs at all."""
        op = self.statement.op
        if isinstance(op, ir.If):
            return op.condition
        assert isinstance(op, ir.Loop)
        return op.count or op.initial[op.condition or 0]

    def is_entered(self, builder: Builder) -> Atom:
        match self.statement.op:
            case ir.If(condition, then):
                return condition if self.inner is then else builder.apply(NOT, condition)
            case ir.Loop(count) if count:
                return builder.apply(LT, Const(count.scalar, 0), count)
            case _:
                return self.decider


@dataclass(frozen=True, slots=True)
class Site:
    """An allocation at `position` of the innermost of `scopes`, which can leave them all.

    Outside them it must be empty, unless each of `guards` is entered.
    """

    statement: ir.Statement
    extents: tuple[ir.Extent, ...]
    position: int
    scopes: tuple[Scope, ...]
    guards: tuple[Scope, ...]

    @property
    def memory(self) -> Var:
        return self.statement.results[0]

    def guarded(self, builder: Builder) -> ir.Alloc:
        entered = [builder.convert(scope.is_entered(builder), I64) for scope in self.guards]
        factors = tuple(factor for factor in entered if factor != ONE)
        return ir.Alloc(tuple(ir.Extent(e.element, factors + e.shape) for e in self.extents))


class Sites:
    """`found` has the allocations that can leave a loop; `bound` says where variables are."""

    def __init__(self, body: ir.Body) -> None:
        self.depths: dict[Atom, int] = {}
        self.bound: dict[Var, tuple[ir.Body, int]] = {}
        self.found = list(self._visit(body, (), 0))

    def _visit(self, body: ir.Body, scopes: tuple[Scope, ...], depth: int) -> Iterator[Site]:
        for position, binders in enumerate([body.params, *(s.results for s in body.statements)]):
            for var in binders:
                self.depths[var], self.bound[var] = depth, (body, position - 1)
        for position, statement in enumerate(body.statements):
            op = statement.op
            if isinstance(op, ir.Alloc) and (site := self._site(statement, op, position, scopes)):
                yield site
            for inner in bodies_of(op):
                inside = (*scopes, Scope(body, position, inner, depth))
                yield from self._visit(
                    inner, () if isinstance(op, ir.Parallel) else inside, depth + 1
                )

    def _site(
        self, statement: ir.Statement, alloc: ir.Alloc, position: int, scopes: tuple[Scope, ...]
    ) -> Site | None:
        needed = max((self.depths.get(size, 0) for size in free_vars(statement)), default=0)
        for k, loop in enumerate(scopes):
            if loop.depth < needed or not loop.is_loop:
                continue
            guards, affordable = [], False
            for scope in scopes[k:]:
                affordable = affordable or is_affordable(alloc, scope.statement)
                is_known = self.depths.get(scope.decider, 0) <= loop.depth
                if is_known and not (affordable and scope.is_loop):
                    guards.append(scope)
                elif not affordable:
                    break
            else:
                return Site(statement, alloc.extents, position, scopes[k:], tuple(guards))
        return None
