"""Builds an array where it would be copied to: in a row, a concatenation or an updated slice.

The `Blank` that the array started as becomes a view of its destination, and the update goes. For
that the destination must exist early enough, so it is lifted, with the checks that make it valid.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from arrc.ir import nodes as ir
from arrc.ir.aliases import Aliases
from arrc.ir.builder import Builder
from arrc.ir.effects import is_effect
from arrc.ir.layout import strided_arrays
from arrc.ir.traverse import free_vars, map_blocks, walk
from arrc.ir.types import Atom, Var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.memory.accesses import Accesses, are_apart, leading_positions
from arrc.passes.memory.homes import Homes

Step = ir.Transpose | ir.Reshape


def build_in_place(function: ir.Function, joins: dict[Var, Var]) -> ir.Function:
    if not any(map(_writes_array, walk(function.body))):
        return function
    built = with_body(function, _Rewriter(function, joins, None).block(function.body))
    strided = strided_arrays(built)
    if any(needs_dense(statement, strided) for statement in walk(built.body)):
        careful = _Rewriter(function, joins, strided_arrays(function))
        return with_body(function, careful.block(function.body))
    return built


def needs_dense(statement: ir.Statement, strided: set[Var]) -> bool:
    """Whether a statement reshapes an array whose layout does not allow it."""
    op = statement.op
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
        self.homes, self.aliases = Homes(function.body), Aliases(function.body)
        self.joins, self.strided = joins, strided

    def block(self, block: ir.Block) -> ir.Block:
        statements: Sequence[ir.Statement] = block.statements
        if any(map(_writes_array, statements)):
            statements = _Body(self, block).rewritten()
        return with_statements(block, (map_blocks(s, self.block) for s in statements))

    def origin(self, value: Atom) -> tuple[Var, list[Step]]:
        """The array that `value` is all of, and the changes of layout from `value` back to it."""
        steps: list[Step] = []
        array = self.homes.whole(value)
        while isinstance(op := self.homes.ops.get(array), Step):
            steps.append(op)
            array = self.homes.whole(op.array)
        return array, steps

    def is_new(self, value: Atom, block: ir.Block) -> bool:
        """Whether `block` may make this array itself."""
        start, _ = self.origin(value)
        op = self.homes.ops.get(start)
        if not any(start in statement.results for statement in block.statements):
            return False
        return isinstance(op, ir.Blank) or self.is_new_choice(start)

    def is_new_choice(self, result: Var) -> bool:
        op = self.homes.ops[result]
        if not isinstance(op, ir.If) or result not in self.homes.options:
            return False
        return any(map(self.is_new, self.homes.options[result], (op.then, op.otherwise)))

    def allows(self, update: ir.Update, steps: list[Step]) -> bool:
        if self.strided is None:
            return True
        view = ir.Statement((Var(update.value.type),), ir.Index(update.array, update.subscripts))
        gaps = strided_arrays(ir.Function("", ir.Block((), (view,), ())))
        turned = any(isinstance(step, ir.Transpose) for step in steps)
        return not (gaps or turned or update.array in self.strided)


class _Body:
    """One block. `ready` is the earliest position to which a variable's statement can be lifted."""

    def __init__(self, rewriter: _Rewriter, block: ir.Block) -> None:
        self.rewriter, self.aliases, self.homes = rewriter, rewriter.aliases, rewriter.homes
        self.statements = list(block.statements)
        self.position: dict[Atom, int] = {}
        self.ready: dict[Atom, int] = {}
        self.readers: dict[Var, list[int]] = {}
        self.views: dict[int, list[ir.Statement]] = {}
        self.follows: dict[ir.Statement, ir.Statement | None] = {}
        # For each position, the latest effect before it, and how far that can be lifted.
        self.effects: list[tuple[ir.Statement | None, int]] = []
        effect, checked = None, 0
        for position, statement in enumerate(self.statements):
            self.effects.append((effect, checked))
            ready = position + 1
            if isinstance(statement.op, (ir.Apply, ir.Assert, ir.Blank)):
                ready = self.ready_at(*free_vars(statement))
            if is_effect(statement.op):
                self.follows[statement] = effect
                effect, checked = statement, max(checked, ready)
            for result in statement.results:
                self.position[result], self.ready[result] = position, ready
            for origin in self.aliases.reads(statement):
                self.readers.setdefault(origin, []).append(position)
        for origin in self.aliases.origins_of(block.results):
            self.readers.setdefault(origin, []).append(len(self.statements))

    def ready_at(self, *atoms: Atom) -> int:
        return max((self.ready.get(atom, 0) for atom in atoms), default=0)

    def rewritten(self) -> list[ir.Statement]:
        # Last first, so that an operand knows where its concatenation has gone.
        for position in reversed(range(len(self.statements))):
            if _writes_array(self.statements[position]):
                self.try_update(position)
        ordered = []
        for position, statement in enumerate(self.statements):
            ordered += [*self.views.get(position, ()), statement]
        return _in_dependency_order(ordered, self.follows)

    def try_update(self, position: int) -> None:
        statement = self.statements[position]
        update = statement.op
        assert isinstance(update, ir.Update)
        start, steps = self.rewriter.origin(update.value)
        born = self.position.get(start)
        if born is None or not self.rewriter.allows(update, steps):
            return
        maker = self.statements[born]
        if not isinstance(maker.op, ir.Blank) and not self.rewriter.is_new_choice(start):
            return
        own = self.aliases.origins(update.value) - self.aliases.reads(maker)
        if any(self.readers[origin][-1] > position for origin in own):
            return

        join = self.rewriter.joins.get(statement.results[0])
        builder = Builder(statement.span)
        view = _view(builder, join or update.array, update.subscripts, steps)
        exact = (
            not steps and view.shape == start.shape and not any(map(_is_slice, update.subscripts))
        )
        effect, checked = (None, 0) if join and exact else self.effects[position]
        needs = ir.Block((), tuple(builder.statements), (view, *start.shape))
        ready = max(checked, self.ready_at(*free_vars(needs)))
        if ready > born:
            return
        if not join:
            untouched = self.untouched_from(update, born, position, start, steps)
            if untouched is None:
                return
            ready = max(ready, untouched)

        self.statements[position] = ir.Statement(
            statement.results, ir.Same(update.array), statement.span
        )
        if isinstance(maker.op, ir.If):
            self.statements[born] = self.into_branches(maker, maker.op, start, view)
        else:
            self.statements[born] = ir.Statement((start,), ir.Same(view), maker.span)
            self.ready[start] = ready
        self.views.setdefault(born, []).extend(builder.statements)
        self.follows[builder.statements[0]] = effect

    def untouched_from(
        self, update: ir.Update, born: int, position: int, start: Var, steps: list[Step]
    ) -> int | None:
        """From where on the updated part is not read, or None if that is only after `born`."""
        origins, target = self.aliases.origins(update.array), leading_positions(update.subscripts)
        readers = {p for origin in origins for p in self.readers[origin] if p < position}
        is_plain = not steps and len(target) == len(update.subscripts)
        for reader in (reader for reader in readers if reader >= born):
            accesses = Accesses(self.statements[reader], self.homes)
            is_writer = start in accesses.mapped and self.readers[start][0] == reader
            own = target + accesses.point if is_writer and is_plain else None
            for array, known in chain.from_iterable(accesses.by_home.values()):
                if not origins.isdisjoint(self.aliases.origins(array)):
                    path = accesses.path(array, known, update.array)
                    if path != own and not are_apart(path, target, self.homes):
                        return None
        return max((reader + 1 for reader in readers if reader < born), default=0)

    def into_branches(self, maker: ir.Statement, op: ir.If, result: Var, view: Var) -> ir.Statement:
        """The branch with each side writing its array to `view`, to be built there in turn."""
        k = maker.results.index(result)

        def writing(side: ir.Block) -> ir.Block:
            builder = Builder(maker.span)
            written = builder.emit(ir.Update(view, (), side.results[k]))
            self.rewriter.joins[written] = view
            results = (*side.results[:k], written, *side.results[k + 1 :])
            return ir.Block((), (*side.statements, *builder.statements), results)

        op = replace(op, then=writing(op.then), otherwise=writing(op.otherwise))
        return ir.Statement(maker.results, op, maker.span)


def _is_slice(subscript: ir.Subscript) -> bool:
    return isinstance(subscript, ir.Slice)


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


def _in_dependency_order(
    statements: list[ir.Statement], follows: dict[ir.Statement, ir.Statement | None]
) -> list[ir.Statement]:
    """Lifts statements to before the first that uses their results or `follows` them."""
    binder = {result: statement for statement in statements for result in statement.results}
    done: dict[ir.Statement, None] = {}
    pending = statements[::-1]
    while pending:
        statement = pending[-1]
        needed = (follows.get(statement), *map(binder.get, free_vars(statement)))
        missing = [each for each in needed if each and each not in done]
        if missing:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)
