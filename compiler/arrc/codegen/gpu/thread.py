"""The IR's statements as a GPU's thread runs them, alone or in step with its team."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from arrc.codegen.emitter import Emitter, report
from arrc.codegen.gpu.access_patterns import has_output, may_stop, streams
from arrc.codegen.gpu.atomics import Atomics
from arrc.codegen.gpu.fold import Fold, Values, Variables
from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.subwarp import Team
from arrc.codegen.gpu.tile import Binner, Work, sweep, tile_shape
from arrc.codegen.llvm import BIT, INT, Code, Value
from arrc.codegen.records import Cause, Status
from arrc.codegen.scalars import Scalars, register_type
from arrc.codegen.serial import finish, if_inside, run_serially
from arrc.codegen.strided import Buffer, View
from arrc.codegen.unit import Unit
from arrc.ir import nodes as ir
from arrc.ir.types import Const

ROUNDS_PER_POLL = 1 << 16


class DeviceCode(Emitter):
    """Scalar code on a device: all that a called function needs."""

    def __init__(self, unit: Unit, scalars: Scalars, status: Value) -> None:
        super().__init__(unit, scalars, status)
        self.rounds = self.code.slot(self.code.constant(INT, 0))

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        raise AssertionError("a called function holds no arrays")

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        raise AssertionError("a called function holds no arrays")

    def release(self, handle: Value) -> None:
        self.count_reference(handle, -1)

    def callee_emitter(self, code: Code, status: Value) -> Emitter:
        return DeviceCode(self.unit, type(self.scalars)(code), status)

    def report(self, cause: int, values: Sequence[Value]) -> None:
        """Also tells the host, so that it stops launching."""
        report(self.status, self.code.word(cause), values)
        self.status.inner(Status.MIRROR).set(Status.CAUSE, cause, volatile=True)

    def agreed(self, condition: Value) -> Value:
        """Whether the condition holds in any of the threads that run this code in step."""
        return condition

    def poll(self) -> None:
        """Looks at the host's status, but seldom, since that is a read across the bus."""
        code = self.code
        self.rounds.set(rounds := self.rounds.get() + 1)
        with code.when((rounds & ROUNDS_PER_POLL - 1).eq(0), rarely=True):
            cause = self.status.inner(Status.MIRROR).get(Status.CAUSE, volatile=True)
            with code.when(self.agreed(cause.ne(Cause.NONE))):
                report(self.status, code.word(Cause.INTERRUPTED), [])
                code.jump(self.abandon)


class Thread(DeviceCode):
    """While `team` has several members, all run the scalar code and share the parallel work.

    A thread that fails must still meet the others at their shuffles and barriers. So it leaves
    only the block that it was asked to `attempt`, and goes on with zeros for its results.
    """

    def __init__(self, unit: Unit, machine: Machine, status: Value, locks: Value) -> None:
        super().__init__(unit, machine.scalars(machine.code), status)
        self.team = self._alone = Team(machine, self.code.word(1))
        self.atomics = Atomics(machine, self.attempt, locks)
        self.allocators: dict[ir.Statement, Callable[[Value], Buffer]] = {}
        self._failed = self.code.slot(self.code.constant(BIT, 0))
        self._own_rounds, self._team_rounds = self.rounds, self.code.slot(self.rounds.get())

    @contextmanager
    def as_member_of(self, team: Team) -> Iterator[None]:
        former = self.team, self.rounds
        self.team, self.rounds = team, self._own_rounds if team.is_single else self._team_rounds
        yield
        self.team, self.rounds = former

    def attempt(self, block: ir.Body, args: Values) -> list[Value]:
        if not any(map(may_stop, block.statements)):
            return self.apply(block, args)
        code, outer, after = self.code, self.abandon, self.code.label()
        types = (register_type(result.scalar) for result in block.results if not result.is_array)
        results = Variables(code, [code.constant(type, 0) for type in types])
        self.abandon = code.label()
        results.set(self.apply(block, args))
        code.jump(after)
        code.place(self.abandon)
        self._failed.set(1)
        code.place(after)
        self.abandon = outer
        return results.get()

    def work(self, statement: ir.Statement, op: ir.Parallel, team: Team, bin: Binner) -> Work:
        channels = list(op.channels(statement.results))
        return Work(op, channels, self, team, self.attempt, bin, Fold(self, self.attempt, channels))

    def bin(self, output: ir.Hist, values: Values) -> None:
        """Updates a histogram where it is."""
        position = values[: output.rank]
        with if_inside(self, output, position):
            cells = [self.view(array).at(self.code, *position).data for array in output.into]
            self.atomics.combine(output, cells, values[output.rank :])

    def agreed(self, condition: Value) -> Value:
        return self.team.any(condition)

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        return self.allocators[statement](size)

    def write(self, element: View, value: Value) -> None:
        self.team.sync()
        with self.code.when(self.team.rank.eq(0)):
            super().write(element, value)
        self.team.sync()

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, team = self.code, self.team
        if not op.space or (team.is_single and not _gains_from_wide_loads(op)):
            run_serially(self, statement, op)
            return
        *sizes, length = self.values(op.space)
        work, shape = self.work(statement, op, team, self.bin), tile_shape(op, most_points=4)
        team.sync()
        with self.as_member_of(self._alone), ExitStack() as loops:
            outer = [loops.enter_context(code.count(0, size)) for size in sizes]
            totals = sweep(work, shape, outer, code.word(0), length, team.size * shape.points)
            for channel, total in work.fold.parts(totals):
                with code.when(team.rank.eq(0)) if _is_stored(channel) else ExitStack():
                    finish(self, channel, outer, total)
        team.sync()
        code.jump_if(team.any(self._failed.get()), self.abandon, rarely=True)
        self.bind_destinations(statement, op)


def _is_stored(channel: ir.Channel) -> bool:
    return isinstance(channel.output, ir.Reduce) and bool(channel.output.into)


def _gains_from_wide_loads(op: ir.Parallel) -> bool:
    """A loop of constant length is better unrolled whole, and its arrays kept in registers."""
    if isinstance(op.space[-1], Const) or has_output(op, ir.Hist):
        return False
    return bool(streams(op)) and tile_shape(op, most_points=4).width > 1
