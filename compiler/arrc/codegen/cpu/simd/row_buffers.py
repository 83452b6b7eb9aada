"""AoS to SoA: lanes that each go along their own row reach it through a transposed buffer.

    for j < m:                        for each strip of 16 columns:
      x = gather a[lanes, j]    ->      buffer = transpose a[lanes, strip]
                                        for j in strip: x = buffer[j]

A lane's four next elements are one load, and shuffles transpose them; stores go the other way. So
many short streams defeat the hardware's prefetcher, so the rows to come are prefetched in software.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.rows import Row
from arrc.codegen.cpu.simd.access import LaneView, lane_view, load, store
from arrc.codegen.cpu.simd.lanes import Lanes, Ramp, pieces, shuffle
from arrc.codegen.cpu.target import target
from arrc.codegen.emitter import conjunction
from arrc.codegen.llvm import INT, VOID, Code, Value, bits, vector
from arrc.codegen.scalars import memory_type
from arrc.codegen.strided import View

QUAD = 4


def can_buffer(lanes: Lanes, memory: View) -> bool:
    if not isinstance(memory, LaneView) or not isinstance(memory.offsets, Ramp):
        return False
    return lanes.count >= QUAD and not memory.is_adjacent and not memory.private


class RowBuffer:
    """For a strip of `memory`, which is the `row` of every lane."""

    def __init__(self, lanes: Lanes, row: Row, memory: View) -> None:
        assert isinstance(memory, LaneView)
        self.lanes, self.code, self.row, self.memory = lanes, lanes.code, row, memory
        self.type = memory_type(memory.element)
        numbers = tuning.BUFFERED_STRIP * row.parts * lanes.count
        self.data = self.code.stack(numbers * bits(self.type) // 8, 64)

    def in_place_of(self, whole: View, first: Value) -> LaneView:
        """What stands for the row's whole array, while the strip starts at `first`."""
        code, count, parts = self.code, self.lanes.count, self.row.parts
        strides = [0] * len(self.row.prefix) + [parts * count, count][: len(self.memory.shape)]
        data = code.offset(self.data, first * -(parts * count), self.type)
        view = View(whole.element, whole.handle, data, whole.shape, tuple(map(code.word, strides)))
        return lane_view(view, Ramp(code.word(0), code.word(1)), private=True)

    def transfer(self, first: Value, length: Value) -> None:
        """Fills the buffer from the strip, or empties it into the strip if the row is written."""
        code, parts, strip = self.code, self.row.parts, self.memory
        strip = replace(strip, data=strip.at(code, first).data)
        is_dense = [code.word(k).eq(stride) for k, stride in zip((parts, 1), strip.strides)]
        everyone = [] if self.lanes.mask is None else [self.lanes.all()]
        numbers = length * parts
        in_quads = code.select(conjunction(is_dense + everyone), numbers & -QUAD, 0)
        width = min(self.lanes.count, max(QUAD, target().lanes(bits(self.type))))
        ahead = self._prefetch_distance()
        with code.count(0, self.lanes.count, width) as lane, code.count(0, in_quads, QUAD) as at:
            self._transpose(strip, lane, width, at, ahead)
        with code.count(in_quads, numbers) as at:
            position = (at // parts, at % parts)[: len(strip.shape)]
            element = replace(strip, data=strip.at(code, *position).data, shape=(), strides=())
            cell = code.offset(self.data, at * self.lanes.count, self.type)
            if self.row.is_written:
                value = code.load(vector(self.type, self.lanes.count), cell)
                store(self.lanes, element, value, None)
            else:
                code.store(load(self.lanes, element, False), cell)

    def _prefetch_distance(self) -> Value:
        """To the next gang's rows if they fit the cache, and else a few strips along these."""
        memory, count, parts = self.memory, self.lanes.count, self.row.parts
        assert isinstance(memory.offsets, Ramp)
        longest = tuning.PREFETCHED_BYTES // (count * parts * bits(self.type) // 8)
        further = tuning.PREFETCHED_STRIPS * tuning.BUFFERED_STRIP * parts
        fits = self.code.word(longest) >= memory.shape[0]
        return self.code.select(fits, self.code.word(count) * memory.offsets.step, further)

    def _transpose(self, strip: LaneView, lane: Value, width: int, at: Value, ahead: Value) -> None:
        """Moves four numbers from `at` on, for `width` lanes from `lane` on."""
        code, offsets, type = self.code, strip.offsets, self.type
        assert isinstance(offsets, Ramp)
        rows = [code.offset(strip.data, offsets.base + lane * offsets.step + at, type)]
        while len(rows) < width:
            rows.append(code.offset(rows[-1], offsets.step, type))
        count = self.lanes.count
        for address in rows:
            _prefetch(code, code.offset(address, ahead, type))
        columns = [code.offset(self.data, (at + k) * count + lane, type) for k in range(QUAD)]
        if self.row.is_written:
            vectors = _transposed(code, [code.load(vector(type, width), c) for c in columns])
            for k, quads in enumerate(vectors):
                for quad, address in zip(pieces(code, quads, QUAD), rows[k::QUAD]):
                    code.store(quad, address)
        else:
            loaded = [code.load(vector(type, QUAD), address) for address in rows]
            vectors = _transposed(code, [_joined(code, loaded[k::QUAD]) for k in range(QUAD)])
            for column, address in zip(vectors, columns):
                code.store(column, address)


@contextmanager
def buffered_strip(buffers: Sequence[RowBuffer], first: Value, length: Value) -> Iterator[None]:
    for buffer in buffers:
        if not buffer.row.is_written:
            buffer.transfer(first, length)
    yield
    for buffer in buffers:
        if buffer.row.is_written:
            buffer.transfer(first, length)


def _prefetch(code: Code, address: Value) -> None:
    """Into the second-level cache, which can have more misses in flight. It never faults."""
    for_reading, second_level, of_data = (code.constant(INT, k) for k in (0, 2, 1))
    code.call("llvm.prefetch.p0", VOID, address, for_reading, second_level, of_data)


def _joined(code: Code, vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    left, right = _joined(code, vectors[:half]), _joined(code, vectors[half:])
    return shuffle(code, range(2 * left.lanes), left, right)


def _transposed(code: Code, vectors: Sequence[Value]) -> list[Value]:
    """Transposes each four-by-four block of four vectors."""
    width = vectors[0].lanes

    def mixed(left: Value, right: Value, picks: Sequence[int]) -> Value:
        """In every block, 0 to 3 pick from the left and 4 to 7 from the right."""
        offsets = [pick % QUAD + pick // QUAD * width for pick in picks]
        return shuffle(code, [at + k for at in range(0, width, QUAD) for k in offsets], left, right)

    a, b, c, d = vectors
    pairs = [(mixed(a, b, picks), mixed(c, d, picks)) for picks in ((0, 4, 2, 6), (1, 5, 3, 7))]
    return [mixed(*pair, picks) for picks in ((0, 1, 4, 5), (2, 3, 6, 7)) for pair in pairs]
