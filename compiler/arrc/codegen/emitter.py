"""Translates the IR's statements to sequential LLVM IR, one statement at a time.

The host, a CPU's thread, a SIMD gang and a GPU's thread are subclasses. They differ in how they
allocate, read memory and run a `Parallel`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias, assert_never

from arrc.codegen import calling
from arrc.codegen.llvm import BIT, POINTER, VOID, WORD, Operand, Slot, Value, constant
from arrc.codegen.polling import UNPOLLED_ITERATIONS
from arrc.codegen.records import MAX_REPORTED_VALUES, Call, Cause, Record, Status
from arrc.codegen.scalars import Scalars, register_type
from arrc.codegen.strided import Buffer, View, row_major
from arrc.codegen.unit import Unit
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import STACK_EXHAUSTED, Effect, bounds_message, can_refuse
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64, Atom, Const, Memory, Scalar, Var

Held: TypeAlias = Value | View | Buffer
Message: TypeAlias = Sequence[str | tuple[Scalar, Value]]

NULL = constant(POINTER, 0)
REPORTED_BY_CALL = 4
TOO_MANY_BYTES = 1 << 62


class Emitter(ABC):
    """Writes one LLVM function. `held` is what each variable in scope has become.

    A failure is reported to `status`, and then control leaves for the label `abandon`, which the
    creator of the emitter must place.
    """

    # The context that a called function has been given. Others make one for their calls.
    given: Record | None = None
    out_of_stack = STACK_EXHAUSTED

    def __init__(self, unit: Unit, scalars: Scalars, status: Value) -> None:
        self.unit, self.scalars, self.code = unit, scalars, scalars.code
        scalars.fast_math = unit.fast_math
        self.status = Record(self.code, status)
        self.abandon = self.code.label()
        self.held: dict[Var, Held] = {}

    # What differs between the host, a CPU's thread and a GPU's

    @abstractmethod
    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        """A buffer of `size` bytes with one reference."""

    @abstractmethod
    def release(self, handle: Value) -> None: ...

    @abstractmethod
    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None: ...

    def context(self, callee: ir.Function) -> Record:
        """The record that a call passes on (`calling.py`)."""
        raise NotImplementedError

    def stack_limit(self) -> Value:
        raise NotImplementedError

    def callee(self, function: ir.Function, span: Span | None) -> str | Value:
        """The name of the function's code, which this may have to emit, or else its address."""
        raise NotImplementedError

    def retain(self, handle: Value) -> None:
        self.count_reference(handle, 1)

    def count_reference(self, handle: Value, change: int) -> None:
        with self.code.when(self.code.compare("ne", handle, NULL)):
            Record(self.code, handle).add(0, change)

    def read(self, element: View) -> Value:
        return self.scalars.load(element.element, element.data)

    def write(self, element: View, value: Value) -> None:
        self.scalars.store(value, element.element, element.data)

    def trace(self, op: ir.Trace) -> None:  # noqa: B027
        """Only the host prints."""

    def constant_array(self, op: ir.Constant) -> Value:
        raise AssertionError("constants stand at a function's top level")

    def poll(self, iterations: Operand = 1) -> None:
        """Gives up if the call has been interrupted, or another thread has failed.

        `iterations` estimates the work until the next poll, for targets that look only seldom.
        """
        stopped = self.status.get(Status.CAUSE, volatile=True).ne(Cause.NONE)
        self.code.jump_if(stopped, self.abandon, rarely=True)

    def report(self, cause: int, values: Sequence[Value]) -> None:
        """A call is much less code to compile than `report`, and a program has many checks."""
        if len(values) > REPORTED_BY_CALL:
            report(self.status, self.code.word(cause), values)
        else:
            unused = [Value(WORD, "undef")] * (REPORTED_BY_CALL - len(values))
            self.code.call("arr_report", VOID, self.status.address, cause, *values, *unused)

    # Failure

    def fail_if(self, failed: Value, span: Span | None, message: Message) -> None:
        code = self.code
        site = self.unit.site(span, [p if isinstance(p, str) else p[0] for p in message])
        with code.when(failed, rarely=True):
            numbers = [part for part in message if not isinstance(part, str)]
            self.report(site, [code.resize(value, WORD, t.is_signed) for t, value in numbers])
            code.jump(self.abandon)

    def byte_count(self, extents: Sequence[ir.Extent]) -> Value:
        """The size of the largest extent; at least TOO_MANY_BYTES if that overflows."""
        code, largest = self.code, self.code.word(0)
        for extent in extents:
            exact, rough = (
                code.word(extent.element.size),
                code.constant("double", extent.element.size),
            )
            for size in self.values(extent.shape):
                size = code.max(size, 0)
                exact, rough = exact * size, rough * code.cast("sitofp", size, "double")
            largest = code.max(code.select(rough < TOO_MANY_BYTES, exact, TOO_MANY_BYTES), largest)
        return largest

    # Variables

    def get(self, atom: Atom) -> Held:
        return self.scalars.constant(atom) if isinstance(atom, Const) else self.held[atom]

    def value(self, atom: Atom) -> Value:
        value = self.get(atom)
        assert isinstance(value, Value)
        return value

    def values(self, atoms: Sequence[Atom]) -> list[Value]:
        return [self.value(atom) for atom in atoms]

    def view(self, atom: Atom) -> View:
        view = self.get(atom)
        assert isinstance(view, View)
        return view

    def handle(self, atom: Atom) -> Value:
        held = self.get(atom)
        assert not isinstance(held, Value)
        return held.handle

    def bind(self, variables: Sequence[Var], held: Sequence[Held]) -> None:
        self.held.update(zip(variables, held, strict=True))

    def dense(self, array: Var, data: Value, handle: Value = NULL) -> View:
        shape = tuple(self.values(array.shape))
        return View(array.scalar, handle, data, shape, row_major(shape))

    # Values as they cross a branch or the end of a round, in the layout of the variable they reach

    def _slots(self, variables: Sequence[Var]) -> list[Slot]:
        types: list[str] = []
        for var in variables:
            if isinstance(var.type, Scalar):
                types.append(register_type(var.type))
            else:
                types += [POINTER, POINTER] + [WORD] * len(var.shape) * (var in self.unit.strided)
        return [self.code.empty_slot(type) for type in types]

    def _pass(self, slots: Sequence[Slot], variables: Sequence[Var], held: Sequence[Held]) -> None:
        values: list[Value] = []
        for var, item in zip(variables, held):
            values += [item] if isinstance(item, Value) else [item.handle, item.data]
            if isinstance(item, View) and var in self.unit.strided:
                values += item.strides
        for slot, value in zip(slots, values, strict=True):
            slot.set(value)

    def _receive(self, slots: Sequence[Slot], variables: Sequence[Var]) -> None:
        values = (slot.get() for slot in slots)
        arrays: list[tuple[Var, Buffer, tuple[Value, ...]]] = []
        for var in variables:
            if isinstance(var.type, Scalar):
                self.held[var] = next(values)
            elif isinstance(var.type, Memory):
                self.held[var] = Buffer(next(values), next(values))
            else:
                buffer, strided = Buffer(next(values), next(values)), var in self.unit.strided
                arrays.append((var, buffer, tuple(next(values) for _ in var.shape if strided)))
        for var, buffer, strides in arrays:
            view = self.dense(var, buffer.data, buffer.handle)
            self.held[var] = replace(view, strides=strides or view.strides)

    # Bodies

    def body(self, body: ir.Body, receivers: Sequence[Var] = ()) -> list[Held]:
        """Runs a body whose parameters are bound. Owning `receivers` get a reference."""
        due = self.statements(body)
        self._hand_over(body.results, receivers, due)
        for owner in due:
            self.release(self.handle(owner))
        return [self.get(result) for result in body.results]

    def statements(self, body: ir.Body) -> list[Var]:
        """Runs a body's statements, and gives the owners that still hold their references."""
        dying = self.unit.ownership.last_uses(body)
        for statement in body.statements:
            due = dying.get(statement, [])
            if isinstance(statement.op, ir.Loop):
                self._hand_over(statement.op.initial, statement.op.state, due, statement.op.body)
            elif isinstance(statement.op, ir.Call):
                self._hand_over(statement.op.args, self._strangers(statement.op.args), due)
            self.statement(statement)
            for owner in due:
                self.release(self.handle(owner))
        return dying.get(None, [])

    def _hand_over(
        self,
        atoms: Sequence[Atom],
        receivers: Sequence[Var],
        due: list[Var],
        user: ir.Body | None = None,
    ) -> None:
        """Gives owning receivers a reference: one that is `due` for release, if `user` allows."""
        ownership = self.unit.ownership
        borrowers = [atom for atom, var in zip(atoms, receivers) if var not in ownership.owners]
        needed = {ownership.owner(a) for a in (*free_vars(user), *borrowers)} if user else set()
        for atom, receiver in zip(atoms, receivers):
            owner = ownership.owner(atom)
            if receiver not in ownership.owners or owner is None:
                continue
            if owner in due and owner not in needed:
                due.remove(owner)
            else:
                self.retain(self.handle(atom))

    def apply(self, body: ir.Body, args: Sequence[Value]) -> list[Value]:
        """Runs a body on scalars, and gives its scalar results."""
        self.bind(body.params, args)
        return [result for result in self.body(body) if isinstance(result, Value)]

    # Statements

    def statement(self, statement: ir.Statement) -> None:
        op, span = statement.op, statement.span
        match op:
            case ir.Assert(condition, message):
                parts = [p if isinstance(p, str) else (p.scalar, self.value(p)) for p in message]
                self.fail_if(~self.value(condition), span, parts)
            case ir.Trace():
                self.trace(op)
            case ir.Call():
                words = [w for arg in op.args for w in self._words(arg)]
                self.bind_words(statement.results, self.call(op.function, words, span))
            case ir.If():
                self.branch(statement.results, op)
            case ir.Loop():
                self.loop(statement.results, op)
            case ir.Parallel():
                self.parallel(statement, op)
            case _:
                self.held[statement.results[0]] = self.expression(statement)

    def expression(self, statement: ir.Statement) -> Held:
        op, (result,) = statement.op, statement.results
        match op:
            case ir.Apply(prim, args):
                t, operands = prim.overload([arg.scalar for arg in args]), self.values(args)
                if prim.refusal and can_refuse(op):
                    refused = self.scalars.refused(prim, t, operands[1])
                    self.fail_if(refused, statement.span, [prim.refusal])
                return self.scalars.apply(prim, t, op.type, operands)
            case ir.Same(value):
                return self.get(value)
            case ir.Index(array, subscripts):
                part = self.subscript(self.view(array), subscripts, statement.span)
                return part if result.is_array else self.read(part)
            case ir.Update(array, subscripts, value):
                element = self.subscript(self.view(array), subscripts, statement.span)
                self.write(element, self.value(value))
                return self.view(array)
            case ir.Transpose(array, order):
                view = self.view(array)
                shape, strides = (
                    tuple(dims[k] for k in order) for dims in (view.shape, view.strides)
                )
                return replace(view, shape=shape, strides=strides)
            case ir.Reshape(array, dims):
                view = self.view(array)
                if len(dims) == len(view.shape) and array in self.unit.strided:
                    return view
                return self.dense(result, view.data, view.handle)
            case ir.Constant():
                return self.dense(result, self.constant_array(op))
            case ir.Alloc(extents):
                return self.allocate(statement, self.byte_count(extents))
            case ir.Place(memory):
                buffer = self.held[memory]
                assert isinstance(buffer, Buffer)
                return self.dense(result, buffer.data, buffer.handle)
            case ir.Assert() | ir.Trace() | ir.Call() | ir.If() | ir.Loop() | ir.Parallel():
                raise AssertionError(f"{type(op).__name__} is no expression")
            case ir.Iota() | ir.Replicate() | ir.Concat() | ir.Copy() | ir.Literal() | ir.Blank():
                raise AssertionError(f"`allocate` should have lowered {type(op).__name__}")
            case ir.Derivative() | ir.CustomAdjoint():
                raise AssertionError(f"`differentiate` should have removed {type(op).__name__}")
            case _:
                assert_never(op)

    def subscript(self, view: View, subscripts: Sequence[ir.Subscript], span: Span | None) -> View:
        starts = [
            self.value(s.start if isinstance(s, ir.Slice) else ir.position(s)) for s in subscripts
        ]
        inside = [
            start.below(size)
            for subscript, start, size in zip(subscripts, starts, view.shape)
            if isinstance(subscript, ir.Checked)
        ]
        if inside:
            message = bounds_message([(I64, s) for s in starts], [(I64, n) for n in view.shape])
            self.fail_if(~conjunction(inside), span, message)
        part = view.at(self.code, *starts)
        slices = [
            (s, stride) for s, stride in zip(subscripts, view.strides) if isinstance(s, ir.Slice)
        ]
        shape = tuple(self.value(s.count) for s, _ in slices)
        strides = tuple(stride * self.value(s.step) for s, stride in slices)
        return replace(part, shape=shape + part.shape, strides=strides + part.strides)

    def branch(self, results: Sequence[Var], op: ir.If) -> None:
        slots = self._slots(results)
        with self.code.either(self.value(op.condition)) as otherwise:
            self._pass(slots, results, self.body(op.then, results))
            otherwise()
            self._pass(slots, results, self.body(op.otherwise, results))
        self._receive(slots, results)

    def loop(self, results: Sequence[Var], op: ir.Loop) -> None:
        code, slots = self.code, self._slots(op.state)
        self._pass(slots, op.state, [self.get(atom) for atom in op.initial])
        counter = code.slot(code.constant(register_type(op.counter.scalar), 0))
        with code.forever() as done:
            self._receive(slots, op.state)
            self.held[op.counter] = rounds = counter.get()
            if op.count is not None:
                goes_on = self.scalars.less(op.counter.scalar, rounds, self.value(op.count))
            else:
                assert op.condition is not None
                goes_on = self.value(op.state[op.condition])
            code.jump_if(~goes_on, done)
            self.poll()
            self._pass(slots, op.state, self.body(op.body, op.state))
            counter.set(rounds + 1)
        self.bind(results, [self.held[var] for var in op.state])

    @contextmanager
    def along(self, op: ir.Parallel, axis: int) -> Iterator[Value]:
        """A sequential loop over an axis of a parallel operation's space."""
        with self.code.count(0, self.value(op.space[axis])) as index:
            self.poll_along(op, axis)
            yield index

    def poll_along(self, op: ir.Parallel, axis: int) -> None:
        """Starts an iteration over an axis. Long work inside it polls for itself."""
        if self.unit.iterations.may_be_long(op, axis):
            inside = self.unit.iterations.per_index(op, axis)
            self.poll(inside if inside <= UNPOLLED_ITERATIONS else 1)

    # Functions

    def call(self, function: ir.Function, args: Sequence[Value], span: Span | None) -> list[Value]:
        code, context = self.code, self.context(function)
        if (inside := self.unit.iterations.of_call(function)) > UNPOLLED_ITERATIONS:
            self.poll(1 if function.summary.recursive else inside)
        if not self.given:
            context.set(Call.STATUS, self.status.address)
            if function.summary.effects & Effect.RECURSES:
                context.set(Call.STACK_LIMIT, self.stack_limit())
        type = calling.result_type(function)
        whole = code.call(self.callee(function, span), type, context.address, *args)
        code.jump_if(code.field(whole, 0, BIT), self.abandon, rarely=True)
        types = calling.register_types(function.body.results)
        return [code.field(whole, k, type) for k, type in enumerate(types, 1)]

    def emit_function(self) -> None:
        """Emits the unit's function, which is `given` its context."""
        function, code = self.unit.function, self.code
        assert self.given
        self.bind_words(function.body.params, code.params[1:])
        if function.summary.recursive:
            too_deep = calling.frame_address(code) < self.given.get(Call.STACK_LIMIT)
            self.fail_if(too_deep, function.span, [self.out_of_stack])
        results = function.body.results
        self.body(function.body, self._strangers(results))
        calling.return_values(code, [word for result in results for word in self._words(result)])
        code.place(self.abandon)
        calling.return_values(code, None)

    def _strangers(self, atoms: Sequence[Atom]) -> list[Var]:
        return [self.unit.ownership.stranger] * len(atoms)

    def _words(self, atom: Atom) -> list[Value]:
        return [self.handle(atom), self.view(atom).data] if atom.is_array else [self.value(atom)]

    def bind_words(self, variables: Sequence[Var], words: Sequence[Value]) -> None:
        rest, buffers = iter(words), {}
        for var in variables:
            if var.is_array:
                buffers[var] = Buffer(next(rest), next(rest))
            else:
                self.held[var] = next(rest)
        self.held |= {var: self.dense(var, b.data, b.handle) for var, b in buffers.items()}

    def bind_destinations(self, statement: ir.Statement, op: ir.Parallel) -> None:
        """Binds the array results of a parallel operation, once its scalar results are bound."""
        for channel in op.channels(statement.results):
            for result, into in zip(channel.arrays, channel.output.into):
                self.held[result] = replace(self.view(into), shape=tuple(self.values(result.shape)))


def report(status: Record, cause: Value, values: Sequence[Value]) -> None:
    """Records a failure, unless another came first."""
    code = status.code
    with code.when(code.swap_if(status.at(Status.CAUSE), code.word(Cause.NONE), cause).eq(0)):
        for k, value in enumerate(values[:MAX_REPORTED_VALUES]):
            status.set(Status.VALUES + k, value)


def conjunction(conditions: Sequence[Value]) -> Value:
    first, *rest = conditions
    for condition in rest:
        first &= condition
    return first
