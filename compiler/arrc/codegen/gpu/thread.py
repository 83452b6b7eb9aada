"""Emits the IR's statements for a GPU thread, which runs alone or in lockstep with its subwarp."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from arrc.codegen import calling
from arrc.codegen.emitter import Emitter, Held, report
from arrc.codegen.gpu import heap
from arrc.codegen.gpu.access_patterns import has_output, prefetchable_reads
from arrc.codegen.gpu.atomics import Atomics
from arrc.codegen.gpu.coarsening import Binner, Work, tile_loop, tile_shape
from arrc.codegen.gpu.heap import DeviceHeap
from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.monoid import Monoid, Values, Variables
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tuning import ITERATIONS_PER_POLL, POINTS_IN_NEST
from arrc.codegen.llvm import BIT, INT, POINTER, WORD, Operand, Slot, Value
from arrc.codegen.records import Call, Cause, Device, Record, Status
from arrc.codegen.scalars import Scalars, register_type
from arrc.codegen.serial import finish, if_inside, run_serially
from arrc.codegen.strided import Buffer, View
from arrc.codegen.unit import Caller, Unit
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.accumulators import operator_of
from arrc.ir.analysis.effects import STACK_EXHAUSTED, may_stop
from arrc.ir.types import Const, Var

OUT_OF_DEVICE_STACK = f"{STACK_EXHAUSTED} for a GPU's thread"


class DeviceCode(Emitter):
    """Code that runs on a device. The functions that it calls join its module."""

    out_of_stack = OUT_OF_DEVICE_STACK

    def __init__(self, unit: Unit, scalars: Scalars, status: Value) -> None:
        super().__init__(unit, scalars, status)
        self.ticks = self.code.slot(self.code.constant(INT, 0))

    def release(self, handle: Value) -> None:
        self.count_reference(handle, -1)

    def callee(self, function: ir.Function, span: Span | None) -> str:
        if name := self.unit.symbol(function, Caller.THREAD):
            return name
        unit = self.unit.include(function, Caller.THREAD, span)
        unit.tables.recurses_on_device |= function.summary.recursive
        _Callee(unit, type(self.scalars)(calling.define(unit, self.code.module))).emit_function()
        return unit.name

    def report(self, cause: int, values: Sequence[Value]) -> None:
        """Also tells the host, so that it stops launching."""
        report(self.status, self.code.word(cause), values)
        self.status.inner(Status.MIRROR).set(Status.CAUSE, cause, volatile=True)

    def any_lane(self, condition: Value) -> Value:
        """Whether the condition holds in any of the threads that run this code in lockstep."""
        return condition

    def poll(self, iterations: Operand = 1) -> None:
        """Looks at the host's status, but seldom, since that is a read across the bus."""
        code = self.code
        if isinstance(iterations, Value):
            iterations = code.resize(code.min(iterations, ITERATIONS_PER_POLL), INT)
        else:
            iterations = min(iterations, ITERATIONS_PER_POLL)
        self.ticks.set(ticks := self.ticks.get() + iterations)
        with code.when(ticks >= ITERATIONS_PER_POLL, rarely=True):
            self.ticks.set(ITERATIONS_PER_POLL)  # After a stop, every later poll looks at once.
            cause = self.status.inner(Status.MIRROR).get(Status.CAUSE, volatile=True)
            with code.when(self.any_lane(cause.ne(Cause.NONE))):
                report(self.status, code.word(Cause.INTERRUPTED), [])
                code.jump(self.abandon)
            self.ticks.set(0)


