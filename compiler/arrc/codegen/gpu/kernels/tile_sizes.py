"""Tile size selection for `tiled.py`: whether to copy to shared memory, and how much.

The reads decide whether the kernel is compiled: they must overlap, be shared by threads in a loop,
or run across the lanes. At each launch the host then grows a tile, whose sides double in turn while
its footprints fit, and judges whether that tile pays.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from arrc.codegen.gpu import tuning
from arrc.codegen.gpu.access_patterns import calls_with_arrays, has_output
from arrc.codegen.gpu.coarsening import TileShape, tile_shape
from arrc.codegen.gpu.footprints import Footprint, footprints, transposed_outputs
from arrc.codegen.gpu.kernels.nested import suits_subwarps
from arrc.codegen.gpu.kernels.segmented import subwarp_size
from arrc.codegen.gpu.launch import DeviceHost
from arrc.codegen.gpu.monoid import Values, Variables
from arrc.codegen.gpu.shared_copies import Layout
from arrc.codegen.gpu.tuning import BLOCK, WARP
from arrc.codegen.llvm import BIT, WORD, Value, ceil_div
from arrc.codegen.records import COUNTER_COUNT
from arrc.codegen.strided import product
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, may
from arrc.ir.types import Const


def carries(op: ir.Parallel) -> bool:
    return has_output(op, ir.Reduce, ir.Scan)


def only_reduces(op: ir.Parallel) -> bool:
    return all(isinstance(output, ir.Reduce) for output in op.outputs)


def tiling_for(host: DeviceHost, op: ir.Parallel) -> Tiling | None:
    """None if the operation has no use for shared memory at any size."""
    if len(op.space) <= carries(op) or has_output(op, ir.Filter, ir.InPlace) or not op.outputs:
        return None
    if may(op, Effect.ALLOCATES) or calls_with_arrays(op.body) or _is_small(op):
        return None
    found, written = footprints(op, host.held), transposed_outputs(op, host.held)
    is_reused = _is_shared(op, found) or any(_overlaps(op, each) for each in found)
    is_strided = (written or any(map(_is_strided, found))) and not suits_subwarps(op)
    copied = [each for each in found if only_reduces(op) or not _is_streamed(each)] + written
    if not (is_reused or is_strided) or len(copied) > tuning.MOST_COPIES:
        return None
    tiling = Tiling(host, op, copied)
    if only_reduces(op) and not is_reused:
        # With more columns to sum, the general kernel gives each a thread, and coalesces too.
        tiling.pays &= tiling.segments <= host.resident_threads
    return tiling


def _is_small(op: ir.Parallel) -> bool:
    sizes = op.space[: -1 if carries(op) else None]
    least = tuning.FEWEST_TILED_THREADS // (WARP if carries(op) else 1)
    return math.prod(size.value if isinstance(size, Const) else least for size in sizes) < least


def _is_strided(footprint: Footprint) -> bool:
    """Whether neighbouring points read different rows, more of which is read as well."""
    *others, fastest = footprint.order
    reads_more = any(footprint.steps[fastest]) or footprint.loops_in(fastest)
    across = any(footprint.steps[dimension][-1] for dimension in others)
    return across and not footprint.steps[fastest][-1] and (reads_more or len(footprint.reads) > 2)


def _overlaps(op: ir.Parallel, footprint: Footprint) -> bool:
    """Whether it is a stencil's: many reads near a point, or a loop over those."""
    for dimension, steps in enumerate(footprint.steps):
        if any(steps) and footprint.loops_in(dimension):
            return True
        if carries(op) and steps[-1] and any(steps[:-1]):
            return True
        offsets = {read.subscripts[dimension].constant for read in footprint.reads}
        if any(steps) and len(offsets) > 1 and len(footprint.reads) >= tuning.STENCIL_READS:
            return True
    return False


def _is_shared(op: ir.Parallel, found: Sequence[Footprint]) -> bool:
    """Whether threads loop over the same elements, and these are most of what their loops read."""
    outer = range(len(op.space) - carries(op))
    looped = [f for f in found if f.has_loop or (carries(op) and f.moves_along(-1))]
    once = [
        footprint
        for footprint in looped
        if all(map(footprint.moves_along, range(len(op.space))))
        and all(all(map(read.uses, read.loops)) for read in footprint.reads)
    ]
    return 2 * len(once) < len(looped) and any(not all(map(f.moves_along, outer)) for f in looped)


def _is_streamed(footprint: Footprint) -> bool:
    """Whether each element is read once, and its neighbour by the next point."""
    steps = footprint.steps[footprint.order[-1]]
    is_whole = all(map(footprint.moves_along, range(len(steps))))
    return is_whole and abs(steps[-1]) == 1 and len(footprint.reads) == 1 and not footprint.has_loop


