"""Rewrites host code according to a plan.

A scalar on the device is a *box*, an array of rank 0. Moved statements wait in a single-thread
kernel, which is launched only when the host needs it done, so that neighbours share one. A few
cheap, total operations get no kernel: each kernel that needs their value repeats them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases
from arrc.ir.analysis.cost import ACCESS_COST, cost
from arrc.ir.analysis.effects import is_checked, is_effect, is_total, may_fail, may_overwrite
from arrc.ir.builder import Builder
from arrc.ir.prims import LT
from arrc.ir.traverse import Substitution, free_vars, map_bodies, map_parts
from arrc.ir.types import I64, TRUE, Array, Atom, Const, Var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.kernels.arrays import Fills
from arrc.passes.migrate.plan import Migration, Status
from arrc.passes.migrate.statements import is_read, is_write, overwritten_arrays
from arrc.passes.remarks import remark

# The work, in additions, that every thread of a kernel may repeat to get one scalar.
REPEAT_BUDGET = 32


def move_to_device(body: ir.Body, migration: Migration) -> ir.Body:
    return _HostBody(_Scalars(migration, Aliases(body)), None).rewrite(body, ())


@dataclass(eq=False, slots=True)
class _Thread:
    """A single-thread kernel. `names` has its own names for the variables of the host code.

    `arrays` gives the array that was overwritten for each of its array results. It is told which
    scalars to keep in `boxes` until the body around it is complete.
    """

    code: Builder
    names: Substitution = field(default_factory=lambda: Substitution(renaming=True))
    arrays: dict[Var, Var] = field(default_factory=dict)
    boxes: dict[Atom, Var] = field(default_factory=dict)
    results: dict[Var, ir.Statement] = field(default_factory=dict)
    asserts: bool = False

    def box(self, value: Atom) -> Var:
        if value not in self.boxes:
            self.boxes[value] = _new_box(value)
        return self.boxes[value]

    def statement(self) -> ir.Statement:
        values = self.names.atoms((*self.boxes, *self.arrays))
        outputs: list[ir.Output] = [ir.Map() for _ in self.boxes]
        outputs += [ir.InPlace((array,)) for array in self.arrays.values()]
        op = ir.Parallel((), ir.Body((), tuple(self.code.statements), values), tuple(outputs))
        remark("single-thread kernel", self.code.span)
        return ir.Statement((*self.boxes.values(), *self.arrays), op, self.code.span)


def _new_box(value: Atom) -> Var:
    return Var(Array(value.scalar, ()), value.name if isinstance(value, Var) else "")


class _Scalars:
    """How device code gets the scalars that the host does not have."""

    def __init__(self, migration: Migration, aliases: Aliases) -> None:
        self.migration, self.aliases = migration, aliases
        self.held_in: dict[Atom, Var | _Thread] = {}
        self.formulas: dict[Atom, ir.Statement] = {}
        self.costs: dict[Atom, int] = {}

    def is_remote(self, atom: Atom) -> bool:
        return isinstance(atom, Var) and self.migration.statuses.get(atom) is Status.MOVED

    def box(self, var: Atom) -> Var:
        holder = self.held_in[var]
        return holder.box(var) if isinstance(holder, _Thread) else holder

    def note_box(self, statement: ir.Statement) -> bool:
        """Whether the statement reads a box, which then holds its result."""
        if isinstance(statement.op, ir.Index) and not statement.op.subscripts:
            self.held_in[statement.results[0]] = statement.op.array
        return statement.results[0] in self.held_in

    def keep_as_formula(self, statement: ir.Statement) -> bool:
        """Whether the statement is cheap enough, and safe, to repeat wherever it is needed."""
        op, (result,) = statement.op, statement.results
        if self.note_box(statement):
            return True
        if may_fail(op) or (isinstance(op, ir.Index) and self.aliases.is_consumed(op.array)):
            return False
        operands = filter(self.is_remote, free_vars(statement))
        work = cost(op) + sum(self.costs.get(var, ACCESS_COST) for var in operands)
        if work <= REPEAT_BUDGET:
            self.formulas[result], self.costs[result] = statement, work
        return work <= REPEAT_BUDGET

    def inputs(self, variables: Iterable[Atom]) -> Iterable[Atom]:
        """The variables, with those that have a formula replaced by what that uses."""
        for var in variables:
            yield from self.inputs(free_vars(self.formulas[var])) if var in self.formulas else [var]

    def fetch(self, variables: Iterable[Atom], code: Builder, names: Substitution) -> None:
        """Emits device code that gives those of the variables that it needs a name of their own."""
        for var in variables:
            if not (isinstance(var, Var) and self.is_remote(var)) or var in names.replacements:
                continue
            if formula := self.formulas.get(var):
                self.fetch(free_vars(formula), code, names)
                op = map_parts(formula.op, names.atom, names.body)
            else:
                op = ir.Index(self.box(var), ())
            names.replacements[var] = own = Var(var.type, var.name)
            code.statements.append(ir.Statement((own,), op, formula.span if formula else code.span))

    def inside_kernel(self, body: ir.Body, code: Builder) -> ir.Body:
        names = Substitution()
        with code.nested() as fetches:
            self.fetch(free_vars(body), code, names)
        if not fetches:
            return body
        remark("a kernel fetches its own scalars", code.span)
        body = names.body(body)
        return ir.Body(body.params, (*fetches, *body.statements), body.results)


class _HostBody(Builder):
    """One body of host code. `waiting` is the kernel that has yet to be launched."""

    def __init__(self, scalars: _Scalars, span: Span | None) -> None:
        super().__init__(span)
        self.scalars, self.statuses = scalars, scalars.migration.statuses
        self.waiting: _Thread | None = None
        self.launches: dict[int, _Thread] = {}

    def rewrite(self, body: ir.Body, boxed: Sequence[bool]) -> ir.Body:
        """The results that are marked in `boxed` are returned in boxes."""
        for statement in body.statements:
            self.span = statement.span
            self.statement(statement)
        results = self.handed_over(body.results, boxed)
        self.launch()
        for position, thread in self.launches.items():
            self.statements[position] = thread.statement()
        return ir.Body(body.params, tuple(self.statements), results)

    def statement(self, statement: ir.Statement) -> None:
        op, scalars = statement.op, self.scalars
        status = self.statuses.get(statement.results[0]) if statement.results else None
        if statement in scalars.migration.moved or is_write(statement):
            self.move(statement)
        elif isinstance(op, (ir.Apply, ir.Same, ir.Index)) and status is Status.MOVED:
            statement = self.checked_on_host(statement)
            if self.is_waited_for(statement) or not scalars.keep_as_formula(statement):
                self.move(statement)
        elif isinstance(op, (ir.Apply, ir.Same, ir.Index)) and status is Status.READ:
            needs_device = any(map(scalars.is_remote, free_vars(statement)))
            if needs_device or self.is_waited_for(statement) or not is_read(statement):
                self.move(statement)
            else:
                self.stay(statement)
                scalars.note_box(statement)
        elif isinstance(op, ir.Literal) and not op.elements[0].is_array:
            self.literal(statement.results[0], op.elements)
        elif isinstance(op, ir.Replicate) and scalars.is_remote(op.value):
            Fills().spell_out(self, statement)
            self.stay(self.statements.pop())
        else:
            self.stay(statement)

    # Device work

    def thread(self) -> _Thread:
        self.waiting = self.waiting or _Thread(Builder(self.span))
        return self.waiting

    def is_waited_for(self, statement: ir.Statement) -> bool:
        """Whether the statement uses a result of the waiting kernel."""
        if not self.waiting:
            return False
        return not self.waiting.results.keys().isdisjoint(self.scalars.inputs(free_vars(statement)))

    def checked_on_host(self, statement: ir.Statement) -> ir.Statement:
        """A read at positions that the host knows needs no kernel just for its check."""
        op = statement.op
        if not (isinstance(op, ir.Index) and is_checked(op)) or self.waiting:
            return statement
        if any(map(self.scalars.is_remote, free_vars(statement))):
            return statement
        unchecked = ir.Index(op.array, assert_in_bounds(self, op))
        return ir.Statement(statement.results, unchecked, statement.span)

    def move(self, statement: ir.Statement) -> None:
        thread = self.thread()
        self.scalars.fetch(free_vars(statement), thread.code, thread.names)
        thread.code.statements.append(thread.names.statement(statement))
        thread.asserts |= is_effect(statement.op)
        for result, array in (overwritten_arrays(statement) or {}).items():
            thread.arrays[result] = thread.arrays.pop(array, array)
        for result in statement.results:
            thread.results[result], self.scalars.held_in[result] = statement, thread

    def literal(self, result: Var, elements: Sequence[Atom]) -> None:
        array = self.emit(ir.Blank(result.scalar, result.shape), result.name)
        for k, element in enumerate(elements):
            written = result if k == len(elements) - 1 else Var(result.type)
            update = ir.Update(array, (Const(I64, k),), element)
            self.move(ir.Statement((written,), update, self.span))
            array = written

    def launch(self) -> None:
        """Starts the waiting kernel, and reads what the host needs of its results."""
        thread, self.waiting = self.waiting, None
        if thread:
            self.launches[len(self.statements)] = thread
            self.statements.append(thread.statement())
            for result, statement in thread.results.items():
                self.read_back(result, statement)

    def read_back(self, result: Var, statement: ir.Statement) -> None:
        if self.statuses.get(result) is not Status.READ:
            return
        span, self.span = self.span, statement.span
        read, op = ir.Index(self.scalars.box(result), ()), statement.op
        known = isinstance(op, ir.Loop) and self.without_a_round(
            op, statement.results.index(result)
        )
        if known:
            runs, first = known
            skipped = ir.Body((), (), (first,))
            self.add([result], ir.If(runs, self.body((), lambda: [self.emit(read)]), skipped))
        else:
            self.add([result], read)
        self.span = span

    def without_a_round(self, op: ir.Loop, k: int) -> tuple[Atom, Atom] | None:
        """Whether a loop runs at all, and its result if not, if the host can tell by itself."""
        test = op.count if op.condition is None else op.initial[op.condition]
        assert test is not None
        if self.scalars.is_remote(test) or self.scalars.is_remote(op.initial[k]):
            return None
        runs = test if op.count is None else self.apply(LT, Const(test.scalar, 0), test)
        return None if runs == TRUE else (runs, op.initial[k])

    def handed_over(self, values: Sequence[Atom], boxed: Sequence[bool]) -> tuple[Atom, ...]:
        """The values, with those that are marked put in boxes."""
        if not any(boxed):
            return tuple(values)
        return tuple(self.boxed(value) if wanted else value for value, wanted in zip(values, boxed))

    def boxed(self, value: Atom) -> Var:
        if value in self.scalars.held_in:
            return self.scalars.box(value)
        thread = self.thread()
        self.scalars.fetch([value], thread.code, thread.names)
        return thread.box(value)

    # Host work

    def stay(self, statement: ir.Statement) -> None:
        op = statement.op
        if self.waiting and (
            self.is_waited_for(statement)
            or may_overwrite(op)
            or (self.waiting.asserts and not is_total(op))
        ):
            self.launch()
        if isinstance(op, (ir.If, ir.Loop)):
            self.control(statement, op)
        elif isinstance(op, ir.Parallel):
            self.statements.append(
                map_bodies(statement, lambda b: self.scalars.inside_kernel(b, self))
            )
        else:
            self.statements.append(statement)

    def control(self, statement: ir.Statement, op: ir.If | ir.Loop) -> None:
        """A branch or loop on the host, of which some results or state may be on the device."""
        boxed = [self.statuses.get(r, Status.HOST) is not Status.HOST for r in statement.results]

        def inner(old: ir.Body) -> ir.Body:
            return _HostBody(self.scalars, self.span).rewrite(old, boxed)

        def in_boxes(variables: Sequence[Var]) -> list[Var]:
            boxes = {var: _new_box(var) for var, wanted in zip(variables, boxed) if wanted}
            self.scalars.held_in.update(boxes.items())
            return [boxes.get(var, var) for var in variables]

        new: ir.Op
        if isinstance(op, ir.If):
            new = ir.If(op.condition, inner(op.then), inner(op.otherwise))
        else:
            initial = self.handed_over(op.initial, boxed)
            if any(boxed):
                self.launch()
            params = (op.counter, *in_boxes(op.state))
            body = inner(ir.Body(params, op.body.statements, op.body.results))
            new = replace(op, initial=initial, body=body)
        self.add(in_boxes(statement.results), new)
        for result in statement.results:
            self.read_back(result, statement)
