"""Segmented reductions and scans, maps, scatters and histograms: the general kernel.

Subwarps loop over the tiles of each segment. The host picks from the sizes whether a segment gets
a thread, part of a warp, a warp, a block or several blocks:

    map sum, of 1,000,000 rows of 3      a thread for each row
    map sum, of 3 rows of 1,000,000      many blocks for each row

Where blocks share a reduction, each counts itself done with an atomic, and the last to finish
combines their totals (CUDA's "threadFenceReduction"), so that one launch is enough.
"""

from __future__ import annotations

from functools import partial

from arrc.codegen.gpu import tuning
from arrc.codegen.gpu.access_patterns import has_output, prefetchable_reads, reads_rows
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.coarsening import Work, tile_loop, tile_shape
from arrc.codegen.gpu.kernels.histogram import Histograms
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Values, Variables, is_ordered
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.thread import Thread
from arrc.codegen.gpu.tuning import BLOCK, WARP, WARPS
from arrc.codegen.llvm import Code, Value, ceil_div
from arrc.codegen.records import COUNTER_COUNT
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir


def subwarp_size(code: Code, wanted: Value) -> Value:
    """The largest power of two up to `wanted` that a subwarp can have."""
    return code.power_of_two_within(code.min(code.max(wanted, 1), WARP))


