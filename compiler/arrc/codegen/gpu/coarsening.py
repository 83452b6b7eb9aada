"""Thread coarsening: each thread takes several points at once, with vector loads and stores.

A tile is a subwarp's next few points along the last axis. All its loads come first, so that they
are in flight together, then its bodies, then its stores. Each lane takes `runs` runs of `width`
consecutive points, interleaved so that accesses coalesce. With two lanes, and two runs of four:

    point    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
    lane     0 0 0 0 1 1 1 1 0 0  0  0  1  1  1  1
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeAlias

from arrc.codegen.emitter import Emitter, conjunction
from arrc.codegen.gpu.access_patterns import is_read, prefetchable_reads, unrolled_size
from arrc.codegen.gpu.monoid import Attempt, Monoid, Values, Variables, is_ordered
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tuning import UNROLLED_STATEMENTS, WIDEST_ACCESS
from arrc.codegen.llvm import INT, WORD, Value, vector
from arrc.codegen.scalars import memory_type, register_type
from arrc.codegen.serial import put, scatter
from arrc.codegen.strided import View
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.dependence import dependents
from arrc.ir.traverse import walk
from arrc.ir.types import Atom, Var

Binner: TypeAlias = Callable[[ir.Hist, Values], None]


@dataclass(frozen=True, slots=True)
class TileShape:
    width: int = 1
    runs: int = 1

    @property
    def points(self) -> int:
        return self.width * self.runs


def tile_shape(op: ir.Parallel, most_points: int) -> TileShape:
    """As many points as the body's size allows; in runs, unless its reads would not coalesce."""
    size = unrolled_size(op)
    if size is None:
        return TileShape()
    points = min(most_points, 1 << max(1, UNROLLED_STATEMENTS // (size + 4)).bit_length() - 1)
    wide = prefetchable_reads(op)
    moving = dependents(op.body, {op.body.params[-1]}) - wide.keys()
    if not is_ordered(op) and any(is_read(s.op) and s.results[0] in moving for s in walk(op.body)):
        return TileShape(1, min(points, 4))
    stored = [a for o in op.outputs if isinstance(o, (ir.Map, ir.Scan)) for a in o.into]
    largest = max([4, *(var.scalar.size for var in (*wide, *stored))])
    points = max(1, points * 4 // largest)
    width = min(points, WIDEST_ACCESS // largest)
    return TileShape(width, points // width)


def without_reads(body: ir.Body, indices: Sequence[Var], reads: dict[Var, ir.Index]) -> ir.Body:
    """The body as a function of `indices` and of the elements that `reads` would have loaded."""
    rest = tuple(s for s in body.statements if not (s.results and s.results[0] in reads))
    return ir.Body((*indices, *reads), rest, body.results)


@dataclass(frozen=True, slots=True)
class Work:
    """What a tile needs: the operation, who runs it, and how to update a histogram (`bin`).

    The results of `shared_reads` come from shared memory, and are not prefetched.
    """

    op: ir.Parallel
    channels: Sequence[ir.Channel]
    thread: Emitter
    subwarp: Subwarp
    attempt: Attempt
    bin: Binner
    monoid: Monoid
    shared_reads: Container[Var] = ()


@dataclass(slots=True)
class _Point:
    """`live` is None if the point is known to exist. `values` are its reads, then its results."""

    position: Value
    live: Value | None
    values: dict[Atom, Value] = field(default_factory=dict)


class Tile:
    """Runs the points from `start` (a multiple of the width), and writes maps, scatters and bins.

    `stop` ends the points early, and is greater than zero; with None, they all exist.
    """

    def __init__(
        self, work: Work, shape: TileShape, outer: Values, start: Value, stop: Value | None
    ) -> None:
        self.work, self.shape, self.outer, self.stop = work, shape, outer, stop
        self.code = code = work.thread.code
        first, stride = start + work.subwarp.lane * shape.width, work.subwarp.size * shape.width
        offsets = [stride * r + k for r in range(shape.runs) for k in range(shape.width)]
        self.points = [_Point(first + offset, None) for offset in offsets]
        if stop is not None:
            left = code.resize(code.max(code.min(stop - first, 1 << 30), 0), INT)
            for point, offset in zip(self.points, offsets):
                point.live = left > code.resize(offset, INT)
        self.runs = [self.points[r * shape.width :][: shape.width] for r in range(shape.runs)]
        self._before: list[Values] = []
        reads = prefetchable_reads(work.op) if shape.points > 1 else {}
        self._evaluate({var: read for var, read in reads.items() if var not in work.shared_reads})
        self._deliver()

    def _if_live(self, point: _Point) -> AbstractContextManager[None]:
        return nullcontext() if point.live is None else self.code.when(point.live)

    def _evaluate(self, reads: dict[Var, ir.Index]) -> None:
        code, work, body = self.code, self.work, self.work.op.body
        work.thread.bind(body.params[:-1], self.outer)
        spans = [s.span for s in body.statements if s.results and s.results[0] in reads]
        loaded = self._load([self._row(read) for read in reads.values()], spans)
        rest = without_reads(body, body.params[-1:], reads)
        scalars = [result for result in body.results if not result.is_array]
        for point, elements in zip(self.points, loaded):
            results = Variables(code, [code.constant(register_type(r.scalar), 0) for r in scalars])
            with self._if_live(point):
                results.set(work.attempt(rest, [point.position, *elements]))
            point.values = dict(zip(scalars, results.get()))

    def _row(self, read: ir.Index) -> View:
        """The elements that a prefetched read visits along the last axis."""
        thread, index = self.work.thread, self.work.op.body.params[-1]
        array, axis = thread.view(read.array), read.subscripts.index(index)
        atoms = (ir.position(s) for s in read.subscripts if not isinstance(s, ir.Slice))
        start = (self.code.word(0) if atom is index else thread.value(atom) for atom in atoms)
        first = array.at(self.code, *start)
        return replace(first, shape=(array.shape[axis],), strides=(array.strides[axis],))

    def _by_alignment(self, rows: Sequence[View], access: Callable[[Sequence[bool]], None]) -> None:
        """Emits `access` for when some of the rows can be accessed in runs, and for when not."""
        code, width = self.code, self.shape.width
        wide = [width > 1 and row.strides[0].known == 1 for row in rows]
        if not any(wide):
            access(wide)
            return
        conditions = [] if self.points[-1].live is None else [self.points[-1].live]
        for row in (row for row, is_wide in zip(rows, wide) if is_wide):
            address = code.cast("ptrtoint", row.data, WORD)
            conditions.append((address & width * row.element.size - 1).eq(0))
        with code.either(conjunction(conditions)) as otherwise:
            access(wide)
            otherwise()
            access([False] * len(rows))

    def _load(self, rows: Sequence[View], spans: Sequence[Span | None]) -> list[list[Value]]:
        """Each point's element of each row."""
        code, width = self.code, self.shape.width
        slots = [[code.empty_slot(memory_type(row.element)) for row in rows] for _ in self.points]

        def access(wide: Sequence[bool]) -> None:
            for k, (row, is_wide) in enumerate(zip(rows, wide)):
                lanes = width if is_wide else 1
                for number in range(0, len(self.points), lanes):
                    position = self.points[number].position
                    if self.stop is not None and not is_wide:
                        position = code.min(position, self.stop - 1)
                    type, address = vector(memory_type(row.element), lanes), row.at(code, position)
                    with self.work.subwarp.machine.charged_to(spans[k]):
                        run = code.load(type, address.data, lanes * row.element.size)
                    for lane in range(lanes):
                        slots[number + lane][k].set(code.extract(run, lane))

        self._by_alignment(rows, access)
        convert = self.work.thread.scalars.from_memory
        return [[convert(s.get(), row.element) for s, row in zip(own, rows)] for own in slots]

    def _store(self, arrays: Sequence[Var], values: Sequence[Values]) -> None:
        """Writes each point's value for each array."""
        code, thread, width = self.code, self.work.thread, self.shape.width
        rows = [thread.view(array).at(code, *self.outer) for array in arrays]

        def access(wide: Sequence[bool]) -> None:
            for k, (row, is_wide) in enumerate(zip(rows, wide)):
                lanes = width if is_wide else 1
                raw = [thread.scalars.to_memory(own[k], row.element) for own in values]
                for number in range(0, len(self.points), lanes):
                    point = self.points[number]
                    with nullcontext() if is_wide else self._if_live(point):
                        address, run = row.at(code, point.position).data, raw[number:][:lanes]
                        code.store(code.pack(run), address, lanes * row.element.size)

        self._by_alignment(rows, access)

    def _deliver(self) -> None:
        work = self.work
        maps = [channel for channel in work.channels if isinstance(channel.output, ir.Map)]
        values = [[point.values[channel.values[0]] for channel in maps] for point in self.points]
        self._store([channel.output.into[0] for channel in maps], values)
        for channel in work.channels:
            if isinstance(output := channel.output, (ir.Scatter, ir.Hist)):
                for point in self.points:
                    with self._if_live(point):
                        operands = [point.values[value] for value in channel.values]
                        if isinstance(output, ir.Scatter):
                            scatter(work.thread, output, operands)
                        else:
                            work.bin(output, operands)

    def _operands(self, point: _Point) -> Values:
        operands = self.work.monoid.operands(point.values)
        return operands if point.live is None else self.work.monoid.or_neutral(point.live, operands)

    def own_total(self) -> Values:
        """The combination of this lane's points."""
        return reduce(self.work.monoid.combine, map(self._operands, self.points))

    def lanes_total(self) -> Values:
        """The combination of all the tile's points, in order."""
        monoid, total = self.work.monoid, None
        for run in self.runs:
            own: Values = reduce(monoid.combine, map(self._operands, run))
            before, whole = monoid.scan_lanes(self.work.subwarp, own)
            self._before.append(before if total is None else monoid.combine(total, before))
            total = whole if total is None else monoid.combine(total, whole)
        assert total is not None
        return total

    def deliver_prefixes(self, earlier: Values) -> None:
        """After `lanes_total`, writes scans and filters, given the total of the earlier points."""
        monoid, prefixes = self.work.monoid, []
        if all(isinstance(channel.output, ir.Reduce) for channel in monoid.channels):
            return
        for run, before in zip(self.runs, self._before):
            running = monoid.combine(earlier, before)
            for point in run:
                for channel, kept in monoid.parts(running):
                    if isinstance(channel.output, ir.Filter):
                        keep, *values = (point.values[value] for value in channel.values)
                        with self.code.when(keep if point.live is None else keep & point.live):
                            put(self.work.thread, channel.output, kept, values)
                running = monoid.combine(running, self._operands(point))
                scans = (v for c, v in monoid.parts(running) if isinstance(c.output, ir.Scan))
                prefixes.append([value for values in scans for value in values])
        outputs = (channel.output for channel in monoid.channels)
        self._store([a for o in outputs if isinstance(o, ir.Scan) for a in o.into], prefixes)


def tile_loop(
    work: Work,
    shape: TileShape,
    outer: Values,
    start: Value,
    stop: Value,
    step: Value,
    poll: Callable[[], None] = lambda: None,
    end: str | None = None,
    earlier: Values | None = None,
) -> Values:
    """Runs a tile every `step` points of a segment, and gives every lane the total.

    `poll` comes before each tile. It may jump to the label `end`, which skips the remaining tiles.
    `earlier` is the total of the points before `start`, if it is to be included.
    """
    code, monoid, subwarp = work.thread.code, work.monoid, work.subwarp
    ordered = is_ordered(work.op)
    total = Variables(code, earlier if earlier and ordered else monoid.neutral)

    def run(shape: TileShape, start: Value, stop: Value | None) -> None:
        poll()
        tile = Tile(work, shape, outer, start, stop)
        new = tile.lanes_total() if ordered else tile.own_total()
        if ordered:
            tile.deliver_prefixes(total.get())
        total.set(monoid.combine(total.get(), new))

    if shape.points > 1:
        rest = code.slot(start)
        with code.count(start, stop - subwarp.size * shape.points + 1, step) as position:
            run(shape, position, None)
            rest.set(position + step)
        start, step = rest.get(), subwarp.size
    with code.count(start, stop, step) as position:
        run(TileShape(), position, None if subwarp.is_single else stop)
    if end:
        code.place(end)
    if not ordered and monoid.types:
        own = monoid.scan_lanes(subwarp, total.get())[1]
        return monoid.combine(earlier, own) if earlier else own
    return total.get()
