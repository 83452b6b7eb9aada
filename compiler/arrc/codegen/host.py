"""Host code: a function's statements outside kernels, for every back end.

The entry takes a `Call` record and the argument words: a word per size, per parameter (a scalar, or
an array's address) and per constant. After the launch counts it writes a word per scalar result,
and for an array its buffer's lease (or 0), its own address and its shape. Other functions follow
`calling.py`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from arrc.codegen import calling
from arrc.codegen.emitter import NULL, TOO_MANY_BYTES, Emitter, Message, conjunction
from arrc.codegen.llvm import BIT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.probes import Probe, timed
from arrc.codegen.python_calls import call_python
from arrc.codegen.records import Call, Header, Heap, Record
from arrc.codegen.scalars import Scalars
from arrc.codegen.strided import Buffer, View
from arrc.codegen.unit import ENTRY, Caller, Unit, description
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.types import I64, U8, Atom


class HeapEmitter(Emitter):
    """Code for a CPU, whose buffers come from a `Heap` record."""

    def __init__(self, unit: Unit, scalars: Scalars, status: Value, heap: Value) -> None:
        super().__init__(unit, scalars, status)
        self.heap = heap

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        return self.allocate_bytes(size, statement.span)

    def allocate_bytes(self, size: Value, span: Span | None) -> Buffer:
        handle = self.code.call("arr_allocate", POINTER, self.heap, size)
        message: Message = ["out of memory: there is no room for ", (I64, size), " or more bytes"]
        self.fail_if(handle.eq(NULL), span, message)
        return Buffer(handle, Record(self.code, handle).get(Header.DATA, POINTER))

    def release(self, handle: Value) -> None:
        self.code.call("arr_release", VOID, self.heap, handle)

    def context(self, callee: ir.Function) -> Record:
        return Record(self.code, self.heap)

    def stack_limit(self) -> Value:
        return self.code.call("arr_stack_limit", WORD)

    def callee(self, function: ir.Function, span: Span | None) -> str | Value:
        unit, caller = self.unit, self.caller_of(function)
        if name := unit.symbol(function, caller):
            return name
        if function.summary.recursive and unit.staged.summary.recursive and caller is unit.caller:
            self.sibling(inner := unit.include(function, caller, span)).emit_function()
            return inner.name
        return calling.linked(self.code, unit.link_function(function, caller, span))

    @abstractmethod
    def caller_of(self, callee: ir.Function) -> Caller:
        """Which version of a function this code calls."""

    @abstractmethod
    def sibling(self, unit: Unit) -> Emitter:
        """An emitter like this one, for another function of the module."""

    def constant_array(self, op: ir.Constant) -> Value:
        return calling.linked(self.code, self.unit.link(op.data))


def local_heap(code: Code) -> Value:
    """A heap on the stack for a kernel's thread, which calls `arr_clear` on it when it is done."""
    heap = Record(code, code.stack(8 * calling.CONTEXT_WORDS))
    for word in range(Heap.SIZE):
        heap.set(word, I64.highest if word == Heap.POOLED_FROM else 0)
    return heap.address


