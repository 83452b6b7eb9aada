"""Copies in shared memory: a block copies a tile's footprint with coalesced loads, once.

An output that is laid out across the threads goes the other way. The host sizes a copy (`Layout`),
and the kernel makes and uses it (`Copy`). It is small, so arithmetic on its indices has 32 bits.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

from arrc.codegen.emitter import conjunction
from arrc.codegen.gpu.footprints import Footprint, Read
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Values, Variables
from arrc.codegen.gpu.tuning import BLOCK, LOADS_IN_FLIGHT
from arrc.codegen.llvm import INT, WORD, Code, Value
from arrc.codegen.scalars import memory_type
from arrc.codegen.strided import View, product, unravel
from arrc.diagnostics import Span
from arrc.ir.types import Atom, Var

_TOO_MANY = 1 << 20  # Elements, for any shared memory. Sizes stop here, and so never overflow.


class Odometer:
    """Counts through a box in row-major order, from `first` by `step`, without dividing."""

    def __init__(self, code: Code, shape: Values, first: Value, step: Value) -> None:
        self._code, self._shape, self._step = code, shape, unravel(step, shape)
        self._digits = Variables(code, unravel(first, shape))

    def get(self) -> list[Value]:
        return self._digits.get()

    def is_inside(self) -> Value:
        return self.get()[0] < self._shape[0]

    def advance(self) -> None:
        digits = [digit + step for digit, step in zip(self.get(), self._step)]
        for k in reversed(range(1, len(digits))):
            carries = digits[k] >= self._shape[k]
            digits[k] -= self._code.select(carries, self._shape[k], 0)
            digits[k - 1] += self._code.resize(carries, INT)
        self._digits.set(digits)


def _extents(footprint: Footprint, margins: Values, tile: Values) -> list[Value]:
    """The footprint's size in each dimension. `margins` is that of a single point's."""
    return [
        sum(((side - 1) * abs(step) for side, step in zip(tile, steps) if step), margin)
        for margin, steps in zip(margins, footprint.steps)
    ]


class Layout:
    """For the host: where a footprint starts at the space's origin, and how large it is."""

    def __init__(self, host: DeviceHost, footprint: Footprint) -> None:
        self.footprint, self._host = footprint, host
        code = host.code
        self.starts, self.margins = [], []
        for dimension, start in enumerate(footprint.start):
            reaches = [self._reach(read, dimension) for read in footprint.reads]
            lows, highs = zip(*reaches or [(code.word(0), code.word(0))])
            low, high = reduce(code.min, lows), reduce(code.max, highs)
            fixed = sum((host.value(var) * k for var, k in start.terms.items()), low)
            self.starts.append(fixed + start.constant)
            self.margins.append(code.min(high - low + 1, _TOO_MANY))
        writes = code.word(footprint.is_written)
        self.uses_per_point = sum(map(self._repetitions, footprint.reads), writes)

    def _length(self, length: Atom | None) -> Value:
        code = self._host.code
        if length is None:
            return code.word(1)
        word = code.resize(self._host.value(length), WORD, signed=True)
        return code.min(code.max(word, 1), _TOO_MANY)

    def _reach(self, read: Read, dimension: int) -> tuple[Value, Value]:
        """The least and the greatest that a read adds to the footprint's start."""
        subscript = read.subscripts[dimension]
        ends = [self._host.code.word(subscript.constant - self.footprint.start[dimension].constant)]
        ends *= 2
        for counter, length in read.loops.items():
            if step := subscript.terms.get(counter):
                ends[step > 0] += (self._length(length) - 1) * step
        return ends[0], ends[1]

    def _repetitions(self, read: Read) -> Value:
        return self._capped_product([*map(self._length, read.loops.values())])

    def _capped_product(self, sizes: Values) -> Value:
        code = self._host.code
        return reduce(lambda a, b: code.min(a * b, _TOO_MANY), sizes, code.word(1))

    def shape(self, tile: Values) -> list[Value]:
        """In the order of memory. Rows have an odd length, so a column is spread over the banks."""
        extents = _extents(self.footprint, self.margins, tile)
        *others, row = (extents[dimension] for dimension in self.footprint.order)
        return [*others, row | 1 if others else row]

    def elements(self, tile: Values) -> Value:
        return self._capped_product(self.shape(tile))

    def bytes(self, tile: Values) -> Value:
        return (self.elements(tile) * self.footprint.array.scalar.size + 15) & -16


