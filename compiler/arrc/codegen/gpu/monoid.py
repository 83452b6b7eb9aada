"""The product monoid of an operation's reductions, scans and filters, and its parallel scans.

    reduce (+) 0, scan max -inf, filter p    ->    (sum, max, count), from (0, -inf, 0)

A filter contributes the count of the elements that it has kept. With one tuple and one operator, a
kernel need not know how many outputs were fused. Totals are combined across the lanes of a subwarp
by shuffles, and across the warps of a block through shared memory, always from left to right.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from arrc.codegen.emitter import Emitter
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tuning import WARP, WARPS
from arrc.codegen.llvm import WORD, Code, Value
from arrc.codegen.records import Record
from arrc.codegen.serial import finish, start_values
from arrc.ir import nodes as ir
from arrc.ir.types import I64, Atom, Scalar

Values: TypeAlias = Sequence[Value]
Attempt: TypeAlias = Callable[[ir.Body, Values], list[Value]]


class Variables:
    """A mutable tuple."""

    def __init__(self, code: Code, initial: Values) -> None:
        self._slots = [code.slot(value) for value in initial]

    def get(self) -> list[Value]:
        return [slot.get() for slot in self._slots]

    def set(self, values: Values) -> None:
        for slot, value in zip(self._slots, values, strict=True):
            slot.set(value)


def carried_types(output: ir.Output) -> list[Scalar]:
    """The types of an output's running total, if it has one."""
    if isinstance(output, (ir.Reduce, ir.Scan)):
        return [z.scalar for z in output.neutral]
    return [I64] if isinstance(output, ir.Filter) else []


def is_ordered(op: ir.Parallel) -> bool:
    """Whether the points of a segment must be combined from left to right."""
    carrying = (output for output in op.outputs if carried_types(output))
    return not all(isinstance(output, ir.Reduce) and output.commutative for output in carrying)


class Monoid:
    """A value of the monoid is a list of scalars of `types`. `attempt` applies an operator."""

    def __init__(self, thread: Emitter, attempt: Attempt, channels: Sequence[ir.Channel]) -> None:
        self.code, self._thread, self._attempt = thread.code, thread, attempt
        self.channels = [channel for channel in channels if carried_types(channel.output)]
        self.types = [t for channel in self.channels for t in carried_types(channel.output)]
        self.neutral = [z for c in self.channels for z in start_values(thread, c.output)]
        self.bytes = 8 * len(self.types)

    def parts(self, values: Values) -> Iterator[tuple[ir.Channel, Values]]:
        """Splits a value of the monoid among the outputs."""
        start = 0
        for channel in self.channels:
            width = len(carried_types(channel.output))
            yield channel, values[start : start + width]
            start += width

    def operands(self, results: Mapping[Atom, Value]) -> list[Value]:
        """What a point whose body gave `results` contributes."""
        operands = []
        for channel in self.channels:
            if isinstance(channel.output, ir.Filter):
                operands.append(self.code.resize(results[channel.values[0]], WORD))
            else:
                operands += [results[value] for value in channel.values]
        return operands

    def combine(self, left: Values, right: Values) -> list[Value]:
        combined = []
        for (channel, a), (_, b) in zip(self.parts(left), self.parts(right)):
            if isinstance(channel.output, (ir.Reduce, ir.Scan)):
                combined += self._attempt(channel.output.operator, [*a, *b])
            else:
                combined.append(a[0] + b[0])
        return combined

    def finish(self, outer: Values, totals: Values) -> None:
        """Delivers the totals of the segment at `outer`."""
        for channel, values in self.parts(totals):
            finish(self._thread, channel, outer, values)

    def or_neutral(self, condition: Value, values: Values) -> list[Value]:
        return [self.code.select(condition, v, z) for v, z in zip(values, self.neutral)]

    def store(self, values: Values, table: Value, row: Value | int) -> None:
        record = Record(self.code, self.code.offset(table, row * self.bytes))
        for k, (t, value) in enumerate(zip(self.types, values)):
            self._thread.scalars.store(value, t, record.at(k))

    def load(self, table: Value, row: Value | int, volatile: bool = False) -> list[Value]:
        record = Record(self.code, self.code.offset(table, row * self.bytes))
        load = self._thread.scalars.load
        return [load(t, record.at(k), volatile) for k, t in enumerate(self.types)]

    def scan_lanes(self, subwarp: Subwarp, values: Values) -> tuple[Values, Values]:
        """The exclusive prefix of each lane's value, and the total: Hillis and Steele's scan."""
        if subwarp.is_single:
            return self.neutral, values
        code, lane, upto = self.code, subwarp.lane, Variables(self.code, values)
        reach = code.slot(1)
        with code.forever() as done:
            code.jump_if((distance := reach.get()) >= subwarp.size, done)
            earlier = subwarp.shuffle(upto.get(), lane - distance)
            with code.when(lane >= distance):
                upto.set(self.combine(earlier, upto.get()))
            reach.set(distance * 2)
        before = Variables(code, self.neutral)
        with subwarp.if_several():
            before.set(self.or_neutral(lane > 0, subwarp.shuffle(upto.get(), lane - 1)))
            upto.set(subwarp.shuffle(upto.get(), subwarp.size - 1))
        return before.get(), upto.get()

    def scan_warps(self, warp: Subwarp, values: Values, table: Value) -> tuple[Values, Values]:
        """The same, for one value in each warp. A barrier must come before `table` is reused."""
        code, machine = self.code, warp.machine
        number = code.resize(machine.thread_index(), WORD) // WARP
        with code.when(warp.lane.eq(0)):
            self.store(values, table, number)
        machine.barrier()
        before, total = Variables(code, self.neutral), Variables(code, self.load(table, 0))
        with code.count(1, WARPS) as other:
            with code.when(other.eq(number)):
                before.set(total.get())
            total.set(self.combine(total.get(), self.load(table, other)))
        return before.get(), total.get()