def _geometry(host: DeviceHost, op: ir.Parallel, points: int) -> tuple[Value, Value]:
    """The size of a subwarp whose lanes take `points` at once, and how many share a segment."""
    code, (*sizes, length) = host.code, host.values(op.space)
    segments, subwarp = product(code, sizes), code.word(WARP)
    if sizes:
        *_, row, column = op.body.params
        wanted = length // points
        if not (has_output(op, ir.Map, ir.Scan) or reads_rows(op.body, row, {column}, host.held)):
            wanted = code.min(wanted, host.resident_threads * tuning.OVERSUBSCRIPTION // segments)
        subwarp = subwarp_size(code, wanted)
    if has_output(op, ir.Scan):
        return subwarp, code.word(1)
    waves = tuning.REDUCTION_WAVES if has_output(op, ir.Reduce, ir.Hist) else tuning.WAVES
    tiles = ceil_div(length, subwarp * points)
    subwarps = code.max(code.min(host.resident_threads * waves // subwarp // segments, tiles), 1)
    if not has_output(op, ir.Reduce):
        return subwarp, subwarps
    subwarps = code.max(subwarps, tiles // tuning.LONGEST_RUNNING_TOTAL)
    whole_blocks = (subwarps + WARPS - 1) & -WARPS
    if not sizes:
        return subwarp, whole_blocks
    shares = (subwarps >= WARPS // 2) & subwarp.eq(WARP) & (segments <= COUNTER_COUNT)
    return subwarp, code.select(shares, whole_blocks, 1)


def launch_segmented(host: DeviceHost, statement: ir.Statement, op: ir.Parallel) -> None:
    shape = tile_shape(op, tuning.POINTS_PER_THREAD)
    width, subwarps = _geometry(host, op, shape.points)
    segments = product(host.code, host.values(op.space[:-1]))
    threads = segments * subwarps * width
    blocks = ceil_div(threads, BLOCK)

    kernel = Kernel(host, statement, "general")
    code, thread = kernel.code, kernel.thread
    subwarp, per_segment = Subwarp(kernel.machine, kernel.capture(width)), kernel.capture(subwarps)
    *sizes, length = thread.values(op.space)
    launched = blocks
    if has_output(op, ir.Hist):
        launched = host.code.min(blocks, host.resident_threads // BLOCK)
    work = thread.work(statement, op, subwarp, lambda output, values: bins.update(output, values))
    totals = _Totals(kernel, work, subwarps, blocks) if has_output(op, ir.Reduce) else None
    bins = Histograms(kernel, op, launched)
    launched = Arena(kernel, op).reserve(launched, threads if sizes else host.value(op.space[0]))

    tile = subwarp.size * shape.points
    with kernel.each_block(blocks) as block:
        number = (block * BLOCK + kernel.thread_index) // subwarp.size
        segment = number // per_segment if sizes else code.word(0)
        part = number - segment * per_segment
        has_work = segment < kernel.capture(segments) if sizes else part < per_segment
        if sizes and work.monoid.types:
            subwarp.share_mask(has_work)
        with code.when(has_work):
            outer = unravel(segment, sizes)
            if is_ordered(op):
                share = ceil_div(ceil_div(length, tile), per_segment) * tile
                bounds = part * share, code.min((part + 1) * share, length), tile
            else:
                bounds = part * tile, length, per_segment * tile
            end = None if _is_bounded(op) else code.label()
            poll = partial(_poll, thread, work, end)
            total = tile_loop(work, shape, outer, *bounds, poll, end)
            if totals:
                totals.deliver(total, outer, segment, block)
    bins.flush()
    kernel.launch(launched)


def _is_bounded(op: ir.Parallel) -> bool:
    """Whether a thread's share of a segment is limited: by an array's size, or by `_geometry`."""
    if has_output(op, ir.Map, ir.Scan) or prefetchable_reads(op):
        return True
    return len(op.space) == 1 and has_output(op, ir.Reduce) and not has_output(op, ir.Hist)


def _poll(thread: Thread, work: Work, end: str | None) -> None:
    """A thread that is stopped leaves only its loop, so that it still meets the others after it."""
    if end:
        abandon, thread.abandon = thread.abandon, end
        with thread.as_lane_of(work.subwarp if is_ordered(work.op) else thread.subwarp):
            thread.poll_along(work.op, len(work.op.space) - 1)
        thread.abandon = abandon


class _Totals:
    """Combines a segment's totals, which come from one subwarp or from whole blocks."""

    def __init__(self, kernel: Kernel, work: Work, subwarps: Value, blocks: Value) -> None:
        self.kernel, self.work, self.code = kernel, work, kernel.code
        self.blocks = kernel.capture(subwarps // WARPS)
        self.table = kernel.shared(WARPS * work.monoid.bytes)
        room = kernel.host.code.select(subwarps > WARPS, blocks * work.monoid.bytes, 0)
        self.partials = kernel.scratch(room).address

    def deliver(self, total: Values, outer: Values, segment: Value, block: Value) -> None:
        code = self.code
        result, is_writer = Variables(code, total), code.slot(self.work.subwarp.lane.eq(0))
        with code.when(self.blocks > 0):
            result.set(self._of_block(total))
            is_writer.set(self.kernel.is_first_thread)
            with code.when(self.blocks > 1):
                is_last = self._publish(result.get(), segment, block)
                is_writer.set(self.kernel.is_first_thread & is_last)
                with code.when(is_last):
                    result.set(self._of_segment(segment))
        with code.when(is_writer.get()):
            self.work.monoid.finish(outer, result.get())

    def _of_block(self, of_warp: Values) -> Values:
        _, total = self.work.monoid.scan_warps(self.work.subwarp, of_warp, self.table)
        self.kernel.machine.barrier()
        return total

    def _publish(self, total: Values, segment: Value, block: Value) -> Value:
        """Publishes a block's total, and tells whether it was the segment's last."""
        with self.code.when(self.kernel.is_first_thread):
            self.work.monoid.store(total, self.partials, block)
        return self.kernel.is_last_block(segment, self.blocks)

    def _of_segment(self, segment: Value) -> Values:
        code, monoid = self.code, self.work.monoid
        total, share = Variables(code, monoid.neutral), ceil_div(self.blocks, BLOCK)
        first = self.kernel.thread_index * share
        with code.count(first, code.min(first + share, self.blocks)) as block:
            loaded = monoid.load(self.partials, segment * self.blocks + block, volatile=True)
            total.set(monoid.combine(total.get(), loaded))
        return self._of_block(monoid.scan_lanes(self.work.subwarp, total.get())[1])