class Tiling:
    """The host's values for one launch: the sides of a `tile`, and the `grid` of tiles.

    A *segment* here is a point, if nothing is carried. It gets a subwarp of `width` lanes. Where
    the segments of a reduction are too few, each is cut into `parts` of `share` points.
    """

    def __init__(self, host: DeviceHost, op: ir.Parallel, copied: Sequence[Footprint]) -> None:
        self.op, self._code = op, host.code
        code, self._sizes = host.code, host.values(op.space)
        self.layouts = [Layout(host, footprint) for footprint in copied]
        axes, length = len(op.space) - carries(op), self._sizes[-1]
        self.segments = product(code, self._sizes[:axes])
        self.shape, self.width = TileShape(), code.word(1)
        self.parts, self.share = code.word(1), length
        enough_blocks = host.processors * tuning.TILES_PER_PROCESSOR
        if only_reduces(op):
            self.width = subwarp_size(code, code.min(code.word(BLOCK) // self.segments, length))
            self._split(length, ceil_div(enough_blocks, ceil_div(self.segments, BLOCK)))
        elif carries(op):
            self.shape = tile_shape(op, tuning.POINTS_IN_NEST)
            self.width = subwarp_size(code, length // self.shape.points)
        chunk = code.max(self.width * self.shape.points, tuning.SHORTEST_CHUNK)
        first_chunk = [code.max(code.min(length, chunk), 1)] * carries(op)
        self._sides = Variables(code, [*[code.word(1)] * axes, *first_chunk])
        self._grow(range(axes), code.word(BLOCK) // self.width, tuning.MOST_COPIED_BYTES)
        most = code.min(
            self.segments // enough_blocks, code.word(tuning.LARGEST_TILE) // self.width
        )
        if carries(op):
            self._grow([axes], code.word(tuning.LARGEST_TILE), tuning.USUAL_COPIED_BYTES)
            most = code.select(self._sides.get()[-1] >= length, most, 0)
        self._grow(range(axes), most, tuning.USUAL_COPIED_BYTES)
        self.tile = self._sides.get()
        self.grid = [ceil_div(size, side) for size, side in zip(self._sizes[:axes], self.tile)]
        self.blocks = product(code, self.grid) * self.parts
        self.pays = self._pays() & (self.blocks >= host.processors * tuning.FEWEST_TILES)

    def _split(self, length: Value, wanted: Value) -> None:
        """A part is at least the root of the whole, since one subwarp then combines the parts."""
        code = self._code
        digits = 64 - code.call("llvm.ctlz.i64", WORD, length, code.constant(BIT, 0))
        least = code.max(code.word(1) << (digits >> 1), self.width * tuning.SHORTEST_CHUNK)
        self.share = code.max(ceil_div(length, wanted), least) + (WARP - 1) & -WARP
        self.parts = ceil_div(length, self.share)
        self._sizes[-1] = code.min(length, self.share)

    def _pays(self) -> Value:
        code, tile = self._code, self.tile
        copied = sum((layout.elements(tile) for layout in self.layouts), code.word(0))
        uses = sum((layout.uses_per_point for layout in self.layouts), code.word(0))
        pays = (
            (self._bytes(tile) <= tuning.MOST_COPIED_BYTES)
            & (product(code, tile[: len(self.grid)]) * self.width >= tuning.FEWEST_TILED_THREADS)
            & (self.blocks <= tuning.MOST_TILES)
            & (copied <= product(code, tile) * uses * tuning.MOST_COPIES_PER_READ)
        )
        if carries(self.op):
            pays &= (self._sizes[-1] - 1).below(tuning.LONGEST_TILED_SEGMENT)
            pays &= (self.parts <= 1) | (self.blocks <= self.parts * COUNTER_COUNT)
        return pays

    def _bytes(self, tile: Values) -> Value:
        return sum((layout.bytes(tile) for layout in self.layouts), self._code.word(0))

    def _grow(self, axes: Sequence[int], most_points: Value, most_bytes: int) -> None:
        """The last of `axes` first reaches a warp's width, and then the shortest sides double."""
        code = self._code
        with code.count(-WARP.bit_length() + 1, tuning.LARGEST_TILE.bit_length()) as round:
            level = code.select(round < 0, 0, code.word(1) << code.max(round, 0))
            for axis in reversed(axes):
                tile = self._sides.get()
                is_due = tile[axis] <= (code.max(level, WARP // 2) if axis == axes[-1] else level)
                with code.when(is_due & (tile[axis] < self._sizes[axis])):
                    tile[axis] = code.min(tile[axis] * 2, self._sizes[axis])
                    points = product(code, [tile[k] for k in axes])
                    with code.when((points <= most_points) & (self._bytes(tile) <= most_bytes)):
                        self._sides.set(tile)
