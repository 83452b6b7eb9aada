"""Takes allocations of a fixed size out of loops.

A temporary needs one block for all rounds. The arrays that may become a loop's next state share a
pool with as many blocks as are ever needed at once: two, in the usual case. Each such array goes
with the number of its block, and a new one takes a block whose number no live array has. Nothing is
copied, and an initial value is read where it lies.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Homes
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, NE
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.types import I64, MEMORY, Atom, Const, Var, as_var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.hoisting import Site, Sites

ELSEWHERE = Const(I64, -1)


def double_buffer(function: ir.Function) -> ir.Function:
    if not any(isinstance(statement.op, ir.Loop) for statement in walk(function.body)):
        return function
    sites = Sites(function.body)
    if not sites.found:
        return function
    return with_body(function, _Buffers(function.body, sites).rewrite(function.body))


@dataclass(eq=False, slots=True)
class _Pool:
    """The blocks for the sites that feed the states in `holders`, each with its number.

    `rivals` gives, for each site, the homes that are alive there and may be in one of the blocks.
    """

    holders: tuple[Var, ...]
    rivals: dict[Site, list[Var]] = field(default_factory=dict)
    blocks: list[tuple[Var, Const]] = field(default_factory=list)
    inherited: Var | None = None


class _Buffers:
    """`numbers` gives, for a home that may be a pool's block, the number of the block it is."""

    def __init__(self, body: ir.Body, sites: Sites) -> None:
        self.homes, self.sites = Homes(body), sites
        self.members: dict[ir.Statement, tuple[Site, _Pool]] = {}
        self.before: dict[ir.Statement, list[_Pool]] = {}
        self.numbers: dict[Var, Atom] = {}
        self.fresh_numbers = (Const(I64, number) for number in count())
        self.choosers: dict[Var, list[Var]] = {}
        for choice, options in self.homes.options.items():
            for option in options:
                self.choosers.setdefault(self.homes.of(option), []).append(choice)
        pools: dict[Hashable, _Pool] = {}
        for site in sites.found:
            holders = self.holders(site)
            key = (holders, site.scopes[0], site.extents, site.guards) if holders else site
            pool = pools.setdefault(key, _Pool(holders))
            pool.rivals[site] = []
            self.members[site.statement] = site, pool
        for pool in pools.values():
            self.stock(pool)

    def holders(self, site: Site) -> tuple[Var, ...]:
        """The states that may come to hold the site's array, of the outermost loop with any."""
        loops = (scope.statement for scope in site.scopes if scope.is_loop)
        states = (self.homes.holders(loop).get(site.memory) for loop in loops)
        return tuple(next(filter(None, states), ()))

    def stock(self, pool: _Pool) -> None:
        first = next(iter(pool.rivals))
        loop = first.scopes[0]
        self.before.setdefault(loop.statement, []).append(pool)
        if not pool.holders:
            return
        reached = [site.memory for site in pool.rivals]
        seen = set(reached)
        for home in reached:
            for choice in self.choosers.get(home, ()):
                if choice not in seen and self.sites.depths[choice] > loop.depth:
                    seen.add(choice)
                    reached.append(choice)
        by_body: dict[ir.Body, list[Var]] = {}
        for home in reached:
            by_body.setdefault(self.sites.bound[home][0], []).append(home)
        pool.rivals = {site: self.alive_at(site, by_body) for site in pool.rivals}
        size = 1 + max(map(len, pool.rivals.values()))
        pool.inherited = self.inheritance(first, pool.holders)
        fresh = [Var(MEMORY, first.memory.name) for _ in range(size)]
        pool.blocks = list(zip([pool.inherited or fresh[0], *fresh[1:]], self.fresh_numbers))
        if pool.inherited:
            self.numbers[pool.inherited] = pool.blocks[0][1]
        if size > 1:
            self.numbers.update({home: Var(I64, "buffer") for home in reached})

    def alive_at(self, site: Site, homes: dict[ir.Body, list[Var]]) -> list[Var]:
        alive = []
        for scope, inner in zip(site.scopes, (*site.scopes[1:], None)):
            position = inner.position if inner else site.position
            last_use = self.homes.lifetimes(scope.inner).last_use
            inside = self.homes.lifetimes(inner.inner).last_use if inner else {}
            alive += [
                home
                for home in homes.get(scope.inner, ())
                if self.sites.bound[home][1] < position
                and (last_use.get(home, -1) > position or home in inside)
            ]
        return alive

    def inheritance(self, site: Site, holders: tuple[Var, ...]) -> Var | None:
        """The block of the state's initial value, if it can be one of the pool's."""
        loop = site.scopes[0]
        if len(holders) > 1 or holders[0] not in loop.inner.params:
            return None
        lifetimes = self.homes.lifetimes(loop.outer)
        home = lifetimes.bequest(loop.position, holders[0])
        if home is None or home in self.numbers:
            return None
        stays = loop.outer.statements[self.sites.bound[home][1]] not in self.members
        fits = set(site.extents) <= set(lifetimes.allocations[home].extents)
        return home if stays and fits else None

    def rewrite(self, block: ir.Body) -> ir.Body:
        builder = Builder()
        for statement in block.statements:
            for pool in self.before.get(statement, ()):
                _allocate(builder, pool)
            builder.span = statement.span
            if statement in self.members:
                self.take(builder, *self.members[statement])
            else:
                builder.statements.append(self.numbered(map_bodies(statement, self.rewrite)))
        return with_statements(block, builder.statements)

    def take(self, builder: Builder, site: Site, pool: _Pool) -> None:
        """Binds the site's variable to the first block that no rival is in."""
        if not pool.holders:
            return
        rivals = pool.rivals[site]
        *candidates, last = pool.blocks[: len(rivals) + 1]
        if not rivals:
            builder.add([site.memory], ir.Same(last[0]))
            self.numbers[site.memory] = last[1]
        chosen: tuple[Atom, ...] = last
        for block, number in reversed(candidates):
            tests = [builder.apply(NE, self.numbers[rival], number) for rival in rivals]
            vacant = reduce(partial(builder.apply, AND), tests)
            results = [Var(MEMORY, block.name), Var(I64)]
            if block is candidates[0][0]:
                results = [site.memory, as_var(self.numbers[site.memory])]
            sides = (ir.Body((), (), values) for values in ((block, number), chosen))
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
            return (*values, *(self.numbers.get(self.homes.of(values[k]), ELSEWHERE) for k in kept))

        def passing(block: ir.Body) -> ir.Body:
            numbers = (as_var(self.numbers[block.params[1 + k]]) for k in kept if block.params)
            return ir.Body((*block.params, *numbers), block.statements, extended(block.results))

        op = map_bodies(statement, passing).op
        if isinstance(op, ir.Loop):
            op = replace(op, initial=extended(op.initial))
        numbers = (as_var(self.numbers.get(results[k], Var(I64))) for k in kept)
        return ir.Statement((*results, *numbers), op, statement.span)


def _allocate(builder: Builder, pool: _Pool) -> None:
    site = next(iter(pool.rivals))
    builder.span = site.statement.span
    alloc = site.guarded(builder)
    for block in [block for block, _ in pool.blocks] or [site.memory]:
        if block is not pool.inherited:
            builder.add([block], alloc)
