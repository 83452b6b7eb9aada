"""Runs a box of a parallel operation's space row by row, each row in gangs as wide as will fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from arrc.codegen.cpu.schedule.index_splitting import Facts, Run
from arrc.codegen.cpu.schedule.plan import Sweep, parallel_of
from arrc.codegen.cpu.schedule.widths import SCALAR, Tier
from arrc.codegen.cpu.simd.gang import Gang
from arrc.codegen.cpu.simd.lanes import Lanes, Ramp
from arrc.codegen.cpu.simd.outputs import sink_for
from arrc.codegen.llvm import Value
from arrc.codegen.serial import accept, finish, start_values

if TYPE_CHECKING:
    from arrc.codegen.cpu.threads.thread import Thread

Box: TypeAlias = Sequence[tuple[Value, Value]]
"""For each axis, the first position and the one after the last."""

# After so many points a row looks for an interrupt, and its lanes' totals start afresh, which
# keeps a sum's rounding errors small.
STRIP = 8192


def sweep(thread: Thread, plan: Sweep, box: Box, streams: bool = False) -> None:
    """`streams` allows large maps to be written past the cache."""
    code, box = thread.code, list(box)
    with ExitStack() as loops:
        outer = [loops.enter_context(code.count(*side)) for side in box[: -len(plan.tile) or -1]]
        for axis, length in enumerate(plan.tile, len(outer)):
            start = loops.enter_context(code.count(*box[axis], length))
            box[axis] = start, code.min(box[axis][1], start + length)
        outer += [loops.enter_context(code.count(*side)) for side in box[len(outer) : -1]]
        _Row(thread, plan, outer, box[-1], streams).emit()


class _Row:
    def __init__(
        self,
        thread: Thread,
        plan: Sweep,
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
        code, start, (*whole, last) = self.code, self.position.get(), self.plan.tiers
        left = code.min(self.stop - start, STRIP)
        end = sure_end = start + left
        run = Run(self.thread, self.op.body, start) if whole else None
        if run and run.is_conditional:
            length = code.select(run.further.below(left), run.further + 1, left)
            sure_end = code.select(run.holds, start + length, start)
            end = code.select(run.holds, sure_end, start + code.min(left, 1))
        for tier in whole:
            self._gangs(tier, sure_end - (tier.lanes - 1), run)
        if last == SCALAR:
            self._points(end, run)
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

    def _points(self, end: Value, run: Run | None) -> None:
        thread = self.thread
        with self.code.when(self.position.get() < end), self._advancing(end, 1) as position:
            thread.bind(self.op.body.params[-1:], [position])
            with thread.knowing(run.facts(position, is_gang=False) if run else Facts()):
                thread.block(self.op.body)
            for channel, carried in zip(self.channels, self.carried):
                accept(thread, channel, [*self.outer, position], carried)

    def _gangs(self, tier: Tier, limit: Value, run: Run | None) -> None:
        thread, code, spread = self.thread, self.code, self.plan.spread
        assert spread is not None
        lanes = Lanes(code, tier.lanes, self.plan.width)
        streams = self.streams and tier == self.plan.tiers[0]
        with code.when(self.position.get() < limit):
            sinks = [
                sink_for(channel.output, streams)(thread, lanes, spread, channel, carried)
                for channel, carried in zip(self.channels, self.carried)
            ]
            with self._advancing(limit, tier.lanes) as position:
                active = lanes.first(self.stop - position) if tier.masked else lanes
                gang = Gang(
                    thread, active, spread, run.facts(position, is_gang=True) if run else None
                )
                gang.held[self.op.body.params[-1]] = index = Ramp(position, code.word(1))
                gang.block(self.op.body)
                for sink in sinks:
                    sink.take(gang, [*self.outer, index])
            for sink in sinks:
                sink.close()
