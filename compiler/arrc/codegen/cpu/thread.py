"""The code that one thread runs: sequential statements, and parallel operations as loops."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TypeAlias

from arrc.codegen.cpu.plan import Plan
from arrc.codegen.host import HeapEmitter, local_heap
from arrc.codegen.llvm import VOID, Code, Value
from arrc.codegen.scalars import Scalars
from arrc.codegen import serial
from arrc.codegen.unit import Unit
from arrc.ir import nodes as ir

Box: TypeAlias = Sequence[tuple[Value, Value]]


class Thread(HeapEmitter):
    def __init__(self, unit: Unit, code: Code, status: Value) -> None:
        super().__init__(unit, Scalars(code), status, local_heap(code))

    def end(self) -> None:
        self.code.place(self.abandon)
        self.code.call("arr_clear", VOID, self.heap)
        self.code.ret()

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        self.run(statement, [(self.code.word(0), size) for size in self.values(op.space)])
        self.bind_destinations(statement, op)

    def run(self, statement: ir.Statement, box: Box, plan: Plan | None = None) -> None:
        code, op = self.code, statement.op
        assert isinstance(op, ir.Parallel)
        channels = list(op.channels(statement.results))
        accept = getattr(serial, "accept", None) or serial._accept  # type: ignore
        with ExitStack() as loops:
            outer = [loops.enter_context(code.count(*side)) for side in box[:-1]]
            carried = [
                [code.slot(z) for z in serial.start_values(self, c.output)] for c in channels
            ]
            with ExitStack() as last:
                point = outer + [last.enter_context(code.count(*side)) for side in box[-1:]]
                self.poll()
                self.bind(op.body.params, point)
                self.block(op.body)
                for channel, state in zip(channels, carried):
                    accept(self, channel, point, state)
            for channel, state in zip(channels, carried):
                serial.finish(self, channel, outer, [slot.get() for slot in state])
