"""SPMD on SIMD, as in ISPC: runs a body for a gang of points at once, one in each lane.

A value is a scalar if the lanes agree on it, a `Ramp` if it rises evenly, and else a vector. Where
lanes disagree on a branch or a loop, they all go along, under a mask. Only total operations ever
run with no active lane, so whatever is uniform is plain scalar code, checks and loads included.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.index_splitting import Facts
from arrc.codegen.cpu.schedule.rows import rows_of
from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity, start_of
from arrc.codegen.cpu.schedule.work import is_cheap
from arrc.codegen.cpu.simd.access import LaneView, as_ramp, displaced, lane_view, load, store
from arrc.codegen.cpu.simd.arithmetic import VectorScalars
from arrc.codegen.cpu.simd.extrema import onto_total
from arrc.codegen.cpu.simd.lanes import Lanes, LaneValue, Ramp, is_uniform
from arrc.codegen.cpu.simd.row_buffers import RowBuffer, buffered_strip, can_buffer
from arrc.codegen.emitter import NULL, Emitter, Held, Message, conjunction
from arrc.codegen.llvm import Code, Slot, Value, vector
from arrc.codegen.polling import UNPOLLED_ITERATIONS
from arrc.codegen.scalars import register_type
from arrc.codegen.strided import Buffer, View, row_major
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.analysis.effects import bounds_message, is_total
from arrc.ir.types import BOOL, I64, ZERO, Atom, Const, Scalar, Var


class Gang(Emitter):
    """It shares its variables with `thread`, which emits whatever is done lane by lane."""

    scalars: VectorScalars
    held: dict[Var, Any]  # Also ramps.

    def __init__(
        self, thread: Emitter, lanes: Lanes, uniformity: Uniformity, facts: Facts | None = None
    ) -> None:
        super().__init__(thread.unit, VectorScalars(lanes), thread.status.address)
        self.thread, self.held, self.abandon = thread, thread.held, thread.abandon
        self.uniformity, self.facts, self._everyone = uniformity, facts or Facts(), lanes

    @property
    def lanes(self) -> Lanes:
        return self.scalars.lanes

    @contextmanager
    def under(self, lanes: Lanes) -> Iterator[None]:
        outer, self.scalars.lanes = self.lanes, lanes
        yield
        self.scalars.lanes = outer

    # Variables

    def lane_value(self, atom: Atom) -> LaneValue:
        return self.scalars.constant(atom) if isinstance(atom, Const) else self.held[atom]

    def get(self, atom: Atom) -> Held:
        held = self.lane_value(atom)
        return self.lanes.vector(held) if isinstance(held, Ramp) else held

    def vectors(self, atoms: Sequence[Atom]) -> list[Value]:
        return [self.lanes.vector(self.lane_value(atom)) for atom in atoms]

    # Statements

    def statement(self, statement: ir.Statement) -> None:
        op, results, known = statement.op, statement.results, self.facts.values
        if self.facts.determine(statement):
            pass
        elif isinstance(op, ir.Same):
            self.held[results[0]] = self.lane_value(op.value)
        elif isinstance(op, ir.Apply):
            self.held[results[0]] = self._applied(statement, op)
        else:
            super().statement(statement)
        self.held.update({result: known[result] for result in results if result in known})

    def _applied(self, statement: ir.Statement, op: ir.Apply) -> LaneValue | Held:
        operands = [self.lane_value(arg) for arg in op.args]
        if all(map(is_uniform, operands)):
            return self.thread.expression(statement)
        if ramp := _ramp_arithmetic(self.code, op, operands):
            return ramp.base if ramp.step.known == 0 else ramp
        t = op.prim.overload([arg.scalar for arg in op.args])
        if op.type is BOOL and op.prim in (prims.AND, prims.OR, prims.XOR, prims.NOT):
            as_mask = [self.lanes.to_mask(self.value(arg)) for arg in op.args]
            return self.lanes.from_mask(self.scalars.apply(op.prim, t, t, as_mask))
        if op.prim.refusal and not is_total(op):
            refused = self.scalars.refused(op.prim, t, self.value(op.args[1]))
            self.fail_if(refused, statement.span, [op.prim.refusal])
        return self.scalars.apply(op.prim, t, op.type, [self.lanes.vector(x) for x in operands])

    def expression(self, statement: ir.Statement) -> Held:
        op, (result,) = statement.op, statement.results
        match op:
            case ir.Index(array, subscripts):
                part = self._part(statement, self.view(array), subscripts)
                consecutive = self.uniformity.accesses[statement] is Kind.CONSECUTIVE
                return part if result.is_array else self.read(part, consecutive)
            case ir.Update(array, subscripts, value):
                self.write(self._part(statement, self.view(array), subscripts), self.value(value))
                return self.view(array)
            case ir.Reshape(array, dims) if isinstance(view := self.view(array), LaneView):
                if len(dims) == len(view.shape):
                    return view
                shape, scale = tuple(self.values(dims)), self.lanes.count if view.private else 1
                return replace(
                    view, shape=shape, strides=tuple(s * scale for s in row_major(shape))
                )
        return super().expression(statement)

    def call(self, function: ir.Function, args: Sequence[Value], span: Span | None) -> list[Value]:
        if all(map(is_uniform, args)):
            return self.thread.call(function, args, span)
        zeros = self.vectors([Const(result.scalar, 0) for result in function.body.results])
        return self.lanes.one_by_one(lambda *xs: self.thread.call(function, xs, span), args, zeros)

    # Memory

    def byte_count(self, extents: Sequence[ir.Extent]) -> Value:
        lanes = Const(I64, self.lanes.count)
        return self.thread.byte_count([replace(e, shape=(*e.shape, lanes)) for e in extents])

    def allocate(self, statement: ir.Statement, size: Value) -> Buffer:
        return self.thread.allocate(statement, size)

    def release(self, handle: Value) -> None:
        self.thread.release(handle)

    def dense(self, array: Var, data: Value, handle: Value = NULL) -> View:
        view = super().dense(array, data, handle)
        if array not in self.uniformity.private:
            return view
        view = replace(view, strides=tuple(stride * self.lanes.count for stride in view.strides))
        return lane_view(view, Ramp(self.code.word(0), self.code.word(1)), private=True)

    def at(self, view: View, positions: Sequence[LaneValue]) -> View:
        zero = self.code.word(0)
        uniform = [p if isinstance(p, Value) and p.lanes == 1 else zero for p in positions]
        return self._displace(view.at(self.code, *uniform), view, positions)

    def _part(
        self, statement: ir.Statement, view: View, subscripts: Sequence[ir.Subscript]
    ) -> View:
        starts = [self.lane_value(start_of(subscript)) for subscript in subscripts]
        checked = [k for k, s in enumerate(subscripts) if isinstance(s, ir.Checked)]
        if checked and statement not in self.facts.within_bounds:
            self._check(view, starts, checked, statement.span)
        uniform: list[ir.Subscript] = []
        for subscript, start in zip(subscripts, starts):
            atom = start_of(subscript) if is_uniform(start) else ZERO
            uniform.append(
                replace(subscript, start=atom) if isinstance(subscript, ir.Slice) else atom
            )
        return self._displace(self.subscript(view, uniform, statement.span), view, starts)

    def _displace(self, part: View, whole: View, positions: Sequence[LaneValue]) -> View:
        """Adds to `part` the positions that are not uniform."""
        for position, stride in zip(positions, whole.strides):
            if not is_uniform(position):
                view = part if isinstance(part, LaneView) else lane_view(part, self.code.word(0))
                part = replace(view, offsets=displaced(self.lanes, view.offsets, position, stride))
        return part

    def read(self, element: View, likely_consecutive: bool = False) -> Value:
        if not isinstance(element, LaneView):
            return super().read(element)
        return self.scalars.from_memory(
            load(self.lanes, element, likely_consecutive), element.element
        )

    def write(self, element: View, value: Value, streams: Value | None = None) -> None:
        if not isinstance(element, LaneView):
            if value.lanes == 1:
                super().write(element, value)
                return
            element = lane_view(element, Ramp(self.code.word(0), self.code.word(0)))
        lanes, raw = self.lanes, self.scalars.to_memory(self.lanes.vector(value), element.element)
        if element.private and element.is_adjacent and lanes is self._everyone:
            lanes = replace(lanes, mask=None)  # The other lanes have no point at all.
        store(lanes, element, raw, streams)

    # Failure. A quick test covers all lanes, and only if that fails is each looked at.

    def fail_if(self, failed: Value, span: Span | None, message: Message) -> None:
        values = [part[1] for part in message if not isinstance(part, str)]
        if all(map(is_uniform, [failed, *values])):
            self.thread.fail_if(failed, span, message)
            return
        failing = self.lanes.where(failed)
        with self.code.when(failing.any(), rarely=True), failing.each(values) as (_, scalars):
            parts = [p if isinstance(p, str) else (p[0], scalars.pop(0)) for p in message]
            self.thread.fail_if(self.code.constant("i1", 1), span, parts)

    def _check(
        self, view: View, starts: list[LaneValue], checked: list[int], span: Span | None
    ) -> None:
        def check_one(positions: Sequence[Value]) -> None:
            inside = conjunction([positions[k].below(view.shape[k]) for k in checked])
            message = bounds_message([(I64, p) for p in positions], [(I64, n) for n in view.shape])
            self.thread.fail_if(~inside, span, message)

        if all(map(is_uniform, starts)):
            check_one([start for start in starts if isinstance(start, Value)])
            return
        inside = conjunction([self._all_below(starts[k], view.shape[k]) for k in checked])
        with self.code.when(~inside, rarely=True), self.lanes.each(starts) as (_, positions):
            check_one(positions)

    def _all_below(self, position: LaneValue, size: Value) -> Value:
        if isinstance(position, Value):
            inside = position.below(size)
            return inside if inside.lanes == 1 else ~self.lanes.where(~inside).any()
        tests = [(position.base + lane * position.step).below(size) for lane in self.lanes.ends()]
        if position.step.known is None or abs(position.step.known) > 2**32:
            tests.append((position.step + 2**32).below(2**33))  # Else it might wrap in between.
        return conjunction(tests)

    # Values as they cross a branch or the end of a round

    def _sorted(self, variables: Sequence[Var]) -> tuple[list[Var], list[Var]]:
        """Those that cross as vectors, and those that cross as they do in scalar code."""
        crossing = [var for var in variables if var not in self.uniformity.in_place]
        wide = [v for v in crossing if isinstance(v.type, Scalar) and self.uniformity.varies(v)]
        return wide, [var for var in crossing if var not in wide]

    def _slots(self, variables: Sequence[Var]) -> list[Slot]:
        (wide, plain), lanes = self._sorted(variables), self.lanes
        types = (
            lanes.truth_type if v.type is BOOL else vector(register_type(v.scalar), lanes.count)
            for v in wide
        )
        return [*map(self.code.empty_slot, types), *super()._slots(plain)]

    def _pass(self, slots: Sequence[Slot], variables: Sequence[Var], held: Sequence[Held]) -> None:
        (wide, plain), given = self._sorted(variables), dict[Var, Any](zip(variables, held))
        for slot, var in zip(slots, wide):
            slot.set((self.lanes.to_mask if var.type is BOOL else self.lanes.vector)(given[var]))
        super()._pass(slots[len(wide) :], plain, [given[var] for var in plain])

    def _receive(self, slots: Sequence[Slot], variables: Sequence[Var]) -> None:
        wide, plain = self._sorted(variables)
        for slot, var in zip(slots, wide):
            self.held[var] = self.lanes.from_mask(slot.get()) if var.type is BOOL else slot.get()
        super()._receive(slots[len(wide) :], plain)
        kept = self.uniformity.in_place
        self.held.update({var: self.get(kept[var]) for var in variables if var in kept})

    def _blend_into(
        self, slots: Sequence[Slot], variables: Sequence[Var], held: Sequence[Held], truths: Value
    ) -> None:
        """Passes new scalars only in the lanes where `truths` holds."""
        self._receive(slots, variables)
        blended = [
            self.code.select(truths, self.lanes.vector(new), self.value(var))
            if isinstance(new, Value)
            else new
            for var, new in zip(variables, held)
        ]
        self._pass(slots, variables, blended)

    # Control

    def branch(self, results: Sequence[Var], op: ir.If) -> None:
        condition = self.value(op.condition)
        if condition.lanes == 1:
            super().branch(results, op)
            return
        slots = self._slots(results)
        self._pass(slots, results, [self._zero(r) for r in results])
        sides = [(op.then, condition), (op.otherwise, ~condition)]
        masks = [(body, truths, self.lanes.where(truths)) for body, truths in sides]
        for k, (body, truths, lanes) in enumerate(sorted(masks, key=lambda m: not is_cheap(m[0]))):
            cheap = is_cheap(body)
            with nullcontext() if cheap else self.code.when(lanes.any()), self.under(lanes):
                values = self.body(body, results)
                if k == 0:
                    self._pass(slots, results, values)
                else:
                    self._blend_into(slots, results, values, truths if cheap else lanes.active())
        self._receive(slots, results)

    def _zero(self, var: Var) -> Value:
        return self.scalars.constant(Const(var.scalar, 0)) if isinstance(var.type, Scalar) else NULL

    def loop(self, results: Sequence[Var], op: ir.Loop) -> None:
        """Lanes that have finished compute on, harmlessly; only their results are kept apart."""
        if not self.uniformity.diverges(op):
            super().loop(results, op)
            return
        code, initial = self.code, [self.get(atom) for atom in op.initial]
        wanted = [
            k
            for k, r in enumerate(results)
            if r in self.uniformity.used and isinstance(r.type, Scalar)
        ]
        finals = [results[k] for k in wanted]
        slots, final_slots = self._slots(op.state), self._slots(finals)
        self._pass(slots, op.state, initial)
        self._pass(final_slots, finals, [initial[k] for k in wanted])
        counter = code.slot(code.constant(register_type(op.counter.scalar), 0))
        running = code.slot(self.lanes.as_mask())
        with code.forever() as done:
            self._receive(slots, op.state)
            self.held[op.counter] = rounds = counter.get()
            if op.count is None:
                goes_on = self.value(op.state[op.condition or 0])
            else:
                goes_on = self.scalars.less(
                    op.counter.scalar, self.lanes.vector(rounds), self.value(op.count)
                )
            lanes = replace(self.lanes, mask=running.get()).where(goes_on)
            code.jump_if(~lanes.any(), done)
            self.poll()
            with self.under(lanes):
                new = self.body(op.body, op.state)
            self._blend_into(final_slots, finals, [new[k] for k in wanted], lanes.active())
            self._pass(slots, op.state, new)
            running.set(lanes.as_mask())
            counter.set(rounds + 1)
        self.bind(results, initial)
        self._receive(final_slots, finals)

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        """Every lane runs the operation for itself, as loops."""
        channels = list(op.channels(statement.results))
        carrying = [o for o in op.outputs if isinstance(o, (ir.Reduce, ir.Scan))]
        totals = [param for o in carrying for param in o.operator.params[: o.takes]]
        axes = range(len(op.space))
        with ExitStack() as loops:
            outer = [loops.enter_context(self.along(op, axis)) for axis in axes[:-1]]
            slots = self._slots(totals)
            self._pass(slots, totals, [self.get(z) for o in carrying for z in o.neutral])
            with ExitStack() as last:
                point = outer + [last.enter_context(self.along(op, axis)) for axis in axes[-1:]]
                self.bind(op.body.params, point)
                self.body(op.body)
                self._receive(slots, totals)
                self._pass(slots, totals, [v for c in channels for v in self._accept(c, point)])
            self._receive(slots, totals)
            for channel in channels:
                if isinstance(output := channel.output, ir.Reduce):
                    values = self.values(output.operator.params[: output.takes])
                    if output.into:
                        self.put(output, outer, values)
                    else:
                        self.bind(channel.results, values)
        self.bind_destinations(statement, op)

    @contextmanager
    def along(self, op: ir.Parallel, axis: int) -> Iterator[Value]:
        """An innermost loop polls once for each strip, since a poll in each round would show."""
        code, iterations, size = self.code, self.unit.iterations, self.value(op.space[axis])
        if buffers := self._row_buffers(op):
            with self._through(buffers, op) as index:
                yield index
            return
        if iterations.per_index(op, axis) > 1 or not iterations.may_be_long(op, axis):
            with super().along(op, axis) as index:
                yield index
            return
        with code.count(0, size, UNPOLLED_ITERATIONS) as first:
            self.poll()
            with code.count(first, first + code.min(size - first, UNPOLLED_ITERATIONS)) as index:
                yield index

    def _row_buffers(self, op: ir.Parallel) -> list[RowBuffer]:
        rows = rows_of(op, self.uniformity)
        views = [self.at(self.view(r.array), [*map(self.lane_value, r.prefix)]) for r in rows]
        return [
            RowBuffer(self.lanes, *it) for it in zip(rows, views) if can_buffer(self.lanes, it[1])
        ]

    @contextmanager
    def _through(self, buffers: Sequence[RowBuffer], op: ir.Parallel) -> Iterator[Value]:
        """The loop of an operation, in which buffers stand for their arrays."""
        code, size = self.code, self.value(op.space[0])
        arrays = {buffer.row.array: self.view(buffer.row.array) for buffer in buffers}
        with code.count(0, size, tuning.BUFFERED_STRIP) as first:
            if self.unit.iterations.may_be_long(op, 0):
                self.poll()
            length = code.min(size - first, tuning.BUFFERED_STRIP)
            for buffer, (array, whole) in zip(buffers, arrays.items(), strict=True):
                self.held[array] = buffer.in_place_of(whole, first)
            with buffered_strip(buffers, first, length), code.count(first, first + length) as index:
                yield index
        self.held.update(arrays)

    def _accept(self, channel: ir.Channel, point: Sequence[Value]) -> list[Value]:
        """Hands one point's values to an output, and gives what that carries to the next."""
        output, carried = channel.output, []
        if isinstance(output, (ir.Reduce, ir.Scan)):
            left = output.operator.params[: output.takes]
            carried = self.apply(onto_total(output), self.values([*left, *channel.values]))
        if isinstance(output, (ir.Map, ir.Scan)):
            self.put(output, point, carried or self.values(channel.values))
        return carried

    def put(self, output: ir.Output, point: Sequence[LaneValue], values: Sequence[Value]) -> None:
        for array, value in zip(output.into, values, strict=True):
            self.write(self.at(self.view(array), point), value)