class Copy:
    """For the kernel: a footprint in shared memory. `tile` is the host's size for a whole tile."""

    def __init__(
        self, kernel: Kernel, layout: Layout, tile: Values, spans: Mapping[Var, Span | None]
    ) -> None:
        self.footprint, self._kernel = layout.footprint, kernel
        self._span = next((spans[read.result] for read in self.footprint.reads), None)
        self._code = code = kernel.code
        self._type = memory_type(self.footprint.array.scalar)
        self._array = kernel.thread.view(self.footprint.array)
        self._memory = kernel.shared(layout.bytes(tile))
        shape = layout.shape(tile)
        pitches = (product(kernel.host.code, shape[k + 1 :]) for k in range(len(shape)))
        self._pitches = [narrow(code, kernel.capture(pitch)) for pitch in pitches]
        self._starts = [*map(kernel.capture, layout.starts)]
        self._margins = [narrow(code, kernel.capture(margin)) for margin in layout.margins]
        self._corner: Sequence[Value] = ()
        self._shape: Sequence[Value] = ()

    def place(self, origin: Values, tile: Values) -> None:
        """Makes this the footprint of the tile at `origin`, whose sides have 32 bits."""
        code, corner = self._code, []
        for start, steps in zip(self._starts, self.footprint.steps):
            for first, side, step in zip(origin, tile, steps):
                if step:
                    start += (first if step > 0 else first + code.resize(side - 1, WORD)) * step
            corner.append(start)
        self._corner = self._in_order(corner)
        self._shape = self._in_order(_extents(self.footprint, self._margins, tile))

    def _in_order(self, values: Values) -> list[Value]:
        return [values[dimension] for dimension in self.footprint.order]

    def _cell(self, offsets: Values) -> Value:
        number = reduce(Value.__add__, map(Value.__mul__, offsets, self._pitches))
        return self._code.offset(self._memory, number, self._type)

    @contextmanager
    def _elements(self) -> Iterator[list[tuple[Value, Value, Value]]]:
        """A loop in which the block's threads share the elements, and each takes a few at once.

        For each it gives whether the array has it, and its addresses there and in the copy.
        """
        code, machine, array = self._code, self._kernel.machine, self._array
        shape, strides = tuple(self._in_order(array.shape)), tuple(self._in_order(array.strides))
        array = replace(array, shape=shape, strides=strides)
        cursor = Odometer(code, self._shape, machine.thread_index(), code.constant(INT, BLOCK))
        with machine.charged_to(self._span), code.forever() as done:
            code.jump_if(~cursor.is_inside(), done)
            elements = []
            for _ in range(LOADS_IN_FLIGHT):
                offsets = cursor.get()
                position = [c + code.resize(k, WORD) for c, k in zip(self._corner, offsets)]
                exists = conjunction([cursor.is_inside(), *map(Value.below, position, shape)])
                elements.append((exists, array.at(code, *position).data, self._cell(offsets)))
                cursor.advance()
            yield elements

    def fill(self) -> None:
        code = self._code
        with self._elements() as elements:
            loaded = [code.slot(code.constant(self._type, 0)) for _ in elements]
            for element, (exists, original, _) in zip(loaded, elements):
                with code.when(exists):
                    element.set(code.load(self._type, original))
            for element, (exists, _, cell) in zip(loaded, elements):
                with code.when(exists):
                    code.store(element.get(), cell)

    def write_back(self) -> None:
        code = self._code
        with self._elements() as elements:
            for exists, original, cell in elements:
                with code.when(exists):
                    code.store(code.load(self._type, cell), original)

    def view(self) -> View:
        """The copy with the array's own positions, of which only the footprint's are valid."""
        code, order = self._code, self.footprint.order
        pitches = [code.resize(pitch, WORD) for pitch in self._pitches]
        before = reduce(Value.__add__, map(Value.__mul__, self._corner, pitches))
        strides = tuple(pitches[order.index(dimension)] for dimension in sorted(order))
        data = code.offset(self._memory, -before, self._type)
        return replace(self._array, data=data, strides=strides)

    def read(self, is_exact: bool, position: Values, original: View) -> Value:
        """The element at a position inside the array. `original` is where the array has it."""
        code, scalars = self._code, self._kernel.thread.scalars
        offsets = [p - first for p, first in zip(self._in_order(position), self._corner)]
        cell = self._cell([narrow(code, k) for k in offsets])
        if is_exact:
            return scalars.load(original.element, cell)
        element = code.empty_slot(self._type)
        inside = [k.below(code.resize(side, WORD)) for k, side in zip(offsets, self._shape)]
        with code.either(conjunction(inside)) as otherwise:
            element.set(code.load(self._type, cell))
            otherwise()
            element.set(code.load(self._type, original.data))
        return scalars.from_memory(element.get(), original.element)


def narrow(code: Code, word: Value) -> Value:
    return code.resize(word, INT) if word.known is None else code.constant(INT, word.known)