class _Callee(DeviceCode):
    """A called function. One thread runs all of it, and its arrays are on that thread's heap."""

    given: Record

    def __init__(self, unit: Unit, scalars: Scalars) -> None:
        code = scalars.code
        self.given = Record(code, code.params[0])
        super().__init__(unit, scalars, self.given.get(Call.STATUS, POINTER))
        self.ticks = Slot(code, INT, code.typed(self.given.at(DeviceHeap.TICKS), INT).ref)

    def context(self, callee: ir.Function) -> Record:
        return self.given

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        code = self.code
        offset = heap.allocate(code, self.given, size)
        with code.when(offset < 0, rarely=True):
            self.report(Cause.ARENA_TOO_SMALL, [-offset])
            code.jump(self.abandon)
        handle = code.offset(self.given.get(DeviceHeap.START, POINTER), offset)
        return Buffer(handle, code.offset(handle, heap.HEADER_BYTES))

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        run_serially(self, statement, op)

    def constant_array(self, op: ir.Constant) -> Value:
        code, type = self.code, f"[{op.data.nbytes} x i8]"
        name = f"@constant{len(code.module.declarations)}"
        data = "".join(f"\\{byte:02X}" for byte in op.data.tobytes())
        code.module.declarations[name] = (
            f'{name} = internal addrspace(1) constant {type} c"{data}", align 16'
        )
        generic = code.cast("addrspacecast", Value(f"{type} addrspace(1)*", name), f"{type}*")
        return code.cast("bitcast", generic, POINTER)


