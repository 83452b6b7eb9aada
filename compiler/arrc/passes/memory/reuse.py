"""Lets a new array take over a block whose tenants are dead, or die in making it.

Each body is scanned once, in order. An allocation either goes, or leaves a loop that would have
needed two of it, so the pass cannot add to their number.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Homes
from arrc.ir.builder import binds
from arrc.ir.traverse import Substitution, free_vars, map_bodies
from arrc.ir.types import Var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.accesses import Accesses
from arrc.passes.memory.scratch import use_rows_as_scratch
from arrc.passes.memory.sizes import EqualSizes, is_affordable

# Only so many of the most recently vacated blocks are considered, which keeps the scan linear.
WINDOW = 32
LENT = -1


def reuse_memory(function: ir.Function) -> ir.Function:
    homes = Homes(function.body)
    if (changed := use_rows_as_scratch(function, homes)) is not function:
        function, homes = changed, Homes(changed.body)
    hosts: dict[Var, Var] = {}
    body = _Scan(function.body, homes, hosts, EqualSizes()).run([])
    return with_body(function, Substitution(hosts).block(body) if hosts else body)


@dataclass(eq=False, slots=True)
class _Block:
    """Allocated at `position`, or `LENT` by an enclosing body. `guest` is its latest allocation."""

    memory: Var
    extents: tuple[ir.Extent, ...]
    position: int
    guest: Var


class _Scan:
    """One body. `hosts` gets, for each allocation that goes, the one that takes its place."""

    def __init__(
        self,
        body: ir.Body,
        homes: Homes,
        hosts: dict[Var, Var],
        equal: EqualSizes,
        in_loop: bool = False,
    ) -> None:
        self.body, self.homes, self.hosts = body, homes, hosts
        self.equal, self.in_loop = equal, in_loop
        self.blocks: dict[Var, _Block] = {}
        self.vacant: list[_Block] = []
        self.leaving: dict[int, list[_Block]] = {}
        self.bound_at: dict[Var, int] = {}
        self.mentioned_at: dict[Var, int] = {}
        self.accesses = cache(partial(Accesses, homes=homes))

    def run(self, lent: list[_Block]) -> ir.Body:
        kinds = (ir.Alloc, ir.If, ir.Loop, ir.Parallel)
        if not any(isinstance(statement.op, kinds) for statement in self.body.statements):
            return self.body
        self.vacant = [replace(block, position=LENT) for block in lent]
        self.lifetimes = self.homes.lifetimes(self.body)
        arrivals: dict[int, list[Var]] = {}
        for memory in self.lifetimes.allocations:
            arrivals.setdefault(self.lifetimes.first.get(memory, -1), []).append(memory)
        statements = []
        for position, statement in enumerate(self.body.statements):
            self.equal.note(statement.op, self.homes.ops)
            for var in free_vars(statement):
                self.mentioned_at.setdefault(var, position)
            for memory in arrivals.get(position, ()):
                self.settle(memory, self.lifetimes.allocations[memory], position)
            if isinstance(statement.op, ir.Loop):
                statement, lifted = self.single_buffers(statement, statement.op, position)
                statements += lifted
            statements.append(self.enter(statement))
            self.bound_at.update(dict.fromkeys(statement.results, position))
            self.vacant += self.leaving.pop(position, ())
            del self.vacant[:-WINDOW]
        return with_statements(self.body, self.with_final_sizes(statements))

    def enter(self, statement: ir.Statement) -> ir.Statement:
        """Scans the bodies in a statement. A kernel's threads cannot share the host's blocks."""
        is_kernel = isinstance(statement.op, ir.Parallel)
        in_loop = not is_kernel and (self.in_loop or isinstance(statement.op, ir.Loop))

        def scan(inner: ir.Body) -> ir.Body:
            nested = _Scan(inner, self.homes, self.hosts, EqualSizes(self.equal), in_loop)
            return nested.run([] if is_kernel else self.vacant)

        return map_bodies(statement, scan)

    def with_final_sizes(self, statements: list[ir.Statement]) -> Iterator[ir.Statement]:
        for statement in statements:
            if not isinstance(statement.op, ir.Alloc):
                yield statement
            elif (memory := statement.results[0]) not in self.hosts:
                extents = self.blocks.get(memory, statement.op).extents
                yield ir.Statement(statement.results, ir.Alloc(extents), statement.span)

    def settle(self, memory: Var, alloc: ir.Alloc, position: int) -> None:
        """Finds a block for an allocation that the statement at `position` is the first to use."""
        dying = self.leaving.get(position, [])
        candidates = [b for b in dying[:WINDOW] if self.can_overwrite(b.guest, memory, position)]
        candidates += reversed(self.vacant)
        candidates = [block for block in candidates if self.suits(block, memory, alloc, position)]
        block = next((b for b in candidates if self.holds(b.extents, alloc)), None)
        if block is None and (block := next((b for b in candidates if self.grows(b, alloc)), None)):
            sizes = [self.equal.size(extent) for extent in alloc.extents]
            kept = (e for e in block.extents if not any(s.holds(self.equal.size(e)) for s in sizes))
            block.extents = (*kept, *alloc.extents)
        if block:
            (dying if block in dying else self.vacant).remove(block)
            self.hosts[memory], block.guest = block.memory, memory
        else:
            block = _Block(memory, alloc.extents, self.bound_at.get(memory, position), memory)
            self.blocks[memory] = block
        # A block that may be chosen at run time is left alone, so that a loop can still inherit it.
        if memory not in self.lifetimes.heirs:
            self.leaving.setdefault(self.lifetimes.last[memory], []).append(block)

    def can_overwrite(self, old: Var, new: Var, position: int) -> bool:
        placed = self.lifetimes.placed
        if old not in placed or new not in placed:
            return False
        return self.accesses(self.body.statements[position]).may_overwrite(placed[old], placed[new])

    def suits(self, block: _Block, memory: Var, alloc: ir.Alloc, position: int) -> bool:
        if block.position >= self.mentioned_at.get(memory, position):
            return False
        if self.lifetimes.last[memory] == self.lifetimes.end:
            # The lender counts on having its block back. In a loop, a block with further sizes
            # might not leave the loop as this one would.
            shapes = {extent.shape for extent in (*block.extents, *alloc.extents)}
            if block.position == LENT or (self.in_loop and len(shapes) > 1):
                return False
        held, wanted = (self.equal.size(each.extents[0]) for each in (block, alloc))
        return held.is_like(wanted)

    def holds(self, extents: tuple[ir.Extent, ...], alloc: ir.Alloc) -> bool:
        sizes = [self.equal.size(extent) for extent in extents]
        return all(any(size.holds(self.equal.size(e)) for size in sizes) for e in alloc.extents)

    def grows(self, block: _Block, alloc: ir.Alloc) -> bool:
        """Whether the block's allocation knows these sizes."""
        sizes = (n for extent in alloc.extents for n in extent.shape if isinstance(n, Var))
        known = all(self.bound_at.get(size, -1) < block.position for size in sizes)
        return known and block.position != LENT

    def single_buffers(
        self, statement: ir.Statement, loop: ir.Loop, position: int
    ) -> tuple[ir.Statement, list[ir.Statement]]:
        """The loop less the allocations that can be one block in all rounds, and those."""
        local = binds(loop.body)
        lifted: dict[ir.Statement, None] = {}
        for each in loop.body.statements:
            alloc = each.op
            if not isinstance(alloc, ir.Alloc) or not local.isdisjoint(free_vars(each)):
                continue
            (memory,) = each.results
            holders = self.homes.holders(statement).get(memory, [])
            if len(holders) != 1 or not self.overwrites_itself(loop, holders[0], memory):
                continue
            if is_affordable(alloc, statement):
                lifted[each] = None
                if home := self.inheritance(position, loop, holders[0], alloc):
                    self.hosts[memory] = self.hosts.get(home, home)
                else:
                    self.settle(memory, alloc, position)
        body = with_statements(loop.body, (s for s in loop.body.statements if s not in lifted))
        return map_bodies(statement, lambda _: body), list(lifted)

    def overwrites_itself(self, loop: ir.Loop, state: Var, memory: Var) -> bool:
        """Whether the next state, which is made in `memory`, can be written over this one."""
        lifetimes = self.homes.lifetimes(loop.body)
        array = self.homes.whole(loop.body.results[loop.state.index(state)])
        written = lifetimes.first[memory]
        return (
            array is lifetimes.placed.get(memory)
            and lifetimes.last.get(state) == written < lifetimes.end
            and state not in lifetimes.heirs
            and self.accesses(loop.body.statements[written]).may_overwrite(state, array)
        )

    def inheritance(self, position: int, loop: ir.Loop, state: Var, alloc: ir.Alloc) -> Var | None:
        """The block of the state's initial value, if the loop can go on in it."""
        home = self.lifetimes.bequest(position, state)
        first = self.homes.whole(loop.initial[loop.state.index(state)])
        if home is None or self.lifetimes.placed.get(home) is not first:
            return None
        return home if self.lifetimes.allocations[home] == alloc else None
