"""The vector loop: runs a box of a parallel operation's space row by row.

for j < m: body    ->    while 16 points are left: body for 16 lanes
                         for the remainder: body in scalars, or under a mask
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.index_splitting import Facts, Interval
from arrc.codegen.cpu.schedule.plan import VectorLoop, parallel_of
from arrc.codegen.cpu.schedule.widths import SCALAR, GangSize
from arrc.codegen.cpu.simd.gang import Gang
from arrc.codegen.cpu.simd.lanes import Lanes, Ramp
from arrc.codegen.cpu.simd.outputs import collector_for
from arrc.codegen.host import HeapEmitter
from arrc.codegen.llvm import Value
from arrc.codegen.serial import accept, finish, start_values
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import can_refuse

Box: TypeAlias = Sequence[tuple[Value, Value]]
"""For each axis, the first position and the one after the last."""


class PointEmitter(HeapEmitter):
    """Emits scalar code, without the statements that index-set splitting has decided."""

    _facts = Facts()

    @contextmanager
    def knowing(self, facts: Facts) -> Iterator[None]:
        outer, self._facts = self._facts, facts
        yield
        self._facts = outer

    def statement(self, statement: ir.Statement) -> None:
        if not self._facts.determine(statement):
            super().statement(statement)
            return
        if isinstance(op := statement.op, ir.Apply) and op.prim.refusal and can_refuse(op):
            refused = self.scalars.refused(op.prim, op.type, self.value(op.args[1]))
            self.fail_if(refused, statement.span, [op.prim.refusal])
        for result in statement.results:
            value = self._facts.values[result]
            assert isinstance(value, Value)
            self.held[result] = value


def emit_loops(thread: PointEmitter, plan: VectorLoop, box: Box, streams: bool = False) -> None:
    """`streams` allows large maps to be written past the cache, in long pieces."""
    code, box = thread.code, list(box)
    with ExitStack() as loops:
        outer = [loops.enter_context(code.count(*side)) for side in box[: -len(plan.blocked) or -1]]
        for axis, length in enumerate(plan.blocked, len(outer)):
            start = loops.enter_context(code.count(*box[axis], length))
            box[axis] = start, code.min(box[axis][1], start + length)
        outer += [loops.enter_context(code.count(*side)) for side in box[len(outer) : -1]]
        _Row(thread, plan, outer, box[-1], streams and not plan.blocked).emit()


class _Row:
    def __init__(
        self,
        thread: PointEmitter,
        plan: VectorLoop,
        outer: list[Value],
        side: tuple[Value, Value],
        streams: bool,
    ) -> None:
        self.thread, self.code, self.plan, self.streams = thread, thread.code, plan, streams
        start, stop = side
        self.op = parallel_of(plan.statement)
        self.outer, self.position, self.stop = outer, self.code.slot(start), stop
        self.channels = list(self.op.channels(plan.statement.results))
        self.carried = [list(map(self.code.slot, start_values(thread, o))) for o in self.op.outputs]
        thread.bind(self.op.body.params[:-1], outer)

    def emit(self) -> None:
        with self.code.forever() as done:
            self.thread.poll()
            self._strip()
            self.code.jump_if(self.position.get() >= self.stop, done)
        for channel, carried in zip(self.channels, self.carried):
            finish(self.thread, channel, self.outer, [slot.get() for slot in carried])

    def _strip(self) -> None:
        code, start, (*whole, last) = self.code, self.position.get(), self.plan.gang_sizes
        left = code.min(self.stop - start, tuning.STRIP)
        end = sure_end = start + left
        interval = Interval(self.thread, self.op.body, start) if whole else None
        if interval and interval.is_conditional:
            length = code.select(interval.further.below(left), interval.further + 1, left)
            sure_end = code.select(interval.holds, start + length, start)
            end = code.select(interval.holds, sure_end, start + code.min(left, 1))
        for size in whole:
            self._gangs(size, sure_end - (size.lanes - 1), interval)
        if last == SCALAR:
            self._points(end, interval)
        else:
            self._gangs(last, end, None)

    @contextmanager
    def _advancing(self, limit: Value, step: int) -> Iterator[Value]:
        """A loop over the positions below `limit`, of which there is at least one."""
        with self.code.forever() as done:
            position = self.position.get()
            yield position
            self.position.set(onward := position + step)
            self.code.jump_if(onward >= limit, done)

    def _points(self, end: Value, interval: Interval | None) -> None:
        thread = self.thread
        with self.code.when(self.position.get() < end), self._advancing(end, 1) as position:
            thread.bind(self.op.body.params[-1:], [position])
            with thread.knowing(interval.facts(position, is_gang=False) if interval else Facts()):
                thread.body(self.op.body)
            for channel, carried in zip(self.channels, self.carried):
                accept(thread, channel, [*self.outer, position], carried)

    def _gangs(self, size: GangSize, limit: Value, interval: Interval | None) -> None:
        thread, code, uniformity = self.thread, self.code, self.plan.uniformity
        assert uniformity is not None
        lanes = Lanes(code, size.lanes, self.plan.width)
        streams = self.streams and size == self.plan.gang_sizes[0]
        with code.when(self.position.get() < limit):
            collectors = [
                collector_for(channel.output, streams)(thread, lanes, uniformity, channel, carried)
                for channel, carried in zip(self.channels, self.carried)
            ]
            with self._advancing(limit, size.lanes) as position:
                active = lanes.first(self.stop - position) if size.masked else lanes
                gang = Gang(
                    thread,
                    active,
                    uniformity,
                    interval.facts(position, is_gang=True) if interval else None,
                )
                gang.held[self.op.body.params[-1]] = index = Ramp(position, code.word(1))
                gang.body(self.op.body)
                for collector in collectors:
                    collector.take(gang, [*self.outer, index])
            for collector in collectors:
                collector.close()
