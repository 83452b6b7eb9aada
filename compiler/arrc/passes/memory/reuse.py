"""Buffer reuse: an array takes the buffer of one that is no longer live.

    a = alloc n; xs = scan f ... @a            a = alloc n; xs = scan f ... @a
    b = alloc n; ys = map g xs   @b     ->                  ys = map g xs   @a

Two arrays interfere if their live ranges overlap. As an exception, a map may overwrite an input
whose live range ends in it, if each point reads only its own element (`accesses`). This is
Futhark's memory buffer merging, done like linear-scan register allocation: each body is scanned
once, in order, with a list of free buffers.

An allocation either goes, or leaves a loop that would have needed two of it, so the pass cannot add
to their number.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from arrc.ir import nodes as ir
from arrc.ir.analysis.liveness import Liveness
from arrc.ir.builder import binds
from arrc.ir.traverse import Substitution, free_vars, map_bodies
from arrc.ir.types import Var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.accesses import Accesses
from arrc.passes.memory.scratch import use_rows_as_scratch
from arrc.passes.memory.sizes import EqualSizes, is_affordable
from arrc.passes.remarks import remark

# Only so many of the most recently freed buffers are considered, which keeps the scan linear.
WINDOW = 32
# The position of a buffer that belongs to an enclosing body.
OUTER = -1


def reuse_memory(function: ir.Function) -> ir.Function:
    storage = Liveness(function.body)
    if (changed := use_rows_as_scratch(function, storage)) is not function:
        function, storage = changed, Liveness(changed.body)
    merged: dict[Var, Var] = {}
    body = _Scan(function.body, storage, merged, EqualSizes()).run([])
    return with_body(function, Substitution(merged).body(body) if merged else body)


@dataclass(eq=False, slots=True)
class _Buffer:
    """Allocated at `position`. `latest` is the last allocation that was merged into it."""

    memory: Var
    extents: tuple[ir.Extent, ...]
    position: int
    latest: Var


class _Scan:
    """Scans one body. `merged` maps each allocation that goes to the one that replaces it."""

    def __init__(
        self,
        body: ir.Body,
        storage: Liveness,
        merged: dict[Var, Var],
        equal: EqualSizes,
        in_loop: bool = False,
    ) -> None:
        self.body, self.storage, self.merged = body, storage, merged
        self.equal, self.in_loop = equal, in_loop
        self.buffers: dict[Var, _Buffer] = {}
        self.free: list[_Buffer] = []
        self.expiring: dict[int, list[_Buffer]] = {}
        self.bound_at: dict[Var, int] = {}
        self.mentioned_at: dict[Var, int] = {}
        self.accesses = cache(partial(Accesses, storage=storage))

    def run(self, outer: list[_Buffer]) -> ir.Body:
        kinds = (ir.Alloc, ir.If, ir.Loop, ir.Parallel)
        if not any(isinstance(statement.op, kinds) for statement in self.body.statements):
            return self.body
        self.free = [replace(buffer, position=OUTER) for buffer in outer]
        self.live_ranges = self.storage.live_ranges(self.body)
        starting: dict[int, list[Var]] = {}
        for memory in self.live_ranges.allocations:
            starting.setdefault(self.live_ranges.first.get(memory, -1), []).append(memory)
        statements = []
        for position, statement in enumerate(self.body.statements):
            self.equal.note(statement.op, self.storage.ops)
            for var in free_vars(statement):
                self.mentioned_at.setdefault(var, position)
            for memory in starting.get(position, ()):
                self.assign(memory, self.live_ranges.allocations[memory], position)
            if isinstance(statement.op, ir.Loop):
                statement, lifted = self.single_buffers(statement, statement.op, position)
                statements += lifted
            statements.append(self.enter(statement))
            self.bound_at.update(dict.fromkeys(statement.results, position))
            self.free += self.expiring.pop(position, ())
            del self.free[:-WINDOW]
        return with_statements(self.body, self.with_final_sizes(statements))

    def enter(self, statement: ir.Statement) -> ir.Statement:
        """Scans the bodies in a statement. A kernel's threads cannot share the host's buffers."""
        is_kernel = isinstance(statement.op, ir.Parallel)
        in_loop = not is_kernel and (self.in_loop or isinstance(statement.op, ir.Loop))

        def scan(inner: ir.Body) -> ir.Body:
            nested = _Scan(inner, self.storage, self.merged, EqualSizes(self.equal), in_loop)
            return nested.run([] if is_kernel else self.free)

        return map_bodies(statement, scan)

    def with_final_sizes(self, statements: list[ir.Statement]) -> Iterator[ir.Statement]:
        for statement in statements:
            if not isinstance(statement.op, ir.Alloc):
                yield statement
            elif (memory := statement.results[0]) not in self.merged:
                extents = self.buffers.get(memory, statement.op).extents
                yield ir.Statement(statement.results, ir.Alloc(extents), statement.span)

    def assign(self, memory: Var, alloc: ir.Alloc, position: int) -> None:
        """Finds a buffer for an allocation that the statement at `position` is the first to use."""
        ending = self.expiring.get(position, [])
        candidates = [b for b in ending[:WINDOW] if self.can_overwrite(b.latest, memory, position)]
        candidates += reversed(self.free)
        candidates = [
            buffer for buffer in candidates if self.suits(buffer, memory, alloc, position)
        ]
        buffer = next((b for b in candidates if self.holds(b.extents, alloc)), None)
        if buffer is None and (
            buffer := next((b for b in candidates if self.can_grow(b, alloc)), None)
        ):
            sizes = [self.equal.size(extent) for extent in alloc.extents]
            kept = (
                e for e in buffer.extents if not any(s.holds(self.equal.size(e)) for s in sizes)
            )
            buffer.extents = (*kept, *alloc.extents)
        if buffer:
            remark("overwrite in place" if buffer in ending else "reuse a free buffer", None)
            (ending if buffer in ending else self.free).remove(buffer)
            self.merged[memory], buffer.latest = buffer.memory, memory
        else:
            buffer = _Buffer(memory, alloc.extents, self.bound_at.get(memory, position), memory)
            self.buffers[memory] = buffer
        # A buffer that may be chosen at run time is left alone, so that a loop can take it over.
        if memory not in self.live_ranges.chosen_by:
            self.expiring.setdefault(self.live_ranges.last[memory], []).append(buffer)

    def can_overwrite(self, old: Var, new: Var, position: int) -> bool:
        placed = self.live_ranges.placed
        if old not in placed or new not in placed:
            return False
        return self.accesses(self.body.statements[position]).may_overwrite(placed[old], placed[new])

    def suits(self, buffer: _Buffer, memory: Var, alloc: ir.Alloc, position: int) -> bool:
        if buffer.position >= self.mentioned_at.get(memory, position):
            return False
        if self.live_ranges.last[memory] == self.live_ranges.end:
            # The enclosing body counts on having its buffer back. In a loop, a buffer with further
            # sizes might not be hoisted as this one would.
            shapes = {extent.shape for extent in (*buffer.extents, *alloc.extents)}
            if buffer.position == OUTER or (self.in_loop and len(shapes) > 1):
                return False
        held, wanted = (self.equal.size(each.extents[0]) for each in (buffer, alloc))
        return held.is_like(wanted)

    def holds(self, extents: tuple[ir.Extent, ...], alloc: ir.Alloc) -> bool:
        sizes = [self.equal.size(extent) for extent in extents]
        return all(any(size.holds(self.equal.size(e)) for size in sizes) for e in alloc.extents)

    def can_grow(self, buffer: _Buffer, alloc: ir.Alloc) -> bool:
        """Whether the buffer can be enlarged: these sizes are known where it is allocated."""
        sizes = (n for extent in alloc.extents for n in extent.shape if isinstance(n, Var))
        known = all(self.bound_at.get(size, -1) < buffer.position for size in sizes)
        return known and buffer.position != OUTER

    def single_buffers(
        self, statement: ir.Statement, loop: ir.Loop, position: int
    ) -> tuple[ir.Statement, list[ir.Statement]]:
        """Hoists the allocations of states that each iteration can overwrite in place."""
        local = binds(loop.body)
        lifted: dict[ir.Statement, None] = {}
        for each in loop.body.statements:
            alloc = each.op
            if not isinstance(alloc, ir.Alloc) or not local.isdisjoint(free_vars(each)):
                continue
            (memory,) = each.results
            holders = self.storage.holders(statement).get(memory, [])
            if len(holders) != 1 or not self.overwrites_itself(loop, holders[0], memory):
                continue
            if is_affordable(alloc, statement):
                remark("one buffer for a loop's state", each.span)
                lifted[each] = None
                if root := self.initial_buffer(position, loop, holders[0], alloc):
                    self.merged[memory] = self.merged.get(root, root)
                else:
                    self.assign(memory, alloc, position)
        body = with_statements(loop.body, (s for s in loop.body.statements if s not in lifted))
        return map_bodies(statement, lambda _: body), list(lifted)

    def overwrites_itself(self, loop: ir.Loop, state: Var, memory: Var) -> bool:
        """Whether the next state, which is made in `memory`, can be written over this one."""
        live_ranges = self.storage.live_ranges(loop.body)
        array = self.storage.whole(loop.body.results[loop.state.index(state)])
        written = live_ranges.first[memory]
        return (
            array is live_ranges.placed.get(memory)
            and live_ranges.last.get(state) == written < live_ranges.end
            and state not in live_ranges.chosen_by
            and self.accesses(loop.body.statements[written]).may_overwrite(state, array)
        )

    def initial_buffer(
        self, position: int, loop: ir.Loop, state: Var, alloc: ir.Alloc
    ) -> Var | None:
        """The buffer of the state's initial value, if the loop can go on in it."""
        root = self.live_ranges.private_initial(position, state)
        first = self.storage.whole(loop.initial[loop.state.index(state)])
        if root is None or self.live_ranges.placed.get(root) is not first:
            return None
        return root if self.live_ranges.allocations[root] == alloc else None
