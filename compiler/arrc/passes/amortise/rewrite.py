"""Turns the versions of a growing array into slices of a *growable buffer*, with room to spare.

Each version keeps its variable and its size, so statements that only read it stay as they are.
Branches and loops hand on the buffer in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.aliases import Aliases
from arrc.ir.analysis.effects import is_effect, prints
from arrc.ir.builder import FoldingBuilder
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.types import I64, ONE, ZERO, Array, Atom, Const, Var, as_var
from arrc.passes.amortise.append_chain import Versions
from arrc.passes.checks import assert_in_bounds
from arrc.passes.expand import with_statements
from arrc.passes.fuse.order import Dependencies


class _Window(NamedTuple):
    """Where a version lies."""

    buffer: Var
    start: Atom


def as_dynamic_array(loop: ir.Statement, position: int, versions: Versions) -> list[ir.Statement]:
    """The statements that replace `loop`. They may overwrite what is still needed."""
    assert isinstance(loop.op, ir.Loop)
    rewriter = _Rewriter(loop, loop.op.state[position], versions)
    rewriter.iterate(loop, loop.op, [position])
    aliases = Aliases(ir.Body((), tuple(rewriter.statements), ()))
    return [_readers_first(statement, aliases) for statement in rewriter.statements]


class _Rewriter(FoldingBuilder):
    def __init__(self, loop: ir.Statement, array: Var, versions: Versions) -> None:
        super().__init__(loop.span)
        self.element, self.row, self.versions = array.scalar, array.shape[1:], versions
        self.start_moves = versions.prepends or versions.drops_front
        self.windows: dict[Atom, _Window] = {}
        code = ir.Body((), (loop,), ())
        self.aliases = Aliases(code)
        self.literals: dict[Atom, tuple[Atom, ...]] = {
            statement.results[0]: statement.op.elements
            for statement in walk(code)
            if isinstance(statement.op, ir.Literal) and not self.row
        }

    def define(self, version: Var, window: _Window) -> None:
        self.windows[version] = window
        self.add(
            [version], ir.Index(window.buffer, (ir.Slice(window.start, version.shape[0], ONE),))
        )

    def rewrite(self, statement: ir.Statement) -> None:
        op, self.span = statement.op, statement.span
        chosen = [k for k, r in enumerate(statement.results) if r in self.versions.sources]
        if not chosen:
            self.statements.append(statement)
        elif isinstance(op, ir.Loop):
            self.iterate(statement, op, chosen)
        elif isinstance(op, ir.If):
            then, otherwise = (self.inside(side, chosen) for side in (op.then, op.otherwise))
            self.bind(statement, chosen, ir.If(op.condition, then, otherwise))
        else:
            (version,) = statement.results
            (source,) = self.versions.sources[version]
            self.define(version, self.step(op, as_var(source)))

    # Branches and loops. A version's place goes to its buffer, and the rest is added at the end.

    def iterate(self, statement: ir.Statement, op: ir.Loop, chosen: Sequence[int]) -> None:
        initial = self.passed(op.initial, chosen)
        self.bind(
            statement, chosen, replace(op, initial=initial, body=self.inside(op.body, chosen))
        )

    def inside(self, body: ir.Body, chosen: Sequence[int]) -> ir.Body:
        span, params = self.span, body.params
        with self.nested() as statements:
            if params:
                state, windows = self.binders(params[1:], chosen)
                params = (params[0], *state)
                for version, window in windows.items():
                    self.define(version, window)
            for statement in body.statements:
                self.rewrite(statement)
            self.span = span
            results = self.passed(body.results, chosen)
        return ir.Body(params, tuple(statements), results)

    def bind(self, statement: ir.Statement, chosen: Sequence[int], op: ir.Op) -> None:
        results, windows = self.binders(statement.results, chosen)
        self.add(results, op)
        for version, window in windows.items():
            self.define(version, window)

    def binders(
        self, old: Sequence[Var], chosen: Sequence[int]
    ) -> tuple[list[Var], dict[Var, _Window]]:
        new, windows = list(old), {}
        for k in chosen:
            capacity, start = Var(I64, "capacity"), Var(I64, "start")
            new[k] = Var(Array(self.element, (capacity, *self.row)), "buffer")
            new += [capacity, start] if self.start_moves else [capacity]
            windows[old[k]] = _Window(new[k], start if self.start_moves else ZERO)
        return new, windows

    def passed(self, old: Sequence[Atom], chosen: Sequence[int]) -> tuple[Atom, ...]:
        """What `binders` receive. An array that is no version is copied, to be the first buffer."""
        new = list(old)
        for k in chosen:
            window = self.windows.get(old[k]) or _Window(self.emit(ir.Copy(as_var(old[k]))), ZERO)
            new[k], capacity = window.buffer, window.buffer.shape[0]
            new += [capacity, window.start] if self.start_moves else [capacity]
        return tuple(new)

    # From one version to the next.

    def step(self, op: ir.Op, source: Var) -> _Window:
        buffer, start = self.windows[source]
        match op:
            case ir.Concat():
                return self.extend(op, source)
            case ir.Index(_, (ir.Slice(skipped),)) if skipped != ZERO:
                # An empty slice may start anywhere.
                inside = self.apply(p.MIN, self.apply(p.MAX, skipped, ZERO), source.shape[0])
                return _Window(buffer, self.plus(start, inside))
            case ir.Update(_, subscripts, value):
                first, *rest = assert_in_bounds(self, ir.Index(source, subscripts))
                if isinstance(first, ir.Slice):
                    first = replace(first, start=self.plus(start, first.start))
                else:
                    first = self.plus(start, ir.position(first))
                return _Window(self.emit(ir.Update(buffer, (first, *rest), value)), start)
        return _Window(buffer, start)

    def extend(self, op: ir.Concat, source: Var) -> _Window:
        at = op.arrays.index(source)
        # A part that is a view of a version would lie in the buffer that it is written to.
        arrays = [
            self.emit(ir.Copy(array)) if k != at and self.is_in_buffer(array) else array
            for k, array in enumerate(op.arrays)
        ]
        before, after = self.length(arrays[:at]), self.length(arrays[at + 1 :])
        buffer, start = self.reserve(source, before, after, op.count)
        position = start = self.minus(start, before)
        for k, array in enumerate(arrays):
            if k != at and array in self.literals:
                for offset, value in enumerate(self.literals[array]):
                    index = self.plus(position, Const(I64, offset))
                    buffer = self.emit(ir.Update(buffer, (index,), value))
            elif k != at:
                buffer = self.emit(
                    ir.Update(buffer, (ir.Slice(position, array.shape[0], ONE),), array)
                )
            position = self.plus(position, array.shape[0])
        return _Window(buffer, start)

    def length(self, arrays: Sequence[Var]) -> Atom:
        return reduce(self.plus, (array.shape[0] for array in arrays)) if arrays else ZERO

    def is_in_buffer(self, array: Var) -> bool:
        origins = self.aliases.origins(array)
        return any(origins & self.aliases.origins(version) for version in self.windows)

    def reserve(self, source: Var, before: Atom, after: Atom, total: Atom) -> _Window:
        """Where `source` lies once it has room on each side: a new buffer has twice the `total`."""
        buffer, start = self.windows[source]
        length = source.shape[0]

        def moved() -> list[Atom]:
            # Rows without elements can be so many that doubling overflows.
            capacity = self.apply(p.MAX, self.plus(total, total), total)
            margin: Atom = ZERO
            if self.versions.prepends:
                margin = self.minus(capacity, total)
                margin = self.apply(p.ASHR, margin, ONE) if self.versions.appends else margin
            position = self.plus(margin, before)
            larger = self.emit(ir.Blank(self.element, (capacity, *self.row)), "buffer")
            filled = self.emit(ir.Update(larger, (ir.Slice(position, length, ONE),), source))
            return [filled, position]

        room = self.minus(self.minus(buffer.shape[0], start), length)
        sides = ((before, start), (after, room))
        fits = self.all(self.apply(p.LE, need, free) for need, free in sides if need != ZERO)
        buffer, position = self.branch(fits, ir.Body((), (), (buffer, start)), self.body((), moved))
        return _Window(buffer, position if self.start_moves else ZERO)


def _readers_first(statement: ir.Statement, aliases: Aliases) -> ir.Statement:
    """Delays each write to a buffer until the old version has been read, where that is possible."""

    def reorder(body: ir.Body) -> ir.Body:
        statements = body.statements
        late = {
            k: [j for j in range(k + 1, len(statements)) if ended & aliases.reads(statements[j])]
            for k, ended in enumerate(map(aliases.consumes, statements))
            if ended
        }
        if any(late.values()):
            # Nothing relies on an assertion inside a branch or a loop, so those may be delayed.
            dependencies = Dependencies(body, lambda s: is_effect(s.op) or prints(s))
            for k, readers in late.items():
                dependencies.constraints[k] += readers
            if len(order := dependencies.order({})) == len(statements):
                statements = tuple(statements[k] for k in order)
        return with_statements(body, (_readers_first(each, aliases) for each in statements))

    return map_bodies(statement, reorder) if aliases.consumes(statement) else statement
