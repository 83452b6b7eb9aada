"""The code that one thread runs: sequential statements, and parallel operations as planned."""

from __future__ import annotations

from collections.abc import Sequence

from arrc.codegen import calling
from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import Planner, parallel_of
from arrc.codegen.cpu.simd.vector_loop import Box, PointEmitter, emit_loops
from arrc.codegen.cpu.threads.scratch import (
    KEPT_BUFFERS,
    confined_allocations,
    constant_bytes,
    reuse,
)
from arrc.codegen.emitter import NULL, TOO_MANY_BYTES, Message
from arrc.codegen.host import local_heap
from arrc.codegen.llvm import POINTER, VOID, WORD, Code, Module, Slot, Value, vector
from arrc.codegen.records import Call, Header, Record
from arrc.codegen.scalars import Scalars
from arrc.codegen.serial import run_serially
from arrc.codegen.strided import Buffer
from arrc.codegen.unit import Caller, Unit
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.types import I64, Const


class Thread(PointEmitter):
    """The `confined` allocations may live on its stack."""

    def __init__(
        self,
        unit: Unit,
        planner: Planner,
        confined: set[ir.Statement],
        code: Code,
        status: Value,
        given: Record | None = None,
    ) -> None:
        super().__init__(unit, Scalars(code), status, given.address if given else local_heap(code))
        self.planner, self.confined, self._stack_left = planner, confined, tuning.STACK_BYTES
        self._sites: list[Slot] = []
        self.given, self._has_called = given, False
        if given:
            # Calls nest, and each level would take as much of the stack again.
            self._stack_left = 0 if unit.function.summary.recursive else tuning.STACK_BYTES // 16
            return
        # What must be set up is only known at the end.
        self._setup, self._start = code.label(), code.label()
        code.jump(self._setup)
        code.place(self._start)

    @staticmethod
    def of_function(unit: Unit, module: Module) -> Thread:
        """For a function that a thread calls, which uses that thread's heap."""
        code, function = calling.define(unit, module), unit.function
        confined = set(confined_allocations(unit.ownership, function.body))
        given = Record(code, code.params[0])
        status = given.get(Call.STATUS, POINTER)
        return Thread(unit, Planner(function), confined, code, status, given)

    def caller_of(self, callee: ir.Function) -> Caller:
        return Caller.THREAD

    def sibling(self, unit: Unit) -> Thread:
        return Thread.of_function(unit, self.code.module)

    def context(self, callee: ir.Function) -> Record:
        self._has_called |= callee.summary.has_arrays
        return super().context(callee)

    def end(self) -> None:
        code = self.code
        code.place(self.abandon)
        if self._sites or self._has_called:
            code.call("arr_clear", VOID, self.heap)
        code.ret()
        code.place(self._setup)
        for site in self._sites:
            site.set(0)
        code.jump(self._start)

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
            or statement not in self.confined
        ):
            return self.allocate_bytes(size, statement.span)
        self._stack_left -= size.known
        return Buffer(NULL, self.code.stack(size.known, 32))

    def allocate_bytes(self, size: Value, span: Span | None) -> Buffer:
        if self.given:
            return super().allocate_bytes(size, span)
        self._sites.append(site := self.code.empty_slot(vector(WORD, KEPT_BUFFERS)))
        handle = reuse(self.code, self.heap, Value(POINTER, site.ref), size)
        message: Message = ["out of memory: there is no room for ", (I64, size), " or more bytes"]
        self.fail_if(handle.eq(NULL), span, message)
        return Buffer(handle, Record(self.code, handle).get(Header.DATA, POINTER))

    def release(self, handle: Value) -> None:
        if handle is not NULL:
            super().release(handle)

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        is_short = all(isinstance(n, Const) and n.value <= tuning.INLINE_POINTS for n in op.space)
        if is_short and not (op.simd or op.tile):
            run_serially(self, statement, op)
            return
        self.run(statement, [(self.code.word(0), size) for size in self.values(op.space)])
        self.bind_destinations(statement, op)

    def run(self, statement: ir.Statement, box: Box, streams: bool = False) -> None:
        """Runs a part of a parallel operation, and binds the scalars among its results."""
        if tile := parallel_of(statement).tile:
            self.apply(tile.body, [end for side in box for end in side])
        else:
            emit_loops(self, self.planner.plan(statement), box, streams)
