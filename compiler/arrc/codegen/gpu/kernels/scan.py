"""Single-pass scan with decoupled look-back (Merrill and Garland, 2016), for scans and filters.

Blocks take tiles in order. Each publishes its tile's own total (its aggregate) at once. It then
looks back over earlier tiles, combining their aggregates until it meets one that has published
the total of everything up to its end (its prefix), and publishes its own prefix.

    tile          0          1             2             3
    published     prefix 7   aggregate 2   aggregate 5   (looks back: 7 + 2 + 5)

Every 32 bits of a total share a 64-bit word with a tag that says which of the two it is, so a
reader needs no fence, only tags that agree.
"""

from __future__ import annotations

from enum import IntEnum

from arrc.codegen.emitter import NULL, conjunction
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.coarsening import Tile, Work, tile_shape
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Values, Variables, carried_types
from arrc.codegen.gpu.subwarp import Subwarp, from_words, to_words
from arrc.codegen.gpu.tuning import BLOCK, SCAN_POINTS_PER_THREAD, SCAN_RESIDENT_BLOCKS, WARP, WARPS
from arrc.codegen.llvm import BIT, INT, WORD, Value, ceil_div
from arrc.codegen.records import Record
from arrc.codegen.serial import finish
from arrc.codegen.strided import View, product, unravel
from arrc.ir import nodes as ir
from arrc.ir.types import I64


class Tag(IntEnum):
    """What a tile has published: nothing yet, its own total, or the total up to its end."""

    INVALID = 0
    AGGREGATE = 1
    PREFIX = 2


def launch_scan(host: DeviceHost, statement: ir.Statement, op: ir.Parallel) -> list[Value]:
    """Gives the number of elements that each filter has kept."""
    points = SCAN_POINTS_PER_THREAD >> (len(op.body.results) - 1).bit_length()
    shape = tile_shape(op, max(4, points))
    *sizes, length = host.values(op.space)
    per_segment = ceil_div(length, BLOCK * shape.points)
    tiles = product(host.code, sizes) * per_segment

    kernel = Kernel(host, statement, "look-back")
    code, thread, machine = kernel.code, kernel.thread, kernel.machine
    work = thread.work(statement, op, Subwarp(machine, code.word(WARP)), thread.bin)
    monoid, states = work.monoid, _TileStates(kernel, work, tiles)
    table = kernel.shared((WARPS + 1) * monoid.bytes)
    filters = [channel for channel in monoid.channels if isinstance(channel.output, ir.Filter)]
    counts = kernel.scratch(host.code.word(8 * len(filters)))
    # Any block may get any tile, so only a lone block is sure to have idle threads.
    busy_threads = host.code.select(tiles > 1, tiles * BLOCK, length)
    launched = Arena(kernel, op).reserve(tiles, busy_threads)
    last, warp = kernel.capture(per_segment) - 1, kernel.thread_index // WARP
    *sizes, length = thread.values(op.space)

    with kernel.each_block(tiles):
        number = states.next_tile()
        segment = number // (last + 1) if sizes else code.word(0)
        part, outer = number - segment * (last + 1), unravel(segment, sizes)
        tile = Tile(work, shape, outer, (part * WARPS + warp) * (WARP * shape.points), length)
        before_warp, own = monoid.scan_warps(work.subwarp, tile.lanes_total(), table)
        with code.when(warp.eq(0)):
            before_tile, so_far = states.link(number, part, own)
            with code.when(kernel.is_first_thread):
                monoid.store(before_tile, table, WARPS)
            with code.when(kernel.is_first_thread & part.eq(last)):
                for channel, total in monoid.parts(so_far):
                    if channel in filters:
                        Record(code, counts.address).set(filters.index(channel), total[0])
                    else:
                        finish(thread, channel, outer, total)
        machine.barrier()
        tile.deliver_prefixes(monoid.combine(monoid.load(table, WARPS), before_warp))
    is_light = shape.runs > 1 and len(monoid.types) == 1
    scratch = kernel.launch(launched, resident_blocks=SCAN_RESIDENT_BLOCKS if is_light else 1)
    addresses = (host.code.offset(scratch, counts.offset + 8 * k) for k in range(len(filters)))
    return [host.read(View(I64, NULL, address, (), ())) for address in addresses]


class _TileStates:
    """The tiles' published totals, after a word that counts the tiles that have been taken."""

    def __init__(self, kernel: Kernel, work: Work, tiles: Value) -> None:
        self.kernel, self.code = kernel, kernel.code
        self.monoid, self.warp = work.monoid, work.subwarp
        types = [t for output in work.op.outputs for t in carried_types(output)]
        self._width = sum(1 + (t.size > 4) for t in types)
        size = (tiles * self._width + 1) * 8
        self._words = Record(self.code, kernel.scratch(size, cleared=True).address)
        self._ticket = kernel.shared(8)

    def next_tile(self) -> Value:
        """Tiles go to blocks in the order that they start, so none waits for one yet to start."""
        code = self.code
        with code.when(self.kernel.is_first_thread):
            code.store(code.atomic("add", self._words.address, code.word(1)), self._ticket)
        self.kernel.machine.barrier()
        return code.load(WORD, self._ticket)

    def link(self, tile: Value, part: Value, own: Values) -> tuple[Values, Values]:
        """For one warp: the total of the segment's tiles before this one, and with it."""
        before = Variables(self.code, self.monoid.neutral)
        with self.code.when(part > 0):
            self._publish(tile, Tag.AGGREGATE, own)
            self._look_back(tile, tile - part, before)
        so_far = self.monoid.combine(before.get(), own)
        self._publish(tile, Tag.PREFIX, so_far)
        return before.get(), so_far

    def _publish(self, tile: Value, tag: Tag, total: Values) -> None:
        with self.code.when(self.warp.lane.eq(0)):
            for k, word in enumerate(to_words(self.code, total)):
                tagged = self.code.resize(word, WORD) | tag << 32
                self._words.set(tile * self._width + k + 1, tagged, volatile=True)

    def _await(self, tile: Value) -> tuple[Value, Values]:
        """Whether a tile has published a prefix, and what it has published."""
        code = self.code
        with code.forever() as done:
            start = tile * self._width + 1
            words = [self._words.get(start + k, volatile=True) for k in range(self._width)]
            tag, *others = (word >> 32 for word in words)
            whole = conjunction([tag.ne(Tag.INVALID), *(tag.eq(other) for other in others)])
            code.jump_if(~self.warp.any(~whole), done)
            self.kernel.machine.pause()
        payload = [code.resize(word, INT) for word in words]
        return tag.eq(Tag.PREFIX), from_words(code, payload, self.monoid.neutral)

    def _look_back(self, tile: Value, first: Value, before: Variables) -> None:
        """Each lane takes one of the tiles before, until one of them has a prefix."""
        code, monoid, warp = self.code, self.monoid, self.warp
        end = code.slot(tile)
        with code.forever() as done:
            is_prefix, total = self._await(code.max(end.get() - WARP + warp.lane, first))
            prefixes = warp.ballot(is_prefix)
            nearest = WARP - 1 - code.call("llvm.ctlz.i32", INT, prefixes, code.constant(BIT, 0))
            counts = code.resize(warp.lane, INT) >= nearest
            _, window = monoid.scan_lanes(warp, monoid.or_neutral(counts, total))
            before.set(monoid.combine(window, before.get()))
            code.jump_if(prefixes.ne(0), done)
            end.set(end.get() - WARP)
