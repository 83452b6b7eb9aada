"""Joining a kernel's chunks into one result, when an output spans several of them.

Reductions and histograms are *privatised*: each chunk writes a partial result, and these are merged
afterwards. Scans and filters are a single-pass *chained scan*: a chunk works as if it were the
first, waits for the carry of the chunks before it, and fixes up its part while that is still in
the cache. Chunks depend on sizes alone, so floats are always combined in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from arrc.codegen.cpu.simd.vector_loop import Box
from arrc.codegen.cpu.threads.thread import Thread
from arrc.codegen.cpu.threads.thread_pool import announce
from arrc.codegen.emitter import NULL, Emitter
from arrc.codegen.llvm import BIT, POINTER, Code, Value
from arrc.codegen.records import Record
from arrc.codegen.serial import put
from arrc.codegen.strided import View, product, row_major
from arrc.ir import nodes as ir
from arrc.ir.types import I64, Scalar, Var

LINE_BYTES = 64


@dataclass(frozen=True, slots=True)
class Partials:
    """The copies of a reduction's or a histogram's destination, one after the other at `data`."""

    emitter: Emitter
    output: ir.Reduce | ir.Hist
    data: Value

    @staticmethod
    def shape(emitter: Emitter, output: ir.Reduce | ir.Hist) -> tuple[Value, ...]:
        return emitter.view(output.into[0]).shape if output.into else ()

    @staticmethod
    def part_bytes(emitter: Emitter, output: ir.Reduce | ir.Hist) -> list[Value]:
        """The room for each array of a copy. Threads share no cache line."""
        count = product(emitter.code, Partials.shape(emitter, output))
        sizes = (neutral.scalar.size for neutral in output.neutral)
        if not output.into:
            return [emitter.code.word(LINE_BYTES if k == 0 else 8) for k, _ in enumerate(sizes)]
        return [(count * size + 2 * LINE_BYTES - 1) & -LINE_BYTES for size in sizes]

    def views(self, number: Value) -> list[View]:
        code, shape = self.emitter.code, self.shape(self.emitter, self.output)
        sizes = self.part_bytes(self.emitter, self.output)
        start, views = number * sum(sizes, code.word(0)), []
        for neutral, size in zip(self.output.neutral, sizes):
            data = code.offset(self.data, start)
            views.append(View(neutral.scalar, NULL, data, shape, row_major(shape)))
            start += size
        return views

    def redirect(self, number: Value, private: Value) -> None:
        """Makes a chunk write to copy `number` instead of the destination, if `private`."""
        emitter, code, copies = self.emitter, self.emitter.code, self.views(number)
        if isinstance(self.output, ir.Hist):
            with code.when(private):
                for copy, neutral in zip(copies, emitter.values(self.output.neutral)):
                    flat = replace(copy, strides=(code.word(1),))
                    with code.count(0, product(code, copy.shape)) as position:
                        emitter.write(flat.at(code, position), neutral)
        for array, copy in zip(self.output.into, copies):
            view = emitter.view(array)
            strides = copy.strides
            if array in emitter.unit.strided:
                strides = tuple(code.select(private, *both) for both in zip(strides, view.strides))
            data = code.select(private, copy.data, view.data)
            emitter.held[array] = replace(view, data=data, strides=strides)

    def merge(self, count: Value) -> list[View]:
        """Combines the copies into the first: in pairs, which keeps rounding errors small."""
        code, gap = self.emitter.code, self.emitter.code.slot(1)
        with code.forever() as done:
            step = gap.get()
            code.jump_if(step >= count, done)
            with code.count(step, count, 2 * step) as number:
                self.combine(self.views(number - step), self.views(number))
            gap.set(2 * step)
        return self.views(code.word(0))

    def combine(self, left: Sequence[View], right: Sequence[View]) -> None:
        emitter, code = self.emitter, self.emitter.code
        with _each_position(code, left[0].shape) as position:
            cells = [view.at(code, *position) for view in (*left, *right)]
            combined = emitter.apply(self.output.operator, [emitter.read(cell) for cell in cells])
            for cell, value in zip(cells, combined[: len(left)]):
                emitter.write(cell, value)

    def deliver(self, count: Value) -> None:
        """Merges `count` copies into the destination."""
        emitter, code, merged = self.emitter, self.emitter.code, self.merge(count)
        if isinstance(self.output, ir.Hist):
            self.combine([emitter.view(array) for array in self.output.into], merged)
            return
        with _each_position(code, merged[0].shape) as position:
            values = [emitter.read(view.at(code, *position)) for view in merged]
            put(emitter, self.output, position, values)


@contextmanager
def _each_position(code: Code, shape: Sequence[Value]) -> Iterator[list[Value]]:
    with ExitStack() as loops:
        yield [loops.enter_context(code.count(0, size)) for size in shape]


def chained_types(channels: Sequence[ir.Channel]) -> list[Scalar]:
    """What each chunk tells the next: the scans' totals so far, and the filters' counts."""
    types: list[Scalar] = []
    for channel in channels:
        if isinstance(channel.output, ir.Scan):
            types += [neutral.scalar for neutral in channel.output.neutral]
        elif isinstance(channel.output, ir.Filter):
            types.append(I64)
    return types


class ChainedScan:
    """A chunk's part in the scans and filters of a kernel.

    `carry` holds the number of the chunk whose turn it is, and then the `chained_types`. `follows`
    tells whether the chunk starts in the middle of a row.
    """

    def __init__(self, thread: Thread, statement: ir.Statement, box: Box, carry: Record) -> None:
        assert isinstance(statement.op, ir.Parallel)
        self.thread, self.code, self.box, self.carry = thread, thread.code, box, carry
        self.statement, self.op = statement, statement.op
        channels = self.op.channels(statement.results)
        self.channels = [c for c in channels if isinstance(c.output, (ir.Scan, ir.Filter))]
        self.follows = box[-1][0].ne(0)
        self.destinations: dict[Var, View] = {}

    def redirect_filters(self) -> None:
        """Makes filters keep their elements aside until it is known where they belong."""
        thread, code, (start, stop) = self.thread, self.code, self.box[-1]
        for output in (c.output for c in self.channels if isinstance(c.output, ir.Filter)):
            for array in output.into:
                self.destinations[array] = view = thread.view(array)
                size = code.select(self.follows, (stop - start) * array.scalar.size, 0)
                aside = thread.allocate_bytes(size, self.statement.span).data
                data = code.select(self.follows, aside, view.data)
                strides = view.strides
                if array in thread.unit.strided:
                    strides = (code.select(self.follows, 1, strides[0]),)
                thread.held[array] = replace(view, data=data, strides=strides)

    def propagate(self, chunk: Value) -> None:
        """Waits for the carry, adds this chunk's totals to it, and fixes up this chunk's part."""
        thread, code = self.thread, self.code
        stopped = code.call("arr_await", BIT, thread.status.address, self.carry.address, chunk)
        code.jump_if(stopped, thread.abandon, rarely=True)
        befores, words = [], iter(range(1, 1 + len(chained_types(self.channels))))
        for channel in self.channels:
            cells = [
                View(t, NULL, self.carry.at(next(words)), (), ()) for t in chained_types([channel])
            ]
            befores.append([thread.read(cell) for cell in cells])
            self._add_totals(channel, cells, befores[-1])
        announce(code, self.carry.address, chunk + 1)
        with code.when(self.follows):
            for channel, before in zip(self.channels, befores):
                if isinstance(channel.output, ir.Scan):
                    self._fix_up_scan(channel.output, before)
                else:
                    self._fix_up_filter(channel, before[0])

    def _add_totals(self, channel: ir.Channel, cells: list[View], before: list[Value]) -> None:
        thread, code, output = self.thread, self.code, channel.output
        if not isinstance(output, ir.Scan):
            thread.write(cells[0], before[0] + thread.value(channel.results[0]))
            return
        last = [stop - 1 for _, stop in self.box]
        totals = [thread.read(thread.view(array).at(code, *last)) for array in output.into]
        for cell, total in zip(cells, totals):
            thread.write(cell, total)
        with code.when(self.follows):
            for cell, total in zip(cells, thread.apply(output.operator, [*before, *totals])):
                thread.write(cell, total)

    def _fix_up_scan(self, output: ir.Scan, before: list[Value]) -> None:
        operator, point = output.operator, self.op.body.params
        self.thread.bind(operator.params[: output.takes], before)
        reads = (
            ir.Statement((param,), ir.Index(array, point))
            for param, array in zip(operator.params[output.takes :], output.into)
        )
        body = ir.Body(point, (*reads, *operator.statements), operator.results)
        maps = tuple(ir.Map((array,)) for array in output.into)
        op = ir.Parallel(self.op.space, body, maps, simd=self.op.simd)
        results = tuple(Var(array.type) for array in output.into)
        self.thread.run(ir.Statement(results, op, self.statement.span), self.box)

    def _fix_up_filter(self, channel: ir.Channel, before: Value) -> None:
        thread, code, kept = self.thread, self.code, self.thread.value(channel.results[0])
        for array in channel.output.into:
            aside, destination = thread.view(array), self.destinations[array]
            if array in thread.unit.strided:
                with code.count(0, kept) as position:
                    value = thread.read(aside.at(code, position))
                    thread.write(destination.at(code, before + position), value)
            else:
                size = kept * array.scalar.size
                code.call("memcpy", POINTER, destination.at(code, before).data, aside.data, size)
