"""Reverse mode: a forward sweep through a body, and then a return sweep that hands adjoints back.

    ys = parallel (i < n)            ys = parallel (i < n) ...
      t = xs[i] * c          ->      x̄s, c̄ = parallel (i < n)
      map sin t                        t = xs[i] * c
                                       t̄ = ȳs[i] * cos t
                                       x̄s[i] += t̄ * c; reduce (+) t̄ * xs[i]

A body's variables are still in scope in its return sweep, so they need no tape. The body of a
branch, a loop or a parallel operation runs again before its own return sweep. Only loops store
anything (`tape`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from arrc.ir import nodes as ir
from arrc.ir.accumulators import either, operator_of, reduction, within
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import may_overwrite, prints
from arrc.ir.analysis.views import is_view
from arrc.ir.builder import Builder, binds
from arrc.ir.derivatives import Term, chain, partials
from arrc.ir.prims import ADD, BITCAST, CONVERT, EQ, MUL
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.passes.differentiate.activity import masked_variables
from arrc.passes.differentiate.adjoints import Adjoints
from arrc.passes.differentiate.builder import (
    Derive,
    converted,
    on_results,
    seeds_for,
    shaped_like,
    with_sizes,
    zeros,
)
from arrc.passes.differentiate.tape import Recorder, Tape, Undo
from arrc.passes.expand import expand, needed_for

# A map's element is read back, rather than computed again, if it takes more additions than this.
WORTH_READING = 16

# Gives the adjoints of the values that a point hands to an output, given the point's index.
Seeds = Callable[[Var], Iterable[tuple[Atom, Atom]]]


def reverse(
    body: ir.Body, inputs: Sequence[Var], count: int, active: set[Atom], derive: Derive
) -> ir.Body:
    """Also takes the adjoints of the first `count` results, and also gives those of the inputs."""
    b = _Reverse(active, masked_variables(body, count), derive)
    seeds, results = seeds_for(body.results[:count]), list[Atom]()

    def start() -> Iterable[tuple[Atom, Atom]]:
        results.extend(b.emit(ir.Same(r)) if r.is_array else r for r in body.results)
        return [(r, shaped_like(b, seed, r)) for r, seed in zip(body.results, seeds)]

    b.sweep(body, start, again=False)
    results += [b.adjoints.of(var) for var in inputs]
    return ir.Body(
        (*body.params, *map(as_var, with_sizes(seeds))), tuple(b.statements), tuple(results)
    )


def _without_traces(builder: Builder, statement: ir.Statement) -> None:
    if not isinstance(statement.op, ir.Trace):
        builder.statements.append(statement)


class _Reverse(Recorder):
    """`views` has the views in scope. `repeated` is the innermost loop's body or lambda."""

    def __init__(self, active: set[Atom], masked: set[Atom], derive: Derive) -> None:
        super().__init__()
        self.active, self.masked, self.derive = active, masked, derive
        self.adjoints = Adjoints(self, active)
        self.views: list[ir.Statement] = []
        self.restored: set[Var] = set()
        self.read_later: set[Var] = set()
        self.repeated: ir.Body | None = None

    # Bodies

    def sweep(
        self,
        body: ir.Body,
        seeds: Callable[[], Iterable[tuple[Atom, Atom]]],
        again: bool = True,
        stored: dict[Var, ir.Op] | None = None,
    ) -> None:
        """Both sweeps. `stored` says how to read those variables that need not be computed."""
        span = self.span
        if again and any(map(prints, body.statements)):
            body = expand(body, _without_traces)
        records = []
        for statement in body.statements:
            self.read_later.update(free_vars(statement))
            records.append(self.run(statement))
            for result in statement.results:
                if stored and result in stored:
                    self.add([result], stored[result])
        for atom, seed in seeds():
            self.adjoints.add(atom, seed)
        for statement, record in zip(reversed(body.statements), reversed(records)):
            self.span = statement.span
            self.back(statement, record)
        self.span = span

    def run(self, statement: ir.Statement) -> Tape | Undo:
        op, self.span = statement.op, statement.span
        if isinstance(op, ir.Loop) and not self.active.isdisjoint(statement.results):
            return self.tape(statement, op.state)
        if is_view(statement):
            self.views.append(statement)
            self.note_view(statement.results[0], op)
        return self.record(statement, statement.results)

    def note_view(self, result: Var, op: ir.Op) -> None:
        """A reshaped array has its own adjoint, unless that would be made again and again."""
        if isinstance(op, ir.Same):
            op = ir.Reshape(as_var(op.value), result.shape)
        assert isinstance(op, (ir.Index, ir.Transpose, ir.Reshape))
        if isinstance(op, ir.Reshape) and len(op.shape) != len(op.array.shape):
            root = self.adjoints.root(op.array)
            if not self.repeated or root not in self.adjoints.roots(free_vars(self.repeated)):
                return
        self.adjoints.views[result] = op

    def back(self, statement: ir.Statement, record: Tape | Undo) -> None:
        op, results = statement.op, statement.results
        if is_view(statement):
            self.views.pop()
            record = record if results[0] in self.restored else []
        seeds = [self.adjoints.known.pop(result, None) for result in results]
        if isinstance(record, Tape):
            self.back_loop(record, seeds)
        else:
            self.statements += record
        if record:
            self.restore(self.overwritten(statement).values())
        if isinstance(op, ir.Loop) or not any(seeds):
            return
        match op:
            case ir.If():
                self.back_branch(statement, op, seeds)
            case ir.Parallel():
                self.back_parallel(statement, op, seeds)
            case ir.Call(function, args):
                chosen = tuple(k for k, arg in enumerate(args) if arg in self.active)
                given = [seed or zeros(self, result) for seed, result in zip(seeds, results)]
                call = ir.Call(self.derive(function, chosen, True), (*args, *with_sizes(given)))
                for k, adjoint in zip(chosen, self.add([Var(args[k].type) for k in chosen], call)):
                    self.adjoints.add(args[k], adjoint)
            case ir.CustomAdjoint(_, inputs, rule):
                given = [seed or zeros(self, result) for seed, result in zip(seeds, results)]
                for pair in zip(inputs, self.inline(on_results(rule, op, results), given)):
                    self.adjoints.add(*pair)
            case _:
                assert seeds[0]
                self.back_simple(op, results[0], seeds[0])

    def restore(self, arrays: Iterable[Var]) -> None:
        """These arrays have been bound again, so their views are made again."""
        renewed = set(arrays)
        self.restored |= renewed
        for view in self.views:
            if not renewed.isdisjoint(free_vars(view)):
                self.statements.append(view)
                renewed.update(view.results)

    # Statements without bodies

    def back_simple(self, op: ir.Op, result: Var, seed: Atom) -> None:
        add = self.adjoints.add
        match op:
            case ir.Apply(prim, (arg,)) if prim in (CONVERT, BITCAST):
                add(arg, converted(self, op, seed, arg.scalar))
            case ir.Apply(prim, (x, y)) if prim is MUL and x is y:
                # The seed is doubled rather than the product, since it often leaves a loop.
                twice = Term(self, seed) + Term(self, seed)
                add(x, chain(op, twice, Term(self, x), result in self.masked))
            case ir.Apply(_, args):
                for arg, factor in zip(args, partials(self, op, result)):
                    if factor is not None and arg in self.active:
                        add(arg, chain(op, Term(self, seed), factor, result in self.masked))
            case ir.Same(source) | ir.Copy(source):
                add(source, seed)
            case ir.Reshape(array):
                add(array, self.emit(ir.Reshape(as_var(seed), array.shape)))
            case ir.Index():
                self.adjoints.add_element(op, seed)
            case ir.Update(array, subscripts, value, combine):
                part = self.index(seed, *subscripts)
                if value in self.active:
                    add(value, self.emit(ir.Copy(part)) if part.is_array else part)
                if not combine:
                    seed = self.emit(ir.Update(as_var(seed), subscripts, zeros(self, part)))
                add(array, seed)
            case ir.Replicate(count, value):
                add(value, self.sum_of_rows(as_var(seed)))
            case ir.Iota(count):
                add(count, self.sum_of_rows(as_var(seed)))
            case ir.Concat(arrays):
                start: Atom = ZERO
                for array in arrays:
                    add(array, self.index(seed, ir.Slice(start, array.shape[0], ONE)))
                    start = self.plus(start, array.shape[0])
            case ir.Literal(elements):
                for k, element in enumerate(elements):
                    add(element, self.index(seed, Const(I64, k)))

    def sum_of_rows(self, array: Var, *column: Var) -> Atom:
        if inner := array.shape[1 + len(column) :]:
            return self.tabulate(inner[:1], lambda j: [self.sum_of_rows(array, *column, j)])[0]
        body = self.body([Var(I64)], lambda i: [self.index(array, i, *column)])
        return self.parallel(array.shape[:1], body, [reduction(ADD, array.scalar)])[0]

    # Statements with bodies

    def inside(
        self, known: dict[Atom, Atom], sweep: Callable[[], None], wanted: Sequence[Var]
    ) -> list[Atom]:
        """The `wanted` adjoints after a sweep that starts with those that are `known`."""
        outer, self.adjoints.known = self.adjoints.known, known
        sweep()
        found = [self.adjoints.of(var) for var in wanted]
        self.adjoints.known = outer
        return found

    def sweep_repeated(
        self,
        body: ir.Body,
        seeds: Callable[[], Iterable[tuple[Atom, Atom]]],
        stored: dict[Var, ir.Op] | None = None,
    ) -> None:
        outer, self.repeated = self.repeated, body
        self.sweep(body, seeds, stored=stored)
        self.repeated = outer

    def back_branch(self, statement: ir.Statement, op: ir.If, seeds: Sequence[Atom | None]) -> None:
        known = self.adjoints.known
        free = self.adjoints.roots(
            var for side in (op.then, op.otherwise) for var in free_vars(side)
        )
        arrays = list(dict.fromkeys(self.overwritten(statement).values()))
        if not (may_overwrite(op) or any(result.is_array for result in statement.results)):
            # The branches only read, so they add to arrays that exist instead of making their own.
            known.update({var: self.adjoints.of(var) for var in free if var.is_array})

        def side(body: ir.Body) -> Sequence[Atom]:
            seeded = [(result, seed) for result, seed in zip(body.results, seeds) if seed]
            so_far: dict[Atom, Atom] = {var: known[var] for var in free if var in known}
            return [*self.inside(so_far, partial(self.sweep, body, lambda: seeded), free), *arrays]

        sides = [self.body((), partial(side, body)) for body in (op.then, op.otherwise)]
        adjoints = [Var(var.type) for var in free]
        self.add([*adjoints, *arrays], ir.If(op.condition, *sides))
        known.update(zip(free, adjoints))
        self.restore(arrays)

    def back_loop(self, tape: Tape, seeds: Sequence[Atom | None]) -> None:
        """The return loop carries the adjoints of the state and of free variables, and sizes."""
        op, adjoints = tape.loop, self.adjoints
        sizes = [
            k for k, var in enumerate(op.state) if any(var in other.shape for other in op.state)
        ]
        carried = [k for k, var in enumerate(op.state) if var in self.active]
        free = adjoints.roots(free_vars(op.body))
        wanted = [*(op.state[k] for k in carried), *free]

        def step(*state: Var) -> Sequence[Atom]:
            given = state[len(sizes) :]
            seeded = [(op.body.results[k], seed) for k, seed in zip(carried, given)]
            sweep = partial(self.sweep_repeated, op.body, lambda: seeded)
            new = self.inside(dict(zip(free, given[len(carried) :])), sweep, wanted)
            return [*(op.state[k] for k in sizes), *new]

        like = [*(op.state[k] for k in sizes), *(Var(var.type) for var in wanted)]
        initial: list[Atom] = [tape.results[k] for k in sizes]
        initial += [seeds[k] or zeros(self, tape.results[k]) for k in carried]
        finals = self.rewind(tape, like, [*initial, *map(adjoints.of, free)], step)[len(sizes) :]
        adjoints.known.update(zip(free, finals[len(carried) :]))
        for k, adjoint in zip(carried, finals):
            adjoints.add(op.initial[k], adjoint)

    def back_parallel(
        self, statement: ir.Statement, op: ir.Parallel, seeds: Sequence[Atom | None]
    ) -> None:
        adjoints, (index,) = self.adjoints, op.body.params
        given = {result: seed for result, seed in zip(statement.results, seeds) if seed}
        channels = [
            c for c in op.channels(statement.results) if not given.keys().isdisjoint(c.results)
        ]
        per_point = [self.seeds(op, channel, given) for channel in channels]
        lent = [output.into[0] for output in op.outputs if isinstance(output, ir.InPlace)]
        free = adjoints.roots(var for var in (*free_vars(op.body), index) if var not in lent)
        own = {var: self.emit(ir.Same(adjoints.of(var))) for var in free if var.is_array}

        def seeded() -> list[tuple[Atom, Atom]]:
            return [pair for each in per_point for pair in each(index)]

        sweep = partial(self.sweep_repeated, op.body, seeded, self.stored(statement, op))
        body = self.body([index], lambda _: self.inside(dict(own.items()), sweep, free))
        outputs = [
            ir.Accumulator((own[var],), ADD) if var.is_array else reduction(ADD, var.scalar)
            for var in free
        ]
        for var, total in zip(free, self.parallel(op.space, body, outputs, None, op.sequential)):
            if var.is_array:
                adjoints.known[var] = total
            else:
                adjoints.add(op.space[0] if var is index else var, total)
        for channel in channels:
            self.back_destinations(op, channel, given)

    def stored(self, statement: ir.Statement, op: ir.Parallel) -> dict[Var, ir.Op]:
        """How to read back the costly values that a map has collected for later statements."""
        local = binds(op.body)
        return {
            as_var(value): ir.Index(result, op.body.params)
            for c in op.channels(statement.results)
            if isinstance(c.output, ir.Map) and (result := c.results[0]) in self.read_later
            if (value := c.values[0]) in local and value.shape == result.shape[1:]
            if repeat_cost(needed_for((), op.body.statements, [value]).statements) > WORTH_READING
        }

    def back_destinations(
        self, op: ir.Parallel, channel: ir.Channel, given: dict[Var, Atom]
    ) -> None:
        """Hands adjoints to what an output starts from."""
        output = channel.output
        starts = output.neutral if isinstance(output, ir.Reduce) else output.into
        for start, result in zip(starts, channel.results):
            if start not in self.active or not (seed := given.get(result)):
                continue
            if isinstance(output, ir.Scatter):
                seed = self.scatter_again(op, channel, as_var(seed), lambda _, v: zeros(self, v))
            self.adjoints.add(start, seed)

    def scatter_again(
        self, op: ir.Parallel, channel: ir.Channel, into: Var, value: Callable[[Atom, Atom], Atom]
    ) -> Var:
        """Writes `value(number of the write, its old value)` to the same positions of `into`."""
        output = channel.output
        assert isinstance(output, ir.Scatter)

        def writes(i: Var) -> Sequence[Atom]:
            values = self.inline(ir.Body(op.body.params, op.body.statements, channel.values), [i])
            numbered = self.numbered(output, i, values)
            return [atom for number, at, old in numbered for atom in (*at, value(number, old))]

        return self.parallel(
            op.space, self.body([Var(I64)], writes), [replace(output, into=(into,))]
        )[0]

    def numbered(
        self, output: ir.Scatter, i: Var, values: Sequence[Atom]
    ) -> Iterable[tuple[Atom, Sequence[Atom], Atom]]:
        """A number, the position and the value of each of a point's writes."""
        first = self.apply(MUL, i, Const(I64, output.writes))
        for k in range(output.writes):
            *at, value = values[k * (output.rank + 1) :][: output.rank + 1]
            yield self.plus(first, Const(I64, k)), at, value

    def seeds(self, op: ir.Parallel, channel: ir.Channel, given: dict[Var, Atom]) -> Seeds:
        """`normalise` has left only sums among the outputs that have an operator."""
        output, values, results = channel.output, channel.values, channel.results
        pairs = [(v, given[r]) for v, r in zip(values[-len(results) :], results) if r in given]
        pairs = [(value, seed) for value, seed in pairs if value in self.active]

        def read(condition: Atom, value: Atom, seed: Atom, at: Sequence[Atom]) -> tuple[Atom, Atom]:
            return value, either(
                self, condition, lambda: [self.index(seed, *at)], [zeros(self, value)]
            )[0]

        match output:
            case ir.Map():
                return lambda i: [(value, self.index(seed, i)) for value, seed in pairs]
            case ir.Reduce() | ir.InPlace():
                return lambda _: pairs
            case ir.Scan():
                sums = [(value, self.sums_from_the_end(as_var(seed))) for value, seed in pairs]
                last = self.minus(op.space[0], ONE)
                return lambda i: [(v, self.index(s, self.minus(last, i))) for v, s in sums]
            case ir.Hist(rank=rank):
                at, shape = values[:rank], results[0].shape
                return lambda _: [read(within(self, shape, at), *pair, at) for pair in pairs]
            case ir.Filter():
                flag = ir.Body(op.body.params, op.body.statements, values[:1])
                body = self.body(
                    [Var(I64)], lambda i: [self.convert(self.inline(flag, [i])[0], I64)]
                )
                (kept,) = self.parallel(op.space, body, [ir.Scan(operator_of(ADD, I64), (ZERO,))])
                return lambda i: [
                    read(values[0], *pair, [self.minus(self.index(kept, i), ONE)]) for pair in pairs
                ]
        # Of several writes to one position, only the one that stays gets the adjoint.
        shape = results[0].shape[: output.rank]
        winners = self.scatter_again(op, channel, self.emit(ir.Blank(I64, shape)), lambda k, _: k)

        def written(number: Atom, at: Sequence[Atom], value: Atom) -> tuple[Atom, Atom]:
            (winner,) = either(
                self, within(self, shape, at), lambda: [self.index(winners, *at)], [Const(I64, -1)]
            )
            return read(self.apply(EQ, winner, number), value, given[results[0]], at)

        return lambda i: [written(*write) for write in self.numbered(output, i, values)]

    def sums_from_the_end(self, array: Var, *column: Var) -> Var:
        """Row `k` of the result is the sum of the last `k + 1` rows."""
        if inner := array.shape[1 + len(column) :]:
            (sums,) = self.tabulate(
                inner[:1], lambda j: [self.sums_from_the_end(array, *column, j)]
            )
            order = (len(sums.shape) - 1, *range(len(sums.shape) - 1))
            return sums if column else self.emit(ir.Transpose(sums, order))
        last, zero = self.minus(array.shape[0], ONE), Const(array.scalar, 0)
        body = self.body([Var(I64)], lambda i: [self.index(array, self.minus(last, i), *column)])
        return self.parallel(
            array.shape[:1], body, [ir.Scan(operator_of(ADD, zero.type), (zero,))]
        )[0]
