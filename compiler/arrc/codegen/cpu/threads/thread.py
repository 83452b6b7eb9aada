"""The code that one thread runs: sequential statements, and parallel operations as planned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.index_splitting import Facts
from arrc.codegen.cpu.schedule.plan import Plan, Planner, Tiling, VectorLoop, Versions
from arrc.codegen.cpu.schedule.tiling import Strip
from arrc.codegen.cpu.schedule.widths import SCALAR
from arrc.codegen.cpu.simd.vector_loop import Box, emit_loops
from arrc.codegen.cpu.threads.scratch import KEPT_BUFFERS, constant_bytes, reuse
from arrc.codegen.emitter import NULL, TOO_MANY_BYTES, Message
from arrc.codegen.host import HeapEmitter, local_heap
from arrc.codegen.llvm import POINTER, VOID, WORD, Code, Slot, Value, ceil_div, vector
from arrc.codegen.records import Header, Record
from arrc.codegen.scalars import Scalars
from arrc.codegen.serial import run_serially
from arrc.codegen.strided import Buffer
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import can_refuse
from arrc.ir.types import I64, Const


class Thread(HeapEmitter):
    def __init__(self, planner: Planner, code: Code, status: Value) -> None:
        super().__init__(planner.unit, Scalars(code), status, local_heap(code))
        self.planner, self._stack_left = planner, tuning.STACK_BYTES
        self._facts = Facts()
        self._sites: list[Slot] = []
        # What must be set up is only known at the end.
        self._setup, self._start = code.label(), code.label()
        code.jump(self._setup)
        code.place(self._start)

    def end(self) -> None:
        code = self.code
        code.place(self.abandon)
        if self._sites:
            code.call("arr_clear", VOID, self.heap)
        code.ret()
        code.place(self._setup)
        for site in self._sites:
            site.set(0)
        code.jump(self._start)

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

    def byte_count(self, extents: Sequence[ir.Extent]) -> Value:
        size = constant_bytes(extents)
        return (
            super().byte_count(extents)
            if size is None
            else self.code.word(min(size, TOO_MANY_BYTES))
        )

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        if (
            size.known is None
            or size.known > self._stack_left // 4
            or statement not in self.planner.confined
        ):
            return self.allocate_bytes(size, statement.span)
        self._stack_left -= size.known
        return Buffer(NULL, self.code.stack(size.known, 32))

    def allocate_bytes(self, size: Value, span: Span | None) -> Buffer:
        self._sites.append(site := self.code.empty_slot(vector(WORD, KEPT_BUFFERS)))
        handle = reuse(self.code, self.heap, Value(POINTER, site.ref), size)
        message: Message = ["out of memory: there is no room for ", (I64, size), " or more bytes"]
        self.fail_if(handle.eq(NULL), span, message)
        return Buffer(handle, Record(self.code, handle).get(Header.DATA, POINTER))

    def release(self, handle: Value) -> None:
        if handle is not NULL:
            super().release(handle)

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        plan = self.planner.plan(statement)
        is_scalar = isinstance(plan, VectorLoop) and plan.gang_sizes == (SCALAR,)
        if is_scalar and all(
            isinstance(n, Const) and n.value <= tuning.INLINE_POINTS for n in op.space
        ):
            run_serially(self, statement, op)
            return
        self.run(statement, [(self.code.word(0), size) for size in self.values(op.space)])
        self.bind_destinations(statement, op)

    def run(self, statement: ir.Statement, box: Box, streams: bool = False) -> None:
        """Runs a part of a parallel operation, and binds the scalars among its results."""
        plan = self.planner.plan(statement)
        if isinstance(plan, VectorLoop):
            emit_loops(self, plan, box, streams)
        else:
            self._follow(plan, statement, box)

    def _follow(self, plan: Plan, statement: ir.Statement, box: Box) -> None:
        match plan:
            case VectorLoop():
                emit_loops(self, plan, box)
            case Tiling():
                self._tiles(plan, box)
            case Versions(size, enough, many, few):
                scalars = [result for result in statement.results if not result.is_array]
                slots = self._slots(scalars)
                with self.code.either(self.value(size) >= enough) as otherwise:
                    for version in (many, few):
                        self._follow(version, statement, box)
                        self._pass(slots, scalars, self.values(scalars))
                        if version is many:
                            otherwise()
                self._receive(slots, scalars)

    def _tiles(self, plan: Tiling, box: Box) -> None:
        nest = plan.nest
        with ExitStack() as loops:
            for axis, index in nest.other.items():
                self.held[index] = loops.enter_context(self.code.count(*box[axis]))
            if rows := nest.rows:
                start, stop = box[rows.axis]
                groups = ceil_div(stop - start, rows.height)
                self.bind([rows.first, rows.last, rows.groups], [start, stop - 1, groups])
            if nest.strip:
                loops.enter_context(self._strips(nest.strip, plan.strip, *box[-1]))
            emit_loops(self, plan.sweep, [box[nest.axis]])

    @contextmanager
    def _strips(self, strip: Strip, length: int, start: Value, stop: Value) -> Iterator[None]:
        """A loop with at least one round, since even an empty reduction has a result."""
        with self.code.count(start, self.code.max(stop, start + 1), length) as first:
            count = self.code.min(stop - first, length)
            self.bind([strip.start, strip.count, strip.opens], [first, count, first.eq(start)])
            yield
