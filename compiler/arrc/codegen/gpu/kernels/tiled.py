"""Block tiling through shared memory, for any nest whose reads overlap or would not coalesce.

    for each tile of the space, in a block:
      copy what the tile reads to shared memory    (`footprints.py`, `shared_copies.py`)
      run its points, which read the copies

This serves stencils, convolutions, transposes, batches of small products and all-pairs sums. If
the last axis is reduced or scanned, the block goes along it in chunks, and a subwarp carries each
segment's total from one chunk to the next. Where a reduction has few segments, several blocks share
that axis (split-K), and the last to finish combines their totals.

`tile_sizes.py` chooses the sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial, reduce

from arrc.codegen.gpu.access_patterns import has_output
from arrc.codegen.gpu.coarsening import Tile, TileShape, Work, tile_loop
from arrc.codegen.gpu.kernels.histogram import Histograms
from arrc.codegen.gpu.kernels.tile_sizes import Tiling, carries, only_reduces
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Values, Variables
from arrc.codegen.gpu.shared_copies import Copy, Odometer, narrow
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tuning import BLOCK
from arrc.codegen.llvm import INT, WORD, Value, ceil_div
from arrc.codegen.strided import unravel
from arrc.ir import nodes as ir
from arrc.ir.traverse import walk


def launch_tiled(host: DeviceHost, statement: ir.Statement, tiling: Tiling) -> None:
    kernel, launched = Kernel(host, statement, "tiled"), tiling.blocks
    thread, op = kernel.thread, tiling.op
    spans = {result: each.span for each in walk(op.body) for result in each.results}
    copies = [Copy(kernel, layout, tiling.tile, spans) for layout in tiling.layouts]
    for copy in copies:
        thread.shared_reads |= {
            r.result: partial(copy.read, r.is_exact) for r in copy.footprint.reads
        }
    if has_output(op, ir.Hist):
        launched = host.code.min(launched, host.resident_threads // BLOCK)
    bins = Histograms(kernel, op, launched)
    subwarp = Subwarp(kernel.machine, kernel.capture(tiling.width))
    work = replace(
        thread.work(statement, op, subwarp, bins.update), shared_reads=thread.shared_reads
    )
    block = _Block(kernel, work, tiling, copies)
    with kernel.each_block(tiling.blocks) as number:
        (block.run_segments if carries(op) else block.run_points)(number)
    bins.flush()
    kernel.launch(launched)


class _Block:
    """The work of one block. A tile's `origin` is its first point, and its `sides` have 32 bits."""

    def __init__(self, kernel: Kernel, work: Work, tiling: Tiling, copies: list[Copy]) -> None:
        self.kernel, self.code, self.work = kernel, kernel.code, work
        self.tiling, self.copies = tiling, copies
        self.sizes = kernel.thread.values(work.op.space)
        self.tile, self.grid = ([*map(kernel.capture, v)] for v in (tiling.tile, tiling.grid))
        self.parts, self.share = kernel.capture(tiling.parts), kernel.capture(tiling.share)

    def origin(self, number: Value) -> list[Value]:
        return [k * side for k, side in zip(unravel(number, self.grid), self.tile)]

    def sides(self, origin: Values, ends: Values) -> list[Value]:
        code = self.code
        return [narrow(code, code.min(t, end - o)) for t, end, o in zip(self.tile, ends, origin)]

    @contextmanager
    def with_copies(self, origin: Values, sides: Values, is_first: Value | None) -> Iterator[None]:
        """Around the work on a tile. Unless it `is_first`, only the last axis has moved on."""
        machine = self.kernel.machine
        written = [copy for copy in self.copies if copy.footprint.is_written]
        machine.barrier()
        for copy in self.copies:
            copy.place(origin, sides)
            if copy in written:
                self.kernel.thread.held[copy.footprint.array] = copy.view()
                continue
            is_stale = None if copy.footprint.moves_along(-1) else is_first
            with nullcontext() if is_stale is None else self.code.when(is_stale):
                copy.fill()
        machine.barrier()
        yield
        if written:
            machine.barrier()
        for copy in written:
            copy.write_back()

    @contextmanager
    def each_segment(self, origin: Values, sides: Values) -> Iterator[list[Value]]:
        """A loop in which subwarps share a box's points. All threads make each of its rounds."""
        code, subwarp, machine = self.code, self.work.subwarp, self.kernel.machine
        width = narrow(code, subwarp.size)
        at_once = code.constant(INT, BLOCK) // width
        cursor = Odometer(code, sides, machine.thread_index() // width, at_once)
        with code.count(0, reduce(Value.__mul__, sides), at_once):
            has_work = cursor.is_inside()
            if not subwarp.is_single:
                subwarp.share_mask(has_work)
            with code.when(has_work):
                yield [first + code.resize(k, WORD) for first, k in zip(origin, cursor.get())]
            cursor.advance()

    def run_points(self, number: Value) -> None:
        sides = self.sides(origin := self.origin(number), self.sizes)
        with self.with_copies(origin, sides, None), self.each_segment(origin, sides) as point:
            Tile(self.work, TileShape(), point[:-1], point[-1], None)

    def run_segments(self, number: Value) -> None:
        """A subwarp has several segments only if one chunk is the whole of them."""
        code, work, shape = self.code, self.work, self.tiling.shape
        monoid, subwarp = work.monoid, work.subwarp
        tile = number // self.parts
        origin, first = self.origin(tile), (number - tile * self.parts) * self.share
        sides, end = self.sides(origin, self.sizes), code.min(first + self.share, self.sizes[-1])
        carried = Variables(code, monoid.neutral)
        with code.count(first, end, self.tile[-1]) as start:
            stop = code.min(start + self.tile[-1], end)
            copying = self.with_copies(
                [*origin, start], [*sides, narrow(code, stop - start)], start.eq(first)
            )
            with copying, self.each_segment(origin, sides) as outer:
                earlier = monoid.or_neutral(start > first, carried.get())
                step = subwarp.size * shape.points
                carried.set(tile_loop(work, shape, outer, start, stop, step, earlier=earlier))
                with code.when(stop.eq(end) & (self.parts <= 1) & subwarp.lane.eq(0)):
                    monoid.finish(outer, carried.get())
        if only_reduces(work.op):
            with code.when(self.parts > 1):
                self.combine_parts(number, carried.get(), origin, sides)

    def combine_parts(self, number: Value, total: Values, origin: Values, sides: Values) -> None:
        kernel, code, tiling = self.kernel, self.code, self.tiling
        monoid, subwarp, tile = self.work.monoid, self.work.subwarp, number // self.parts
        at_once, own = code.word(BLOCK) // subwarp.size, kernel.thread_index // subwarp.size
        room = kernel.host.code.select(tiling.parts > 1, tiling.blocks * BLOCK * monoid.bytes, 0)
        totals = kernel.scratch(room).address
        with code.when(subwarp.lane.eq(0)):
            monoid.store(total, totals, number * at_once + own)
        kernel.machine.fence()
        kernel.machine.barrier()
        is_last = kernel.is_last_block(tile, self.parts)
        with code.when(is_last), self.each_segment(origin, sides) as outer:
            combined, each = Variables(code, monoid.neutral), ceil_div(self.parts, subwarp.size)
            first = subwarp.lane * each
            with code.count(first, code.min(first + each, self.parts)) as part:
                row = (tile * self.parts + part) * at_once + own
                combined.set(
                    monoid.combine(combined.get(), monoid.load(totals, row, volatile=True))
                )
            _, whole = monoid.scan_lanes(subwarp, combined.get())
            with code.when(subwarp.lane.eq(0)):
                monoid.finish(outer, whole)