class Host(HeapEmitter):
    """Subclasses say how a kernel is launched, and how an element is read and written."""

    def __init__(self, unit: Unit, module: Module) -> None:
        is_entry = unit.caller is Caller.PYTHON
        code = (
            module.define(ENTRY, VOID, [POINTER] * 2) if is_entry else calling.define(unit, module)
        )
        self.record = Record(code, code.params[0])
        super().__init__(unit, Scalars(code), self.record.get(Call.STATUS, POINTER), code.params[0])
        self.given = None if is_entry else self.record
        self._words_read = 0

    @abstractmethod
    def launch(self, statement: ir.Statement, op: ir.Parallel) -> None:
        """Runs a kernel, and binds the scalars among its results."""

    def caller_of(self, callee: ir.Function) -> Caller:
        return Caller.HOST

    def call(self, function: ir.Function, args: Sequence[Value], span: Span | None) -> list[Value]:
        if function.summary.has_arrays and not self.given:
            self.record.set(Call.COUNTER, Call.SIZE + self.unit.kernel(function, span))
        return super().call(function, args, span)

    def emit_function(self) -> None:
        if self.given:
            super().emit_function()
            return
        function, code = self.unit.function, self.code
        addresses = {}
        for var in (*function.sizes, *function.body.params):
            if var.is_array:
                addresses[var] = code.load(POINTER, self._next_argument())
            else:
                self.held[var] = self.scalars.load(var.scalar, self._next_argument())
        self.held.update({var: self.dense(var, data) for var, data in addresses.items()})
        self.statements(function.body)
        self._write_results(function.body.results)
        code.place(self.abandon)
        code.ret()

    def _next_argument(self) -> Value:
        self._words_read += 1
        return Record(self.code, self.code.params[1]).at(self._words_read - 1)

    def _write_results(self, results: Sequence[Atom]) -> None:
        word = Call.SIZE + len(self.unit.tables.kernels)
        for result in results:
            held = self.get(result)
            if isinstance(held, View):
                with self.code.when(self.code.compare("ne", held.handle, NULL)):
                    self.record.set(word, Record(self.code, held.handle).get(Header.LEASE))
                for k, value in enumerate((held.data, *held.shape), start=1):
                    self.record.set(word + k, value)
                word += 2 + len(held.shape)
            else:
                self.scalars.store(self.value(result), result.scalar, self.record.at(word))
                word += 1

    def constant_array(self, op: ir.Constant) -> Value:
        if self.given:
            return super().constant_array(op)
        self.unit.tables.constants.append(op.data)
        return self.code.load(POINTER, self._next_argument())

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, sizes = self.code, self.values(op.space)
        counter = Call.SIZE + self.unit.kernel(op, statement.span)
        if len(sizes) > 1:
            points = self.byte_count([ir.Extent(U8, op.space)])
            self.fail_if(points >= TOO_MANY_BYTES, statement.span, ["the sizes' product overflows"])
        starts = conjunction([code.constant(BIT, 1), *(size > 0 for size in sizes)])
        self.record.add(
            self.record.get(Call.COUNTER) if self.given else counter, code.resize(starts, WORD)
        )
        with self.profiled(statement):
            self.launch(statement, op)
        self.bind_destinations(statement, op)

    def profiled(self, statement: ir.Statement) -> AbstractContextManager[None]:
        return timed(self.probe(statement)[1]) if self.unit.is_profiled else nullcontext()

    def probe(self, statement: ir.Statement, kind: str = "") -> tuple[Probe, Record]:
        """A new probe for a kernel or a foreign call, and its tallies."""
        op = statement.op
        assert isinstance(op, ir.Parallel | ir.Call)
        title = op.function.name if isinstance(op, ir.Call) else description(op)
        probe = Probe(statement, title, kind, self.unit.charged_to)
        return probe, Record(self.code, calling.linked(self.code, self.unit.link(probe)))

    def call_python(self, function: Value, argument: Value) -> None:
        """Calls back into Python, and gives up if that raises. `python_calls.py` has the rules."""
        self.code.jump_if(call_python(self.status, function, argument), self.abandon, rarely=True)

    def trace(self, op: ir.Trace) -> None:
        """Passes Python its number, then a scalar or an array's address, sizes and strides."""
        code, held = self.code, self.get(op.value)
        words = Record(code, code.stack(16 + 16 * len(op.value.shape)))
        words.set(0, self.unit.trace(op))
        if isinstance(held, View):
            for k, value in enumerate((held.data, *held.shape, *held.strides), start=1):
                words.set(k, value)
        else:
            self.scalars.store(self.value(op.value), op.value.scalar, words.at(1))
        self.call_python(self.record.get(Call.TRACE, POINTER), words.address)
