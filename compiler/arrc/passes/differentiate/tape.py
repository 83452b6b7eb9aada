"""What reverse mode keeps of a loop: its states, and an undo log for arrays updated in place.

    loop (s, a) for t < n do           loop (s, a) for t < n do
      (f s a, a with [k] = v)    ->      states[t] = s; places[t] = k; olds[t] = a[k]
                                         (f s a, a with [k] = v)

An array that is updated in place is not stored. The return sweep writes back what each update
replaced, so memory grows with the writes and not with the array. Whatever the derivative turns out
not to read is dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from arrc.ir import nodes as ir
from arrc.ir.accumulators import either, within
from arrc.ir.analysis.effects import may_overwrite
from arrc.ir.builder import FoldingBuilder, binds
from arrc.ir.prims import MAX
from arrc.ir.strip_mining import fresh, repeat
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.passes.differentiate.builder import bind

# Statements that bind an overwritten array again, from the array that took its place.
Undo = list[ir.Statement]


@dataclass(frozen=True, slots=True)
class Tape:
    """The values that the variables in `arrays` had in each of a loop's `count` iterations.

    `undo` takes the states at the positions `in_place` from the end of an iteration to its start.
    """

    loop: ir.Loop
    results: tuple[Var, ...]
    count: Atom
    arrays: dict[Var, Var]
    in_place: Sequence[int]
    undo: Undo


class Recorder(FoldingBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.overwritten = cache(self._overwritten)

    # Which arrays are updated in place

    def _overwritten(self, statement: ir.Statement) -> dict[Var, Var]:
        """For each result that takes an array's place in a way that can be undone, that array."""
        results = statement.results
        match op := statement.op:
            case ir.Update(array, combine=None) | ir.Same(Var(is_array=True) as array):
                return {results[0]: array}
            case ir.Reshape(array, shape) if len(shape) == len(array.shape):
                return {results[0]: array}
            case ir.If(_, then, otherwise) if may_overwrite(op):
                pairs = zip(then.results, otherwise.results)
                starts = ((self.path(then, a)[-1], self.path(otherwise, b)[-1]) for a, b in pairs)
                return {r: as_var(a) for r, (a, b) in zip(results, starts) if a.is_array and a is b}
            case ir.Loop() if may_overwrite(op):
                return {
                    result: as_var(first)
                    for result, param, first, new in zip(
                        results, op.state, op.initial, op.body.results
                    )
                    if param.is_array and self.path(op.body, new)[-1] is param
                }
            case ir.Parallel():
                return {
                    result: array
                    for c in op.channels(results)
                    if isinstance(c.output, (ir.Scatter, ir.Hist))
                    for result, array in zip(c.results, c.output.into)
                    if len(array.shape) == c.output.rank
                }
        return {}

    def path(self, body: ir.Body, array: Atom) -> list[Atom]:
        """`array`, and those whose place it has taken in the body, latest first."""
        found = [array]
        for statement in reversed(body.statements if array.is_array else ()):
            if found[-1] in statement.results:
                if not (earlier := self.overwritten(statement).get(as_var(found[-1]))):
                    break
                found.append(earlier)
        return found

    # Running code so that it can be undone

    def record(self, statement: ir.Statement, chosen: Collection[Atom]) -> Undo:
        """Emits a statement, and gives what undoes its writes to the `chosen` results."""
        op, self.span = statement.op, statement.span
        olds = {r: old for r, old in self.overwritten(statement).items() if r in chosen}
        if olds and isinstance(op, ir.If):
            return self._branch(statement, op, olds)
        if olds and isinstance(op, ir.Loop):
            tape = self.tape(statement, [op.state[statement.results.index(r)] for r in olds])
            with self.nested() as undo:
                self.rewind(tape, (), (), lambda: ())
            return undo
        restores = [self._restoring(statement, result, old) for result, old in olds.items()]
        self.statements.append(statement)
        return [ir.Statement((old,), op, self.span) for old, op in zip(olds.values(), restores)]

    def _restoring(self, statement: ir.Statement, result: Var, old: Var) -> ir.Op:
        """Saves what is about to be overwritten in `old`, and gives what puts it back."""
        op = statement.op
        if isinstance(op, ir.Update):
            part = self.index(old, *op.subscripts)
            unchecked = (s.position if isinstance(s, ir.Checked) else s for s in op.subscripts)
            saved = self.emit(ir.Copy(part)) if part.is_array else part
            return ir.Update(result, tuple(unchecked), saved)
        if not isinstance(op, ir.Parallel):
            return ir.Reshape(result, old.shape)
        channel = next(c for c in op.channels(statement.results) if result in c.results)
        rank = len(old.shape)
        starts = range(0, len(channel.values), rank + len(channel.results))

        def write(at: Sequence[Atom]) -> Sequence[Atom]:
            inside, nothing = within(self, old.shape, at), Const(old.scalar, 0)
            return [*at, *either(self, inside, lambda: [self.index(old, *at)], [nothing])]

        def writes(i: Var) -> Sequence[Atom]:
            values = self.inline(ir.Body(op.body.params, op.body.statements, channel.values), [i])
            return [atom for start in starts for atom in write(values[start : start + rank])]

        columns = self.tabulate(op.space, writes)
        body = self.body([Var(I64)], lambda i: [self.index(column, i) for column in columns])
        return ir.Parallel(op.space, body, (ir.Scatter((result,), rank, len(starts)),))

    def _recorded(self, body: ir.Body, ends: Iterable[Atom]) -> tuple[ir.Body, Undo, list[Var]]:
        """The body made undoable for some results, the undo, and what that needs of the body."""
        chosen = {array for end in ends for array in self.path(body, end)[:-1]}
        with self.nested() as statements:
            undos = [self.record(statement, chosen) for statement in body.statements]
        undo = [statement for each in reversed(undos) for statement in each]
        body = ir.Body(body.params, tuple(statements), body.results)
        used = [v for v in free_vars(ir.Body((), tuple(undo), ())) if v not in chosen]
        local = binds(body)
        needed = (atom for var in used for atom in (*var.shape, var))
        return body, undo, [as_var(atom) for atom in dict.fromkeys(needed) if atom in local]

    def _branch(self, statement: ir.Statement, op: ir.If, olds: dict[Var, Var]) -> Undo:
        """Each side also returns what its undo needs, and a placeholder for the other's."""
        positions = [statement.results.index(result) for result in olds]
        sides = [
            self._recorded(b, [b.results[k] for k in positions]) for b in (op.then, op.otherwise)
        ]
        saved = [var for _, _, own in sides for var in own]
        kept = dict(zip(saved, fresh(saved)))

        def placeholder(like: Var) -> Atom:
            shape = tuple(ZERO if size in kept else size for size in like.shape)
            return self.emit(ir.Blank(like.scalar, shape)) if shape else Const(like.scalar, 0)

        def forward(body: ir.Body, _: Undo, own: list[Var]) -> ir.Body:
            with self.nested() as statements:
                extra = [var if var in own else placeholder(var) for var in saved]
            return ir.Body((), (*body.statements, *statements), (*body.results, *extra))

        def backward(body: ir.Body, undo: Undo, own: list[Var]) -> ir.Body:
            with self.nested() as statements:
                bind(self, own, [kept[var] for var in own])
                bind(self, (as_var(body.results[k]) for k in positions), olds)
            return ir.Body((), (*statements, *undo), tuple(olds.values()))

        self.span = statement.span
        self.add(
            [*statement.results, *kept.values()], ir.If(op.condition, *(forward(*s) for s in sides))
        )
        undone = ir.If(op.condition, *(backward(*side) for side in sides))
        return [ir.Statement(tuple(olds.values()), undone, self.span)]

    def tape(self, statement: ir.Statement, states: Sequence[Var]) -> Tape:
        """Emits a loop such that these parts of its state can be had again for each iteration."""
        op, results = statement.op, statement.results
        assert isinstance(op, ir.Loop)
        olds = self.overwritten(statement)
        in_place = [k for k, var in enumerate(op.state) if var in states and results[k] in olds]
        body, undo, logged = self._recorded(op.body, [op.body.results[k] for k in in_place])
        stored = [var for k, var in enumerate(op.state) if var in states and k not in in_place]
        saved = [var for var in dict.fromkeys([*stored, *logged]) if var is not op.counter]
        self.span, local = statement.span, binds(body)
        varying = [size for var in saved for size in var.shape if size in local]
        count, largest = self._measure(replace(op, body=body), list(dict.fromkeys(varying)))
        shapes = ((count, *(largest.get(size, size) for size in var.shape)) for var in saved)
        blanks = [self.emit(ir.Blank(v.scalar, shape), "tape") for v, shape in zip(saved, shapes)]
        tapes = dict(zip(saved, params := fresh(blanks)))
        with self.nested() as statements:
            time = self.convert(op.counter, I64)

            def store(variables: Iterable[Var]) -> None:
                for var in variables:
                    tapes[var] = self.emit(ir.Update(tapes[var], _part(tapes[var], time, var), var))

            store(var for var in saved if var in op.state)
            self.statements += body.statements
            store(var for var in saved if var not in op.state)
        body = ir.Body((*body.params, *params), tuple(statements), (*body.results, *tapes.values()))
        arrays = fresh(blanks)
        self.add([*results, *arrays], replace(op, initial=(*op.initial, *blanks), body=body))
        return Tape(op, results, count, dict(zip(saved, arrays)), in_place, undo)

    def _measure(self, op: ir.Loop, sizes: Sequence[Atom]) -> tuple[Atom, dict[Atom, Atom]]:
        """The number of iterations and each size's largest value, by a first run if need be."""
        if op.count is not None and not sizes:
            return self.apply(MAX, self.convert(op.count, I64), ZERO), {}
        peaks = [Var(I64) for _ in range(1 + len(sizes))]
        with self.nested() as statements:
            self.statements += op.body.statements
            new = [self.plus(peaks[0], ONE)]
            new += [self.apply(MAX, peak, size) for peak, size in zip(peaks[1:], sizes)]
        body = ir.Body((*op.body.params, *peaks), tuple(statements), (*op.body.results, *new))
        loop = replace(op, initial=(*op.initial, *[ZERO] * len(peaks)), body=body)
        count, *largest = self.add(fresh(loop.state), loop)[len(op.state) :]
        return count, dict(zip(sizes, largest))

    def rewind(
        self,
        tape: Tape,
        like: Sequence[Var],
        initial: Sequence[Atom],
        step: Callable[..., Sequence[Atom]],
    ) -> tuple[Var, ...]:
        """A loop of `step` from the last iteration to the first, with that iteration's state bound.

        Afterwards the arrays that were updated in place have their initial contents.
        """
        op, count = tape.loop, len(like)
        arrays = [tape.results[k] for k in tape.in_place]

        def iteration(k: Var, *state: Var) -> Sequence[Atom]:
            time = self.minus(self.minus(tape.count, ONE), k)
            bind(self, [op.counter], [self.convert(time, op.counter.scalar)])
            for var, array in sorted(tape.arrays.items(), key=lambda pair: pair[0].is_array):
                self.add([var], ir.Index(array, _part(array, time, var)))
            bind(self, (as_var(op.body.results[j]) for j in tape.in_place), state[count:])
            self.statements += tape.undo
            return [*step(*state[:count]), *(op.state[j] for j in tape.in_place)]

        finals = repeat(self, tape.count, [*like, *arrays], [*initial, *arrays], iteration)
        bind(self, (as_var(op.initial[k]) for k in tape.in_place), finals[count:])
        return finals[:count]


def _part(tape: Var, time: Atom, var: Var) -> tuple[ir.Subscript, ...]:
    """Where a value lies in its tape, whose rows are as large as the largest value."""
    is_padded = tape.shape[1:] != var.shape
    return time, *(ir.Slice(ZERO, size, ONE) for size in var.shape if is_padded)
