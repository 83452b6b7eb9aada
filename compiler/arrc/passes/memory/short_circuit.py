"""Array short-circuiting: builds an array in the place that it would be copied to.

    b = blank [m]                          b = a[k]
    xs = map f ... into b           ->     xs = map f ... into b
    a2 = a with [k] = xs                   a2 = a

The `Blank` that the array started as becomes a view of its destination, and the update goes. The
destination must exist early enough, so it is lifted (`lifting`) with the checks that make it valid,
and must not be read in between (`accesses`). The idea is that of Futhark's pass of this name.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder, binds
from arrc.ir.traverse import free_vars, map_bodies, walk
from arrc.ir.types import ONE, Atom, Var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.accesses import Accesses, are_apart, is_at_point, leading_positions
from arrc.passes.memory.lifting import Lifting
from arrc.passes.remarks import remark

Step = ir.Transpose | ir.Reshape


def short_circuit(function: ir.Function, joins: dict[Var, Var]) -> ir.Function:
    if not any(map(_writes_array, walk(function.body))):
        return function
    built = with_body(function, _Rewriter(function, joins, None).body(function.body))
    strided = strided_arrays(built)
    if any(needs_dense(statement, strided) for statement in walk(built.body)):
        careful = _Rewriter(function, joins, strided_arrays(function))
        return with_body(function, careful.body(function.body))
    return built


def needs_dense(statement: ir.Statement, strided: set[Var]) -> bool:
    """Whether a statement reshapes an array, or passes it to a function, although it has gaps."""
    op = statement.op
    if isinstance(op, ir.Call):
        return not strided.isdisjoint(op.args)
    return (
        isinstance(op, ir.Reshape) and op.array in strided and len(op.shape) != len(op.array.shape)
    )


def _writes_array(statement: ir.Statement) -> bool:
    return isinstance(statement.op, ir.Update) and statement.op.value.is_array


class _Rewriter:
    """With `strided`, the arrays that are not dense, it builds only in dense destinations."""

    def __init__(
        self, function: ir.Function, joins: dict[Var, Var], strided: set[Var] | None
    ) -> None:
        self.storage, self.aliases = Storage(function.body), Aliases(function.body)
        self.joins, self.strided = joins, strided

    def body(self, body: ir.Body) -> ir.Body:
        statements: Sequence[ir.Statement] = body.statements
        if any(map(_writes_array, statements)):
            statements = _Body(self, body).rewritten()
        return with_statements(body, (map_bodies(s, self.body) for s in statements))

    def origin(self, value: Atom) -> tuple[Var, list[Step]]:
        """The array that `value` is all of, and the changes of layout from `value` back to it."""
        steps: list[Step] = []
        array = self.storage.whole(value)
        while isinstance(op := self.storage.ops.get(array), Step):
            steps.append(op)
            array = self.storage.whole(op.array)
        return array, steps

    def is_new(self, start: Var) -> bool:
        """Whether an array is a blank, or comes from a branch in which it may be one."""
        op = self.storage.ops.get(start)
        if not isinstance(op, ir.If) or start not in self.storage.options:
            return isinstance(op, ir.Blank)
        starts = (self.origin(option)[0] for option in self.storage.options[start])
        sides = zip(starts, (op.then, op.otherwise))
        return any(array in binds(side) and self.is_new(array) for array, side in sides)

    def allows(self, update: ir.Update, steps: list[Step]) -> bool:
        if self.strided is None:
            return True
        rest = update.subscripts[len(leading_positions(update.subscripts)) :]
        gaps = len(rest) > 1 or any(isinstance(s, ir.Slice) and s.step != ONE for s in rest)
        turned = any(isinstance(step, ir.Transpose) for step in steps)
        return not (gaps or turned or update.array in self.strided)


class _Body:
    """Rewrites one body. `readers` gives the positions of the statements that read each origin."""

    def __init__(self, rewriter: _Rewriter, body: ir.Body) -> None:
        self.rewriter, self.aliases, self.storage = rewriter, rewriter.aliases, rewriter.storage
        self.statements = list(body.statements)
        self.lifting = Lifting(body.statements, self.storage)
        self.views: dict[int, list[ir.Statement]] = {}
        self.readers: dict[Var, list[int]] = {}
        reads = (*map(self.aliases.reads, self.statements), self.aliases.origins_of(body.results))
        for position, origins in enumerate(reads):
            for origin in origins:
                self.readers.setdefault(origin, []).append(position)

    def rewritten(self) -> list[ir.Statement]:
        # Last first, so that an operand knows where its concatenation has gone.
        for position in reversed(range(len(self.statements))):
            if _writes_array(self.statements[position]):
                self.try_update(position)
        statements = []
        for position, statement in enumerate(self.statements):
            statements += [*self.views.get(position, ()), statement]
        return self.lifting.ordered(statements)

    def try_update(self, position: int) -> None:
        statement, lifting = self.statements[position], self.lifting
        update = statement.op
        assert isinstance(update, ir.Update)
        start, steps = self.rewriter.origin(update.value)
        if not (self.is_made_for(start, update, position) and self.rewriter.allows(update, steps)):
            return
        created, join = lifting.position[start], self.rewriter.joins.get(statement.results[0])
        builder = Builder(statement.span)
        view = _view(builder, join or update.array, update.subscripts, steps)
        sliced = any(isinstance(subscript, ir.Slice) for subscript in update.subscripts)
        surely_fits = join and not steps and not sliced and view.shape == start.shape
        effect, checked = (None, 0) if surely_fits else lifting.effects[position]
        needs = ir.Body((), tuple(builder.statements), (view, *start.shape))
        ready = max(checked, lifting.ready_at(*free_vars(needs)))
        if not join and ready <= created:
            ready = max(ready, self.untouched_from(update, position, start, steps))
        if ready > created:
            return
        maker = self.statements[created]
        if isinstance(maker.op, ir.If):
            self.statements[created] = self.into_branches(maker, maker.op, start, view)
        else:
            self.statements[created] = ir.Statement((start,), ir.Same(view), maker.span)
            lifting.ready[start] = ready
        remark("short-circuiting", statement.span)
        self.statements[position] = replace(statement, op=ir.Same(update.array))
        self.views.setdefault(created, []).extend(builder.statements)
        lifting.follows[builder.statements[0]] = effect

    def is_made_for(self, start: Var, update: ir.Update, position: int) -> bool:
        """Whether this body makes the update's value, and has no use for it afterwards."""
        if start not in self.lifting.position or not self.rewriter.is_new(start):
            return False
        maker = self.statements[self.lifting.position[start]]
        own = self.aliases.origins(update.value) - self.aliases.reads(maker)
        return all(self.readers[origin][-1] <= position for origin in own)

    def untouched_from(
        self, update: ir.Update, position: int, start: Var, steps: list[Step]
    ) -> int:
        """The position from which the updated part is not read, but to be replaced by `start`."""
        created = self.lifting.position[start]
        origins, target = self.aliases.origins(update.array), update.subscripts
        readers = {p for origin in origins for p in self.readers[origin] if p < position}
        for reader in (reader for reader in readers if reader >= created):
            accesses = Accesses(self.statements[reader], self.storage)
            is_writer = start in accesses.mapped and self.readers[start][0] == reader
            point = accesses.point if is_writer and not steps else None
            for array, known in chain.from_iterable(accesses.by_root.values()):
                if not origins.isdisjoint(self.aliases.origins(array)):
                    path = accesses.path(array, known, update.array)
                    own = point is not None and is_at_point(path, target, point, self.storage)
                    if not own and not are_apart(path, target, self.storage):
                        return reader + 1
        return max((reader + 1 for reader in readers if reader < created), default=0)

    def into_branches(self, maker: ir.Statement, op: ir.If, result: Var, view: Var) -> ir.Statement:
        """The branch with each side writing its array to `view`, to be built there in turn."""
        k = maker.results.index(result)

        def writing(side: ir.Body) -> ir.Body:
            builder = Builder(maker.span)
            written = builder.emit(ir.Update(view, (), side.results[k]))
            self.rewriter.joins[written] = view
            results = (*side.results[:k], written, *side.results[k + 1 :])
            return ir.Body((), (*side.statements, *builder.statements), results)

        op = replace(op, then=writing(op.then), otherwise=writing(op.otherwise))
        return ir.Statement(maker.results, op, maker.span)


def _view(
    builder: Builder, array: Var, subscripts: tuple[ir.Subscript, ...], steps: list[Step]
) -> Var:
    """A part of `array`, in the layout from before `steps`."""
    view = builder.emit(ir.Index(array, subscripts) if subscripts else ir.Same(array))
    for step in steps:
        if isinstance(step, ir.Transpose):
            inverse = tuple(map(step.order.index, range(len(step.order))))
            view = builder.emit(ir.Transpose(view, inverse))
        else:
            view = builder.emit(ir.Reshape(view, step.array.shape))
    return view
