"""Takes allocations of a fixed size out of loops.

A temporary needs one block for all rounds. An array that is handed to the next round needs one
block more than there are states that may still hold an earlier one: two, in the usual case. Each
such state carries the number of its block, and a round takes a block whose number no state has.
Nothing is copied, and an initial value is read where it lies.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, LT, NE, NOT
from arrc.ir.traverse import blocks_of, free_vars, map_blocks, walk
from arrc.ir.types import I64, MEMORY, ONE, Atom, Const, Var, as_var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.homes import Homes
from arrc.passes.memory.sizes import is_affordable

ELSEWHERE = Const(I64, -1)


def double_buffer(function: ir.Function) -> ir.Function:
    if not any(isinstance(statement.op, ir.Loop) for statement in walk(function.body)):
        return function
    buffers = _Buffers(function.body)
    return with_body(function, buffers.rewrite(function.body)) if buffers.pools else function


@dataclass(slots=True)
class _Scope:
    """A branch's side or a loop's body: `inner`, in the statement at `position` of `outer`."""

    outer: ir.Block
    position: int
    inner: ir.Block
    depth: int

    @property
    def statement(self) -> ir.Statement:
        return self.outer.statements[self.position]

    @property
    def decider(self) -> Atom:
        """What decides whether `inner` runs at all."""
        op = self.statement.op
        if isinstance(op, ir.If):
            return op.condition
        assert isinstance(op, ir.Loop)
        return op.count or op.initial[op.condition or 0]

    def is_entered(self, builder: Builder) -> Atom:
        op, decider = self.statement.op, self.decider
        if isinstance(op, ir.If):
            return decider if self.inner is op.then else builder.apply(NOT, decider)
        assert isinstance(op, ir.Loop)
        return builder.apply(LT, Const(decider.scalar, 0), decider) if op.count else decider


@dataclass(slots=True)
class _Pool:
    """The blocks that stand in for one allocation, empty unless all `guards` are entered."""

    statement: ir.Statement
    alloc: ir.Alloc
    scopes: list[_Scope]
    guards: list[_Scope]
    holders: list[Var] = field(default_factory=list)
    blocks: dict[Var, Const] = field(default_factory=dict)
    inherited: Var | None = None


class _Buffers:
    """`numbers` gives, for a home that may be a pool's block, the number of the block it is."""

    def __init__(self, body: ir.Block) -> None:
        self.homes = Homes(body)
        self.depths: dict[Atom, int] = {}
        self.pools: dict[Var, _Pool] = {}
        self.before: dict[ir.Statement, list[_Pool]] = {}
        self.numbers: dict[Var, Atom] = {}
        self.fresh_numbers = (Const(I64, number) for number in count())
        self.choosers: dict[Var, list[Var]] = {}
        for choice, options in self.homes.options.items():
            for option in options:
                self.choosers.setdefault(self.homes.of(option), []).append(choice)
        self.plan(body, [], 0)
        for pool in self.pools.values():
            self.stock(pool)

    def plan(self, block: ir.Block, scopes: list[_Scope], depth: int) -> None:
        self.depths.update(dict.fromkeys(block.params, depth))
        for position, statement in enumerate(block.statements):
            op = statement.op
            self.depths.update(dict.fromkeys(statement.results, depth))
            if isinstance(op, ir.Alloc) and (pool := self.outermost(statement, op, scopes)):
                self.pools[statement.results[0]] = pool
                self.before.setdefault(pool.scopes[0].statement, []).append(pool)
            for inner in blocks_of(op):
                scope = _Scope(block, position, inner, depth)
                self.plan(inner, [] if isinstance(op, ir.Parallel) else [*scopes, scope], depth + 1)

    def outermost(
        self, statement: ir.Statement, alloc: ir.Alloc, scopes: list[_Scope]
    ) -> _Pool | None:
        """A pool before the outermost loop that the allocation can leave."""
        needed = max((self.depths.get(size, 0) for size in free_vars(statement)), default=0)
        for k, loop in enumerate(scopes):
            if loop.depth < needed or not isinstance(loop.statement.op, ir.Loop):
                continue
            guards, affordable = [], False
            for scope in scopes[k:]:
                affordable = affordable or is_affordable(alloc, scope.statement)
                is_known = self.depths.get(scope.decider, 0) <= loop.depth
                if is_known and (isinstance(scope.statement.op, ir.If) or not affordable):
                    guards.append(scope)
                elif not affordable:
                    break
            else:
                return _Pool(statement, alloc, scopes[k:], guards)
        return None

    def stock(self, pool: _Pool) -> None:
        (memory,), outermost = pool.statement.results, pool.scopes[0]
        reached, choices = [memory], set()
        for home in reached:
            inside = (c for c in self.choosers.get(home, ()) if self.depths[c] > outermost.depth)
            new = [choice for choice in dict.fromkeys(inside) if choice not in choices]
            choices.update(new)
            reached += new
        pool.holders = [p for scope in pool.scopes for p in scope.inner.params if p in choices]
        if not pool.holders:
            return
        self.numbers.update({home: Var(I64, "buffer") for home in reached})
        pool.inherited = self.inheritance(pool)
        fresh = [Var(MEMORY, memory.name) for _ in pool.holders]
        last = pool.inherited or Var(MEMORY, memory.name)
        pool.blocks = dict(zip((*fresh, last), self.fresh_numbers))
        if pool.inherited:
            self.numbers[last] = pool.blocks[last]

    def inheritance(self, pool: _Pool) -> Var | None:
        """The block of the initial value, if it can serve as one of two."""
        loop = pool.scopes[0]
        if len(pool.holders) > 1 or pool.holders[0] not in loop.inner.params:
            return None
        k = loop.inner.params.index(pool.holders[0]) - 1
        lifetimes = self.homes.lifetimes(loop.outer)
        home = lifetimes.bequest(loop.position, k)
        if home is None or home in self.pools or home in self.numbers:
            return None
        return home if set(pool.alloc.extents) <= set(lifetimes.allocations[home].extents) else None

    def number(self, array: Atom) -> Atom:
        return self.numbers.get(self.homes.of(array), ELSEWHERE)

    def rewrite(self, block: ir.Block) -> ir.Block:
        builder = Builder()
        for statement in block.statements:
            for pool in self.before.get(statement, ()):
                builder.span = pool.statement.span
                _allocate(builder, pool)
            builder.span = statement.span
            if isinstance(statement.op, ir.Alloc) and statement.results[0] in self.pools:
                self.take(builder, self.pools[statement.results[0]])
            else:
                builder.statements.append(self.numbered(map_blocks(statement, self.rewrite)))
        return with_statements(block, builder.statements)

    def take(self, builder: Builder, pool: _Pool) -> None:
        """Binds the allocation's variable to the first block that no holder is in."""
        if not pool.holders:
            return
        (memory,), (*candidates, last) = pool.statement.results, pool.blocks.items()
        chosen: tuple[Atom, ...] = last
        for block, number in reversed(candidates):
            tests = [builder.apply(NE, self.numbers[holder], number) for holder in pool.holders]
            vacant = reduce(lambda a, b: builder.apply(AND, a, b), tests)
            results = [Var(MEMORY, memory.name), Var(I64)]
            if block is candidates[0][0]:
                results = [memory, as_var(self.numbers[memory])]
            sides = (ir.Block((), (), values) for values in ((block, number), chosen))
            chosen = builder.add(results, ir.If(vacant, *sides))

    def numbered(self, statement: ir.Statement) -> ir.Statement:
        """A branch or loop that also passes on the numbers of the blocks that it chooses."""
        op, results = statement.op, statement.results
        if not isinstance(op, (ir.If, ir.Loop)):
            return statement
        choices = op.state if isinstance(op, ir.Loop) else results
        kept = [k for k, choice in enumerate(choices) if choice in self.numbers]
        if not kept:
            return statement

        def extended(values: tuple[Atom, ...]) -> tuple[Atom, ...]:
            return (*values, *(self.number(values[k]) for k in kept))

        def passing(block: ir.Block) -> ir.Block:
            numbers = (as_var(self.numbers[block.params[1 + k]]) for k in kept if block.params)
            return ir.Block((*block.params, *numbers), block.statements, extended(block.results))

        op = map_blocks(statement, passing).op
        if isinstance(op, ir.Loop):
            op = replace(op, initial=extended(op.initial))
        numbers = (as_var(self.numbers.get(results[k], Var(I64))) for k in kept)
        return ir.Statement((*results, *numbers), op, statement.span)


def _allocate(builder: Builder, pool: _Pool) -> None:
    entered = [builder.convert(scope.is_entered(builder), I64) for scope in pool.guards]
    factors = tuple(factor for factor in entered if factor != ONE)
    extents = tuple(ir.Extent(e.element, factors + e.shape) for e in pool.alloc.extents)
    for block in pool.blocks or pool.statement.results:
        if block is not pool.inherited:
            builder.add([block], ir.Alloc(extents))
