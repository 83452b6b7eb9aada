"""Block tiling through shared memory, for any nest whose reads overlap or would not coalesce.

    for each tile of the space, in a block:
      copy what the tile reads to shared memory    (`footprints.py`, `staging.py`)
      run its points, which read the copies

This serves stencils, convolutions, transposes, batches of small products and all-pairs sums. If
the last axis is reduced or scanned, the block goes along it in chunks, and a subwarp carries each
segment's total from one chunk to the next. The host chooses the tile's shape at each launch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from arrc.codegen.gpu import tuning
from arrc.codegen.gpu.access_patterns import calls_with_arrays, has_output
from arrc.codegen.gpu.footprints import Footprint, footprints, transposed_outputs
from arrc.codegen.gpu.kernels.histogram import Histograms
from arrc.codegen.gpu.kernels.nested import suits_subwarps
from arrc.codegen.gpu.kernels.segmented import subwarp_size
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Values, Variables
from arrc.codegen.gpu.staging import Copy, Layout, Odometer, narrow
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tile import Tile, TileShape, Work, tile_loop, tile_shape
from arrc.codegen.gpu.tuning import BLOCK, WARP
from arrc.codegen.llvm import INT, WORD, Value, ceil_div
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, may
from arrc.ir.traverse import walk
from arrc.ir.types import Const


def _carries(op: ir.Parallel) -> bool:
    return has_output(op, ir.Reduce, ir.Scan)


def _writes_points(op: ir.Parallel) -> bool:
    return not all(isinstance(output, ir.Reduce) for output in op.outputs)


def staged_footprints(host: DeviceHost, op: ir.Parallel) -> list[Footprint]:
    """What a tiled kernel would copy; nothing, if the operation has no use for one."""
    if len(op.space) <= _carries(op) or has_output(op, ir.Filter, ir.InPlace):
        return []
    if may(op, Effect.ALLOCATES) or calls_with_arrays(op.body) or _is_small(op):
        return []
    found, written = footprints(op, host.held), transposed_outputs(op, host.held)
    strided = written or (_writes_points(op) and any(map(_is_strided, found)))
    is_reused = _is_shared(op, found) or any(_overlaps(op, each) for each in found)
    if not (is_reused or (strided and not suits_subwarps(op))):
        return []
    staged = [each for each in found if not (_writes_points(op) and _is_streamed(each))] + written
    return staged if len(staged) <= tuning.MOST_STAGED else []


def _is_small(op: ir.Parallel) -> bool:
    points = 1
    for size in op.space[: -1 if _carries(op) else None]:
        points *= size.value if isinstance(size, Const) else tuning.FEWEST_TILED_THREADS
    return points < tuning.FEWEST_TILED_THREADS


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
        if _carries(op) and steps[-1] and any(steps[:-1]):
            return True
        offsets = {read.subscripts[dimension].constant for read in footprint.reads}
        if any(steps) and len(offsets) > 1 and len(footprint.reads) >= tuning.STENCIL_READS:
            return True
    return False


def _is_shared(op: ir.Parallel, found: Sequence[Footprint]) -> bool:
    """Whether threads loop over the same elements, and these are most of what their loops read."""
    outer = range(len(op.space) - _carries(op))
    looped = [f for f in found if f.has_loop or (_carries(op) and f.moves_along(-1))]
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
    """The host's choice of a `tile`, whose sides double in turn while its copies fit.

    A *segment* here is the unit of a subwarp's work, which is a point if nothing is carried.
    """

    def __init__(self, host: DeviceHost, op: ir.Parallel, staged: Sequence[Footprint]) -> None:
        self.op, self._code = op, host.code
        code, self._sizes = host.code, host.values(op.space)
        self.layouts = [Layout(host, footprint) for footprint in staged]
        self.axes = axes = len(op.space) - _carries(op)
        segments, length = product(code, self._sizes[:axes]), self._sizes[-1]
        self.shape, self.width = TileShape(), code.word(1)
        if _carries(op) and _writes_points(op):
            self.shape = tile_shape(op, tuning.POINTS_IN_NEST)
            self.width = subwarp_size(code, length // self.shape.points)
        elif _carries(op):
            self.width = subwarp_size(code, code.min(host.resident_threads // segments, length))
        at_once = code.word(BLOCK) // self.width
        chunk = code.max(self.width * self.shape.points, tuning.SHORTEST_CHUNK)
        first_chunk = [code.max(code.min(length, chunk), 1)] * _carries(op)
        self._sides = Variables(code, [*[code.word(1)] * axes, *first_chunk])
        most = segments // (host.processors * tuning.TILES_PER_PROCESSOR)
        most = code.min(most, code.word(tuning.LARGEST_TILE) // self.width)
        self._grow(range(axes), at_once, tuning.MOST_STAGED_BYTES)
        if _carries(op):
            self._grow([axes], code.word(tuning.LARGEST_TILE), tuning.USUAL_STAGED_BYTES)
            most = code.select(self._sides.get()[-1] >= length, most, 0)
        self._grow(range(axes), most, tuning.USUAL_STAGED_BYTES)
        self.tile = tile = self._sides.get()
        self.grid = [ceil_div(size, side) for size, side in zip(self._sizes[:axes], tile)]
        self.count = product(code, self.grid)
        copied = sum((layout.elements(tile) for layout in self.layouts), code.word(0))
        reads = sum((layout.uses_per_point for layout in self.layouts), code.word(0))
        self.pays = (
            (self._bytes(tile) <= tuning.MOST_STAGED_BYTES)
            & (product(code, tile[:axes]) * self.width >= tuning.FEWEST_TILED_THREADS)
            & (self.count >= host.processors * tuning.FEWEST_TILES)
            & (copied <= product(code, tile) * reads * tuning.MOST_COPIES_PER_READ)
        )
        if _carries(op):
            self.pays &= (length - 1).below(tuning.LONGEST_TILED_SEGMENT)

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


def launch_tiled(host: DeviceHost, statement: ir.Statement, tiling: Tiling) -> None:
    op, kernel, launched = tiling.op, Kernel(host, statement, "tiled"), tiling.count
    code, thread = kernel.code, kernel.thread
    spans = {result: each.span for each in walk(op.body) for result in each.results}
    copies = [Copy(kernel, layout, tiling.tile, spans) for layout in tiling.layouts]
    written = [copy for copy in copies if copy.footprint.is_written]
    for copy in copies:
        thread.staged |= {r.result: partial(copy.read, r.is_exact) for r in copy.footprint.reads}
    if has_output(op, ir.Hist):
        launched = host.code.min(launched, host.resident_threads // BLOCK)
    bins = Histograms(kernel, op, launched)
    subwarp = Subwarp(kernel.machine, kernel.capture(tiling.width))
    work = replace(thread.work(statement, op, subwarp, bins.update), staged=thread.staged)
    sizes, tile = thread.values(op.space), [*map(kernel.capture, tiling.tile)]

    @contextmanager
    def staged(origin: Values) -> Iterator[Values]:
        """Around the work on the tile at `origin`, whose sides it gives."""
        sides = [narrow(code, code.min(t, size - o)) for t, size, o in zip(tile, sizes, origin)]
        kernel.machine.barrier()
        for copy in copies:
            copy.place(origin, sides)
            if copy in written:
                thread.held[copy.footprint.array] = copy.view()
                continue
            is_kept = _carries(op) and not copy.footprint.moves_along(-1)
            with code.when(origin[-1].eq(0)) if is_kept else nullcontext():
                copy.fill()
        kernel.machine.barrier()
        yield sides
        if written:
            kernel.machine.barrier()
        for copy in written:
            copy.write_back()

    with kernel.each_block(tiling.count) as number:
        position = unravel(number, [*map(kernel.capture, tiling.grid)])
        origin = [k * side for k, side in zip(position, tile)]
        if _carries(op):
            carried = Variables(code, work.monoid.neutral)
            with code.count(0, sizes[-1], tile[-1]) as start, staged([*origin, start]) as sides:
                _run_chunk(work, tiling.shape, [*origin, start], sides, carried)
        else:
            with staged(origin) as sides:
                _run_points(work, origin, sides)
    bins.flush()
    kernel.launch(launched)


def _run_points(work: Work, origin: Values, sides: Values) -> None:
    code = work.thread.code
    cursor = Odometer(code, sides, work.subwarp.machine.thread_index(), code.constant(INT, BLOCK))
    with code.forever() as done:
        code.jump_if(~cursor.is_inside(), done)
        *outer, last = (first + code.resize(k, WORD) for first, k in zip(origin, cursor.get()))
        Tile(work, TileShape(), outer, last, None)
        cursor.advance()


def _run_chunk(
    work: Work, shape: TileShape, origin: Values, sides: Values, carried: Variables
) -> None:
    """A subwarp has several segments only if the chunk is the whole of them."""
    code, monoid, subwarp = work.thread.code, work.monoid, work.subwarp
    *corner, start = origin
    stop, width = start + code.resize(sides[-1], WORD), narrow(code, subwarp.size)
    at_once = code.constant(INT, BLOCK) // width
    cursor = Odometer(code, sides[:-1], subwarp.machine.thread_index() // width, at_once)
    segments = product(code, [code.resize(side, WORD) for side in sides[:-1]])
    with code.count(0, code.resize(segments, INT), at_once):
        subwarp.share_mask(has_work := cursor.is_inside())
        with code.when(has_work):
            outer = [first + code.resize(k, WORD) for first, k in zip(corner, cursor.get())]
            earlier, step = monoid.or_neutral(start > 0, carried.get()), subwarp.size * shape.points
            carried.set(tile_loop(work, shape, outer, start, stop, step, earlier=earlier))
            with code.when(stop.eq(work.thread.value(work.op.space[-1])) & subwarp.lane.eq(0)):
                monoid.finish(outer, carried.get())
        cursor.advance()
