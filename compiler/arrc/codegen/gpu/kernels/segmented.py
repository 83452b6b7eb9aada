"""The general kernel: teams sweep along the segments of the last axis.

The host picks from the sizes whether a segment gets a thread, part of a warp, a warp, a block or
several blocks. Where blocks share a reduction, the last to finish combines their totals, so that
one launch is enough.
"""

from __future__ import annotations

from arrc.codegen.gpu.access_patterns import has_output, reads_rows
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.fold import Values, Variables, is_ordered
from arrc.codegen.gpu.kernels.histogram import Bins
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.machine import BLOCK, WARP, WARPS
from arrc.codegen.gpu.subwarp import Team
from arrc.codegen.gpu.tile import Work, sweep, tile_shape
from arrc.codegen.llvm import BIT, INT, WORD, Code, Value, ceil_div
from arrc.codegen.records import COUNTER_COUNT, Device
from arrc.codegen.serial import finish
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir

# How many times over a kernel without reductions fills the device: short blocks balance best.
WAVES = 64
FOLDING_WAVES = 1
POINTS_PER_THREAD = 8
# A thread adds up no more tiles than this, which keeps sums of floats accurate.
LONGEST_RUNNING_TOTAL = 128


def team_size(code: Code, wanted: Value) -> Value:
    """The largest power of two up to `wanted` that a team can have."""
    return code.power_of_two_within(code.min(code.max(wanted, 1), WARP))


def _geometry(host: DeviceHost, op: ir.Parallel, points: int) -> tuple[Value, Value]:
    """The size of a team, whose members take `points` at once, and the teams per segment."""
    code, (*sizes, length) = host.code, host.values(op.space)
    segments, team = product(code, sizes), code.word(WARP)
    if sizes:
        *_, row, column = op.body.params
        wanted = length // points
        if not has_output(op, ir.Map, ir.Scan) and not reads_rows(
            op.body, row, {column}, host.held
        ):
            wanted = code.min(wanted, host.resident_threads * 2 // segments)
        team = team_size(code, wanted)
    if has_output(op, ir.Scan):
        return team, code.word(1)
    waves = FOLDING_WAVES if has_output(op, ir.Reduce, ir.Hist) else WAVES
    tiles = ceil_div(length, team * points)
    teams = code.max(code.min(host.resident_threads * waves // team // segments, tiles), 1)
    if not has_output(op, ir.Reduce):
        return team, teams
    teams = code.max(teams, tiles // LONGEST_RUNNING_TOTAL)
    whole_blocks = (teams + WARPS - 1) & -WARPS
    if not sizes:
        return team, whole_blocks
    shares = (teams >= WARPS // 2) & team.eq(WARP) & (segments <= COUNTER_COUNT)
    return team, code.select(shares, whole_blocks, 1)


def launch_segments(host: DeviceHost, statement: ir.Statement, op: ir.Parallel) -> None:
    shape = tile_shape(op, POINTS_PER_THREAD)
    team_size, teams = _geometry(host, op, shape.points)
    segments = product(host.code, host.values(op.space[:-1]))
    threads = segments * teams * team_size
    blocks = ceil_div(threads, BLOCK)

    kernel = Kernel(host, statement)
    code, thread = kernel.code, kernel.thread
    team, per_segment = Team(kernel.machine, kernel.take(team_size)), kernel.take(teams)
    *sizes, length = thread.values(op.space)
    launched = blocks
    if has_output(op, ir.Hist):
        launched = host.code.min(blocks, host.resident_threads // BLOCK)
    work = thread.work(statement, op, team, lambda output, values: bins.update(output, values))
    totals = _Totals(kernel, work, teams, blocks) if has_output(op, ir.Reduce) else None
    bins = Bins(kernel, op, launched)
    launched = Arena(kernel, op).provide(launched, threads if sizes else host.value(op.space[0]))

    tile = team.size * shape.points
    with kernel.each_block(blocks) as block:
        number = (block * BLOCK + kernel.thread_index) // team.size
        segment = number // per_segment if sizes else code.word(0)
        part = number - segment * per_segment
        has_work = segment < kernel.take(segments) if sizes else part < per_segment
        if sizes and work.fold.types:
            team.in_step_with(has_work)
        with code.when(has_work):
            outer = unravel(segment, sizes)
            if is_ordered(op):
                share = ceil_div(ceil_div(length, tile), per_segment) * tile
                bounds = part * share, code.min((part + 1) * share, length), tile
            else:
                bounds = part * tile, length, per_segment * tile
            total = sweep(work, shape, outer, *bounds)
            if totals:
                totals.deliver(total, outer, segment, block)
    bins.flush()
    kernel.launch(launched)


class _Totals:
    """Combines the totals of the teams of a segment: one team, or the warps of whole blocks."""

    def __init__(self, kernel: Kernel, work: Work, teams: Value, blocks: Value) -> None:
        self.kernel, self.work, self.code = kernel, work, kernel.code
        self.blocks = kernel.take(teams // WARPS)
        self.table = kernel.shared(WARPS * work.fold.bytes)
        room = kernel.host.code.select(teams > WARPS, blocks * work.fold.bytes, 0)
        self.partials = kernel.scratch(room).address
        self.counters = kernel.of_device(Device.COUNTERS)

    def deliver(self, total: Values, outer: Values, segment: Value, block: Value) -> None:
        code = self.code
        result, is_writer = Variables(code, total), code.slot(self.work.team.rank.eq(0))
        with code.when(self.blocks > 0):
            result.set(self._of_block(total))
            is_writer.set(self.kernel.is_first_thread)
            with code.when(self.blocks > 1):
                is_last = self._hand_in(result.get(), segment, block)
                is_writer.set(self.kernel.is_first_thread & is_last)
                with code.when(is_last):
                    result.set(self._of_segment(segment))
        with code.when(is_writer.get()):
            for channel, values in self.work.fold.parts(result.get()):
                finish(self.work.thread, channel, outer, values)

    def _of_block(self, of_warp: Values) -> Values:
        _, total = self.work.fold.across_block(self.work.team, of_warp, self.table)
        self.kernel.machine.barrier()
        return total

    def _hand_in(self, total: Values, segment: Value, block: Value) -> Value:
        """Publishes a block's total, and tells whether it was the segment's last."""
        code, machine = self.code, self.kernel.machine
        is_last = code.slot(code.constant(BIT, 0))
        with code.when(self.kernel.is_first_thread):
            self.work.fold.store(total, self.partials, block)
            machine.fence()
            counter = code.offset(self.counters, segment, INT)
            earlier = code.atomic("add", counter, code.constant(INT, 1))
            with code.when(code.resize(earlier, WORD).eq(self.blocks - 1)):
                code.store(code.constant(INT, 0), counter)
                machine.fence()
                is_last.set(1)
        return machine.any_in_block(is_last.get())

    def _of_segment(self, segment: Value) -> Values:
        code, fold = self.code, self.work.fold
        total, share = Variables(code, fold.neutral), ceil_div(self.blocks, BLOCK)
        first = self.kernel.thread_index * share
        with code.count(first, code.min(first + share, self.blocks)) as block:
            partial = fold.load(self.partials, segment * self.blocks + block, volatile=True)
            total.set(fold.combine(total.get(), partial))
        return self._of_block(fold.across_team(self.work.team, total.get())[1])
