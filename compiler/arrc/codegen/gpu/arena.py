"""Memory for the arrays that a kernel's threads and teams make.

Each allocation in the code has its own places, as many as can be alive at once, so that nothing
is searched or shared at run time. A small place is on the stack. One whose size only the thread
knows gets the call's `ARENA_BYTES`, and if that is too little, the call is repeated with more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from arrc.codegen.emitter import NULL
from arrc.codegen.gpu.launch import Kernel
from arrc.codegen.gpu.machine import BLOCK
from arrc.codegen.llvm import Value, ceil_div
from arrc.codegen.records import Call, Cause, Record
from arrc.codegen.strided import Buffer
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Const

STACK_BYTES = 512
BUDGET = 1 << 29  # Fewer blocks are launched rather than take more.
LARGEST_PLACE = 1 << 40  # Beyond any device, yet far from overflowing.


@dataclass(frozen=True, slots=True)
class _Site:
    statement: ir.Statement
    extents: tuple[ir.Extent, ...]
    copies: int
    of_team: bool

    @property
    def constant_size(self) -> int | None:
        sizes = []
        for extent in self.extents:
            dims = [max(0, dim.value) for dim in extent.shape if isinstance(dim, Const)]
            if len(dims) < len(extent.shape):
                return None
            sizes.append(extent.element.size * math.prod(dims))
        return max(sizes)


class Arena:
    """`team` is the host's value for the size of a team that runs the body in step, if one does."""

    def __init__(self, kernel: Kernel, op: ir.Parallel, team: Value | None = None) -> None:
        self.kernel, self._code = kernel, kernel.host.code
        self._team = self._code.word(1) if team is None else team
        self._bytes = {False: self._code.word(0), True: self._code.word(0)}
        self._places: list[tuple[_Site, Value, Value]] = []
        self._in_operators = False
        for block in bodies_of(op):
            for site in self._sites(block, 1, team is not None and block is op.body):
                self._plan(site)
                self._in_operators |= block is not op.body

    def _sites(self, block: ir.Body, copies: int, of_team: bool) -> Iterator[_Site]:
        owners = self.kernel.host.unit.ownership.owners
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.Alloc):
                yield _Site(statement, op.extents, copies, of_team)
            carried = len(owners.intersection(op.state)) if isinstance(op, ir.Loop) else 0
            for inner in bodies_of(op):
                in_step = of_team and not isinstance(op, ir.Parallel)
                yield from self._sites(inner, copies + carried, in_step)

    def _plan(self, site: _Site) -> None:
        host, size = self.kernel.host, site.constant_size
        if size is not None and size <= STACK_BYTES and not site.of_team:
            code, size = self.kernel.code, size + 15 & -16
            self._offer(site, code.stack(size * site.copies), code.word(size))
            return
        if self._is_sized_by_host(site):
            wanted = host.byte_count(site.extents)
        else:
            wanted = host.record.get(Call.ARENA_BYTES)
        room = (self._code.min(wanted, LARGEST_PLACE) + 15) & -16
        self._places.append((site, self._bytes[site.of_team], room))
        self._bytes[site.of_team] += room * site.copies

    def _is_sized_by_host(self, site: _Site) -> bool:
        dims = (dim for extent in site.extents for dim in extent.shape)
        return all(isinstance(dim, Const) or dim in self.kernel.host.held for dim in dims)

    def provide(self, blocks: Value, busy_threads: Value) -> Value:
        """Gives the sites their memory; the result is how many of the blocks to launch."""
        if not self._places:
            return blocks
        kernel, host, code = self.kernel, self._code, self.kernel.code
        teams_bytes = self._bytes[True] * (host.word(BLOCK) // self._team)
        in_shared = kernel.fits_in_shared(teams_bytes)
        per_block = self._bytes[False] * BLOCK + host.select(in_shared, 0, teams_bytes)
        blocks = host.min(blocks, host.max(host.word(BUDGET) // host.max(per_block, 1), 1))
        # A thread without a point of its own still helps to combine those of others.
        threads = blocks * BLOCK if self._in_operators else host.min(blocks * BLOCK, busy_threads)
        thread, team = kernel.block_index * BLOCK + kernel.thread_index, kernel.take(self._team)
        own, common = kernel.take(self._bytes[False]), kernel.take(self._bytes[True])
        far = host.select(in_shared, 0, self._bytes[True] * ceil_div(threads, self._team))
        near = kernel.shared(host.select(in_shared, teams_bytes, 0))
        starts = {
            False: code.offset(kernel.scratch(self._bytes[False] * threads).address, thread * own),
            True: code.select(
                kernel.take(in_shared),
                code.offset(near, kernel.thread_index // team * common),
                code.offset(kernel.scratch(far).address, thread // team * common),
            ),
        }
        for site, offset, room in self._places:
            first = code.offset(starts[site.of_team], kernel.take(offset))
            self._offer(site, first, kernel.take(room))
        return blocks

    def _offer(self, site: _Site, first: Value, room: Value) -> None:
        code = self.kernel.code
        references = Record(code, code.stack(8 * site.copies))
        for copy in range(site.copies):
            references.set(copy, 0)
        allocate = partial(self._allocate, site, first, room, references)
        self.kernel.thread.allocators[site.statement] = allocate

    def _allocate(
        self, site: _Site, first: Value, room: Value, references: Record, size: Value
    ) -> Buffer:
        thread, code = self.kernel.thread, self.kernel.code
        if not self._is_sized_by_host(site):
            with code.when(size > room, rarely=True):
                thread.report(Cause.ARENA_TOO_SMALL, [size])
                code.jump(thread.abandon)
        if site.copies == 1:
            return Buffer(NULL, first)
        free = code.word(0)
        for copy in range(1, site.copies):
            free = code.select(references.get(copy).eq(0), copy, free)
        references.set(free, 1)
        return Buffer(references.at(free), code.offset(first, free * room))
