"""Allocation hoisting (Futhark's "memory expansion"): memory for arrays made inside a kernel.

    parallel i < n:                 arena = alloc (threads * m)
      b = alloc m; ...        ->    parallel i < n:
                                      b = arena + thread * m; ...

Each allocation site has its own region, with a copy for each buffer that can be live at once, so
nothing is searched or locked at run time. A small region is on the stack, and a subwarp's is in
shared memory if it fits. Where only the thread knows the size, the region has the call's
`ARENA_BYTES`; if that is too little, the kernel reports it and the call is repeated with more.
The functions that a thread calls share one such region, as a heap (`heap.py`).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from arrc.codegen.calling import CONTEXT_WORDS
from arrc.codegen.emitter import NULL
from arrc.codegen.gpu.access_patterns import calls_with_arrays
from arrc.codegen.gpu.heap import start_heap
from arrc.codegen.gpu.launch import Kernel
from arrc.codegen.gpu.tuning import ARENA_BUDGET, BLOCK, STACK_BYTES
from arrc.codegen.llvm import Value, ceil_div
from arrc.codegen.records import Call, Cause, Record
from arrc.codegen.strided import Buffer
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Const

LARGEST_REGION = 1 << 40  # Beyond any device, yet far from overflowing.


@dataclass(frozen=True, slots=True)
class _Site:
    """An `Alloc`. `copies` of its buffer can be live at once, in a thread or in a subwarp."""

    statement: ir.Statement
    extents: tuple[ir.Extent, ...]
    copies: int
    of_subwarp: bool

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
    """The arena of one kernel. If subwarps run its body in lockstep, `width` is their size."""

    def __init__(self, kernel: Kernel, op: ir.Parallel, width: Value | None = None) -> None:
        self.kernel, self._code = kernel, kernel.host.code
        self._width = self._code.word(1) if width is None else width
        self._bytes = {False: self._code.word(0), True: self._code.word(0)}
        self._regions: list[tuple[_Site, Value, Value]] = []
        self._in_operators = False
        for body in bodies_of(op):
            for site in self._sites(body, 1, width is not None and body is op.body):
                self._plan(site)
                self._in_operators |= body is not op.body
        self._heap: tuple[Value, Value] | None = None
        if callers := [body for body in bodies_of(op) if calls_with_arrays(body)]:
            self._in_operators |= callers != [op.body]
            self._heap = self._bytes[False], self._room(kernel.host.record.get(Call.ARENA_BYTES))
            self._bytes[False] += self._heap[1]

    def _sites(self, body: ir.Body, copies: int, of_subwarp: bool) -> Iterator[_Site]:
        owners = self.kernel.host.unit.ownership.owners
        for statement in body.statements:
            op = statement.op
            if isinstance(op, ir.Alloc):
                yield _Site(statement, op.extents, copies, of_subwarp)
            carried = len(owners.intersection(op.state)) if isinstance(op, ir.Loop) else 0
            for inner in bodies_of(op):
                lockstep = of_subwarp and not isinstance(op, ir.Parallel)
                yield from self._sites(inner, copies + carried, lockstep)

    def _plan(self, site: _Site) -> None:
        host, size = self.kernel.host, site.constant_size
        if size is not None and size <= STACK_BYTES and not site.of_subwarp:
            code, size = self.kernel.code, size + 15 & -16
            self._install(site, code.stack(size * site.copies), code.word(size))
            return
        if self._is_sized_by_host(site):
            wanted = host.byte_count(site.extents)
        else:
            wanted = host.record.get(Call.ARENA_BYTES)
        room = self._room(wanted)
        self._regions.append((site, self._bytes[site.of_subwarp], room))
        self._bytes[site.of_subwarp] += room * site.copies

    def _room(self, wanted: Value) -> Value:
        return (self._code.min(wanted, LARGEST_REGION) + 15) & -16

    def _is_sized_by_host(self, site: _Site) -> bool:
        dims = (dim for extent in site.extents for dim in extent.shape)
        return all(isinstance(dim, Const) or dim in self.kernel.host.held for dim in dims)

    def reserve(self, blocks: Value, busy_threads: Value) -> Value:
        """Gives the sites their memory, and returns how many blocks it can serve at once."""
        if not (self._regions or self._heap):
            return blocks
        kernel, host, code = self.kernel, self._code, self.kernel.code
        common_bytes = self._bytes[True] * (host.word(BLOCK) // self._width)
        in_shared = kernel.fits_in_shared(common_bytes)
        per_block = self._bytes[False] * BLOCK + host.select(in_shared, 0, common_bytes)
        blocks = host.min(blocks, host.max(host.word(ARENA_BUDGET) // host.max(per_block, 1), 1))
        # A thread without a point of its own still helps to combine those of others.
        threads = blocks * BLOCK if self._in_operators else host.min(blocks * BLOCK, busy_threads)
        thread = kernel.block_index * BLOCK + kernel.thread_index
        width = kernel.capture(self._width)
        own, common = kernel.capture(self._bytes[False]), kernel.capture(self._bytes[True])
        far = host.select(in_shared, 0, self._bytes[True] * ceil_div(threads, self._width))
        near = kernel.shared(host.select(in_shared, common_bytes, 0))
        starts = {
            False: code.offset(kernel.scratch(self._bytes[False] * threads).address, thread * own),
            True: code.select(
                kernel.capture(in_shared),
                code.offset(near, kernel.thread_index // width * common),
                code.offset(kernel.scratch(far).address, thread // width * common),
            ),
        }
        for site, offset, room in self._regions:
            first = code.offset(starts[site.of_subwarp], kernel.capture(offset))
            self._install(site, first, kernel.capture(room))
        if self._heap:
            offset, room = map(kernel.capture, self._heap)
            kernel.thread.heap = Record(code, code.stack(8 * CONTEXT_WORDS))
            start_heap(kernel.thread.heap, code.offset(starts[False], offset), room)
        return blocks

    def _install(self, site: _Site, first: Value, room: Value) -> None:
        """Makes the site allocate from its copies, which lie `room` bytes apart from `first`."""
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
