"""Double buffering: allocations of a fixed size leave their loop.

    loop xs = xs0 for t < k do             a = alloc n; b = alloc n
      c = alloc n                   ->     loop xs = xs0 for t < k do
      step xs @c                             step xs @(if xs is in a then b else a)

A temporary needs one buffer for all iterations. The arrays that may become a loop's next state
share a pool with as many buffers as are ever live at once: two, in the usual case. The loop carries
the number of the buffer that each such array is in, and a new array takes one whose number no live
array has. Nothing is copied, and an initial value is read where it lies.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count

from arrc.ir import nodes as ir
from arrc.ir.analysis.liveness import Liveness
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, NE
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.types import I64, MEMORY, Atom, Const, Var, as_var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.hoisting import Site, Sites
from arrc.passes.remarks import remark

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
    """The numbered buffers for the allocations that feed the loop states in `holders`.

    `interfering` gives, for each allocation, the roots that are live there and may be in one of the
    buffers. `initial` is the initial value's buffer, if the pool can take it over.
    """

    holders: tuple[Var, ...]
    interfering: dict[Site, list[Var]] = field(default_factory=dict)
    buffers: list[tuple[Var, Const]] = field(default_factory=list)
    initial: Var | None = None


class _Buffers:
    """`numbers` gives, for a root that may be one of a pool's buffers, which one it is."""

    def __init__(self, body: ir.Body, sites: Sites) -> None:
        self.storage, self.sites = Liveness(body), sites
        self.members: dict[ir.Statement, tuple[Site, _Pool]] = {}
        self.before: dict[ir.Statement, list[_Pool]] = {}
        self.numbers: dict[Var, Atom] = {}
        self.fresh_numbers = (Const(I64, number) for number in count())
        self.choosers: dict[Var, list[Var]] = {}
        for choice, options in self.storage.options.items():
            for option in options:
                self.choosers.setdefault(self.storage.root(option), []).append(choice)
        pools: dict[Hashable, _Pool] = {}
        for site in filter(self.can_be_traced, sites.found):
            holders = self.holders(site)
            key = (holders, site.scopes[0], site.extents, site.guards) if holders else site
            remark("allocation leaves its loop", site.statement.span)
            pool = pools.setdefault(key, _Pool(holders))
            pool.interfering[site] = []
            self.members[site.statement] = site, pool
        for pool in pools.values():
            self.size_pool(pool)

    def reached(self, roots: list[Var], depth: int) -> list[Var]:
        """The roots, and the choices in a loop at this depth that may be one of them."""
        seen = set(roots)
        for root in roots:
            for choice in self.choosers.get(root, ()):
                if choice not in seen and self.sites.depths[choice] > depth:
                    seen.add(choice)
                    roots.append(choice)
        return roots

    def can_be_traced(self, site: Site) -> bool:
        """Whether each array that may be in the site's buffer can say so, as no call's can."""
        reached = self.reached([site.memory], site.scopes[0].depth)
        return not any(isinstance(self.storage.ops.get(root), ir.Call) for root in reached)

    def holders(self, site: Site) -> tuple[Var, ...]:
        """The states that may come to hold the site's array, of the outermost loop with any."""
        loops = (scope.statement for scope in site.scopes if scope.is_loop)
        states = (self.storage.holders(loop).get(site.memory) for loop in loops)
        return tuple(next(filter(None, states), ()))

    def size_pool(self, pool: _Pool) -> None:
        """Gives the pool one buffer more than are ever live at one of its allocations."""
        first = next(iter(pool.interfering))
        loop = first.scopes[0]
        self.before.setdefault(loop.statement, []).append(pool)
        if not pool.holders:
            return
        reached = self.reached([site.memory for site in pool.interfering], loop.depth)
        by_body: dict[ir.Body, list[Var]] = {}
        for root in reached:
            by_body.setdefault(self.sites.bound[root][0], []).append(root)
        pool.interfering = {site: self.live_at(site, by_body) for site in pool.interfering}
        size = 1 + max(map(len, pool.interfering.values()))
        pool.initial = self.initial_buffer(first, pool.holders)
        fresh = [Var(MEMORY, first.memory.name) for _ in range(size)]
        pool.buffers = list(zip([pool.initial or fresh[0], *fresh[1:]], self.fresh_numbers))
        if pool.initial:
            self.numbers[pool.initial] = pool.buffers[0][1]
        if size > 1:
            self.numbers.update({root: Var(I64, "buffer") for root in reached})

    def live_at(self, site: Site, roots: dict[ir.Body, list[Var]]) -> list[Var]:
        live = []
        for scope, inner in zip(site.scopes, (*site.scopes[1:], None)):
            position = inner.position if inner else site.position
            last_use = self.storage.live_ranges(scope.inner).last_use
            inside = self.storage.live_ranges(inner.inner).last_use if inner else {}
            live += [
                root
                for root in roots.get(scope.inner, ())
                if self.sites.bound[root][1] < position
                and (last_use.get(root, -1) > position or root in inside)
            ]
        return live

    def initial_buffer(self, site: Site, holders: tuple[Var, ...]) -> Var | None:
        """The buffer of the state's initial value, if it can be one of the pool's."""
        loop = site.scopes[0]
        if len(holders) > 1 or holders[0] not in loop.inner.params:
            return None
        live_ranges = self.storage.live_ranges(loop.outer)
        root = live_ranges.private_initial(loop.position, holders[0])
        if root is None or root in self.numbers:
            return None
        stays = loop.outer.statements[self.sites.bound[root][1]] not in self.members
        fits = set(site.extents) <= set(live_ranges.allocations[root].extents)
        return root if stays and fits else None

    def rewrite(self, body: ir.Body) -> ir.Body:
        builder = Builder()
        for statement in body.statements:
            for pool in self.before.get(statement, ()):
                _allocate(builder, pool)
            builder.span = statement.span
            if statement in self.members:
                self.take(builder, *self.members[statement])
            else:
                builder.statements.append(self.numbered(map_bodies(statement, self.rewrite)))
        return with_statements(body, builder.statements)

    def take(self, builder: Builder, site: Site, pool: _Pool) -> None:
        """Binds the site's variable to the first buffer that no live array is in."""
        if not pool.holders:
            return
        live = pool.interfering[site]
        *candidates, last = pool.buffers[: len(live) + 1]
        if not live:
            builder.add([site.memory], ir.Same(last[0]))
            self.numbers[site.memory] = last[1]
        chosen: tuple[Atom, ...] = last
        for buffer, number in reversed(candidates):
            tests = [builder.apply(NE, self.numbers[root], number) for root in live]
            free = reduce(partial(builder.apply, AND), tests)
            results = [Var(MEMORY, buffer.name), Var(I64)]
            if buffer is candidates[0][0]:
                results = [site.memory, as_var(self.numbers[site.memory])]
            sides = (ir.Body((), (), values) for values in ((buffer, number), chosen))
            chosen = builder.add(results, ir.If(free, *sides))

    def numbered(self, statement: ir.Statement) -> ir.Statement:
        """A branch or loop that also passes on the numbers of the buffers that it chooses."""
        op, results = statement.op, statement.results
        if not isinstance(op, (ir.If, ir.Loop)):
            return statement
        choices = op.state if isinstance(op, ir.Loop) else results
        kept = [k for k, choice in enumerate(choices) if choice in self.numbers]
        if not kept:
            return statement

        def extended(values: tuple[Atom, ...]) -> tuple[Atom, ...]:
            return (
                *values,
                *(self.numbers.get(self.storage.root(values[k]), ELSEWHERE) for k in kept),
            )

        def passing(body: ir.Body) -> ir.Body:
            numbers = (as_var(self.numbers[body.params[1 + k]]) for k in kept if body.params)
            return ir.Body((*body.params, *numbers), body.statements, extended(body.results))

        op = map_bodies(statement, passing).op
        if isinstance(op, ir.Loop):
            op = replace(op, initial=extended(op.initial))
        numbers = (as_var(self.numbers.get(results[k], Var(I64))) for k in kept)
        return ir.Statement((*results, *numbers), op, statement.span)


def _allocate(builder: Builder, pool: _Pool) -> None:
    site = next(iter(pool.interfering))
    builder.span = site.statement.span
    alloc = site.guarded(builder)
    for buffer in [buffer for buffer, _ in pool.buffers] or [site.memory]:
        if buffer is not pool.initial:
            builder.add([buffer], alloc)