def _ramp_arithmetic(code: Code, op: ir.Apply, operands: Sequence[LaneValue]) -> Ramp | None:
    """The result, if it rises evenly as the operands do. Integers wrap, so that is exact."""
    ramps = [ramp for ramp in map(as_ramp, operands) if ramp]
    if not op.type.is_integer or len(ramps) < len(operands):
        return None
    match op.prim, ramps:
        case prims.ADD, [a, b]:
            return Ramp(a.base + b.base, a.step + b.step)
        case prims.SUB, [a, b]:
            return Ramp(a.base - b.base, a.step - b.step)
        case prims.NEG, [a]:
            return Ramp(-a.base, -a.step)
        case prims.MUL, [a, b] if 0 in (a.step.known, b.step.known):
            return Ramp(a.base * b.base, a.step * b.base if b.step.known == 0 else b.step * a.base)
        case prims.SELECT, [c, a, b] if (
            c.step.known == 0 and a.step.known == b.step.known is not None
        ):
            return Ramp(code.select(c.base, a.base, b.base), a.step)
        case prims.CONVERT, [a] if op.type.bits <= op.args[0].scalar.bits:
            type = register_type(op.type)
            step = (
                code.resize(a.step, type)
                if a.step.known is None
                else code.constant(type, a.step.known)
            )
            return Ramp(code.resize(a.base, type), step)
    return None
