"""All that an operation carries along its last axis, as one tuple with one operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from arrc.codegen.emitter import Emitter
from arrc.codegen.gpu.machine import WARP, WARPS
from arrc.codegen.gpu.subwarp import Team
from arrc.codegen.llvm import WORD, Code, Value
from arrc.codegen.records import Record
from arrc.codegen.serial import start_values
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
    if isinstance(output, (ir.Reduce, ir.Scan)):
        return [z.scalar for z in output.neutral]
    return [I64] if isinstance(output, ir.Filter) else []


def is_ordered(op: ir.Parallel) -> bool:
    """Whether the points of a segment must be combined from left to right."""
    carrying = (output for output in op.outputs if carried_types(output))
    return not all(isinstance(output, ir.Reduce) and output.commutative for output in carrying)


class Fold:
    """A filter carries the number of elements that it has kept. `attempt` applies an operator."""

    def __init__(self, thread: Emitter, attempt: Attempt, channels: Sequence[ir.Channel]) -> None:
        self.code, self._scalars, self._attempt = thread.code, thread.scalars, attempt
        self.channels = [channel for channel in channels if carried_types(channel.output)]
        self.types = [t for channel in self.channels for t in carried_types(channel.output)]
        self.neutral = [z for c in self.channels for z in start_values(thread, c.output)]
        self.bytes = 8 * len(self.types)

    def parts(self, values: Values) -> Iterator[tuple[ir.Channel, Values]]:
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

    def or_neutral(self, condition: Value, values: Values) -> list[Value]:
        return [self.code.select(condition, v, z) for v, z in zip(values, self.neutral)]

    def store(self, values: Values, table: Value, row: Value | int) -> None:
        record = Record(self.code, self.code.offset(table, row * self.bytes))
        for k, (t, value) in enumerate(zip(self.types, values)):
            self._scalars.store(value, t, record.at(k))

    def load(self, table: Value, row: Value | int, volatile: bool = False) -> list[Value]:
        record = Record(self.code, self.code.offset(table, row * self.bytes))
        return [self._scalars.load(t, record.at(k), volatile) for k, t in enumerate(self.types)]

    def across_team(self, team: Team, values: Values) -> tuple[Values, Values]:
        """The combination of the earlier members' values, and that of all. Takes log₂ shuffles."""
        if team.is_single:
            return self.neutral, values
        code, upto = self.code, Variables(self.code, values)
        reach = code.slot(1)
        with code.forever() as done:
            code.jump_if((distance := reach.get()) >= team.size, done)
            earlier = team.fetch(upto.get(), team.rank - distance)
            with code.when(team.rank >= distance):
                upto.set(self.combine(earlier, upto.get()))
            reach.set(distance * 2)
        before = Variables(code, self.neutral)
        with team.if_several():
            before.set(self.or_neutral(team.rank > 0, team.fetch(upto.get(), team.rank - 1)))
            upto.set(team.fetch(upto.get(), team.size - 1))
        return before.get(), upto.get()

    def across_block(self, warp: Team, values: Values, table: Value) -> tuple[Values, Values]:
        """As `across_team`, for a value per warp. A barrier must come before `table` is reused."""
        code, machine = self.code, warp.machine
        number = code.resize(machine.thread_index(), WORD) // WARP
        with code.when(warp.rank.eq(0)):
            self.store(values, table, number)
        machine.barrier()
        before, total = Variables(code, self.neutral), Variables(code, self.load(table, 0))
        with code.count(1, WARPS) as other:
            with code.when(other.eq(number)):
                before.set(total.get())
            total.set(self.combine(total.get(), self.load(table, other)))
        return before.get(), total.get()