class Thread(DeviceCode):
    """While `subwarp` has several lanes, all run the scalar code and share the parallel work.

    A thread that fails must still meet the others at their shuffles and barriers. So it leaves
    only the body that it was asked to `attempt`, and goes on with zeros for its results.
    """

    def __init__(self, unit: Unit, machine: Machine, of_device: Callable[[Device], Value]) -> None:
        status, locks = of_device(Device.STATUS), of_device(Device.LOCKS)
        super().__init__(unit, machine.scalars(machine.code), status)
        self._machine, self._of_device = machine, of_device
        # For each read that a tiled kernel serves: its element, given the position and original.
        self.shared_reads: dict[Var, Callable[[Values, View], Value]] = {}
        self.heap: Record | None = None  # The arena makes it, if a callee needs one.
        self.subwarp = self._alone = Subwarp(machine, self.code.word(1))
        self.atomics = Atomics(machine, self.attempt, locks)
        self.allocators: dict[ir.Statement, Callable[[Value], Buffer]] = {}
        self._failed = self.code.slot(self.code.constant(BIT, 0))
        self._own_ticks, self._subwarp_ticks = self.ticks, self.code.slot(self.ticks.get())

    @contextmanager
    def as_lane_of(self, subwarp: Subwarp) -> Iterator[None]:
        former = self.subwarp, self.ticks
        self.subwarp = subwarp
        self.ticks = self._own_ticks if subwarp.is_single else self._subwarp_ticks
        yield
        self.subwarp, self.ticks = former

    def attempt(self, body: ir.Body, args: Values) -> list[Value]:
        if not any(map(may_stop, body.statements)):
            return self.apply(body, args)
        code, outer, after = self.code, self.abandon, self.code.label()
        types = (register_type(result.scalar) for result in body.results if not result.is_array)
        results = Variables(code, [code.constant(type, 0) for type in types])
        self.abandon = code.label()
        results.set(self.apply(body, args))
        code.jump(after)
        code.place(self.abandon)
        self._failed.set(1)
        code.place(after)
        self.abandon = outer
        return results.get()

    def work(self, statement: ir.Statement, op: ir.Parallel, subwarp: Subwarp, bin: Binner) -> Work:
        channels = list(op.channels(statement.results))
        monoid = Monoid(self, self.attempt, channels)
        return Work(op, channels, self, subwarp, self.attempt, bin, monoid)

    def bin(self, output: ir.Hist, values: Values) -> None:
        """Updates a histogram in global memory."""
        position = values[: output.rank]
        with if_inside(self, output, position):
            cells = [self.view(array).at(self.code, *position).data for array in output.into]
            self.atomics.combine(output, cells, values[output.rank :])

    def statement(self, statement: ir.Statement) -> None:
        steps = isinstance(statement.op, (ir.Apply, ir.Call))
        with self._machine.charged_to(statement.span, steps):
            super().statement(statement)

    def expression(self, statement: ir.Statement) -> Held:
        """An update with an operator is atomic, and is made by one of the lanes in lockstep."""
        op = statement.op
        if isinstance(op, ir.Index) and (read := self.shared_reads.get(statement.results[0])):
            element = self.subscript(self.view(op.array), op.subscripts, statement.span)
            position = (ir.position(s) for s in op.subscripts if not isinstance(s, ir.Slice))
            return read([*map(self.value, position)], element)
        if not (isinstance(op, ir.Update) and op.combine):
            return super().expression(statement)
        cell = self.subscript(self.view(op.array), op.subscripts, statement.span)
        output = ir.Hist(operator_of(op.combine, op.array.scalar), (), (op.array,))
        with self.code.when(self.subwarp.lane.eq(0)):
            self.atomics.combine(output, [cell.data], [self.value(op.value)])
        return self.view(op.array)

    def any_lane(self, condition: Value) -> Value:
        return self.subwarp.any(condition)

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        return self.allocators[statement](size)

    def context(self, callee: ir.Function) -> Record:
        context = self.heap or Record(self.code, self.code.stack(8 * calling.CONTEXT_WORDS))
        context.set(DeviceHeap.TICKS, 0)
        return context

    def stack_limit(self) -> Value:
        """Measured in a call, as an emulated kernel's own frame is not on the stack."""
        code = self.code
        if "here" not in code.module.functions:
            here = code.module.define("here", WORD, [], "internal", "noinline")
            here.ret(calling.frame_address(here))
        return code.call("here", WORD) - code.cast(
            "ptrtoint", self._of_device(Device.STACK_BYTES), WORD
        )

    def write(self, element: View, value: Value) -> None:
        self.subwarp.sync()
        with self.code.when(self.subwarp.lane.eq(0)):
            super().write(element, value)
        self.subwarp.sync()

    @contextmanager
    def along(self, op: ir.Parallel, axis: int) -> Iterator[Value]:
        if axis == len(op.space) - 1 and self._poll_for_row(op):
            with self.code.count(0, self.value(op.space[axis])) as index:
                yield index
        else:
            with super().along(op, axis) as index:
                yield index

    def _poll_for_row(self, op: ir.Parallel) -> bool:
        """Polls just once for an innermost loop over memory, whose size bounds it. Tells if so."""
        iterations, last = self.unit.iterations, len(op.space) - 1
        is_bounded = has_output(op, ir.Map, ir.Scan) or prefetchable_reads(op)
        if not is_bounded or iterations.per_index(op, last) > 1:
            return False
        if iterations.may_be_long(op, last):
            self.poll(self.value(op.space[last]))
        return True

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, subwarp = self.code, self.subwarp
        if not op.space or (
            subwarp.is_single and (self.shared_reads or not _gains_from_wide_loads(op))
        ):
            run_serially(self, statement, op)
            return
        last, length = len(op.space) - 1, self.value(op.space[-1])
        work, shape = self.work(statement, op, subwarp, self.bin), tile_shape(op, POINTS_IN_NEST)
        subwarp.sync()
        with ExitStack() as loops:
            outer = [loops.enter_context(self.along(op, axis)) for axis in range(last)]
            has_polled = self._poll_for_row(op)

            def poll_together() -> None:
                if not has_polled:
                    with self.as_lane_of(subwarp):
                        self.poll_along(op, last)

            loops.enter_context(self.as_lane_of(self._alone))
            step = subwarp.size * shape.points
            totals = tile_loop(work, shape, outer, code.word(0), length, step, poll_together)
            for channel, total in work.monoid.parts(totals):
                is_stored = isinstance(channel.output, ir.Reduce) and channel.output.into
                with code.when(subwarp.lane.eq(0)) if is_stored else ExitStack():
                    finish(self, channel, outer, total)
        subwarp.sync()
        code.jump_if(subwarp.any(self._failed.get()), self.abandon, rarely=True)
        self.bind_destinations(statement, op)


def _gains_from_wide_loads(op: ir.Parallel) -> bool:
    """A loop of constant length is better unrolled whole, and its arrays kept in registers."""
    if isinstance(op.space[-1], Const) or has_output(op, ir.Hist):
        return False
    return bool(prefetchable_reads(op)) and tile_shape(op, POINTS_IN_NEST).width > 1
