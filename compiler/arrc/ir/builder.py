"""Emits statements, giving their results the right types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import assert_never

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, AND, CONVERT, EQ, MUL, OR, SELECT, SUB, Prim
from arrc.ir.traverse import Substitution, free_vars, parts
from arrc.ir.types import (
    FALSE,
    I64,
    MEMORY,
    ONE,
    TRUE,
    ZERO,
    Array,
    Atom,
    Const,
    Scalar,
    Type,
    Var,
    array_of,
    as_var,
)

Body = Callable[..., Sequence[Atom]]


def result_types(op: ir.Op) -> tuple[Type, ...]:
    """The types that `op` gives. Those of `If`, `Loop` and `Parallel` stand only on the results."""
    match op:
        case ir.Same(value):
            return (value.type,)
        case ir.Apply():
            return (op.type,)
        case ir.Call(function):
            return tuple(result.type for result in function.body.results)
        case ir.Assert() | ir.Trace():
            return ()
        case ir.Index(array, subscripts):
            return (array_of(array.scalar, ir.indexed_shape(array, subscripts)),)
        case ir.Update(array) | ir.Copy(array):
            return (array.type,)
        case ir.Transpose(array, order):
            return (Array(array.scalar, tuple(array.shape[k] for k in order)),)
        case ir.Reshape(array, shape):
            return (Array(array.scalar, shape),)
        case ir.Iota(count):
            return (Array(I64, (count,)),)
        case ir.Replicate(count, value):
            return (Array(value.scalar, (count, *value.shape)),)
        case ir.Concat(arrays, count):
            return (Array(arrays[0].scalar, (count, *arrays[0].shape[1:])),)
        case ir.Literal(elements):
            return (Array(elements[0].scalar, (Const(I64, len(elements)), *elements[0].shape)),)
        case ir.Constant(data):
            return (Array(Scalar.of(data.dtype), tuple(Const(I64, n) for n in data.shape)),)
        case ir.Blank() | ir.Place():
            return (Array(op.element, op.shape),)
        case ir.Alloc():
            return (MEMORY,)
        case ir.CustomAdjoint(values):
            return tuple(value.type for value in values)
        case ir.If() | ir.Loop() | ir.Parallel() | ir.Derivative():
            raise TypeError(f"{type(op).__name__} has a method of its own in Builder")
        case _:
            assert_never(op)


def operands(op: ir.Op) -> list[Atom]:
    """The variables that `op` uses directly, and the results of its bodies."""
    return [a for p in parts(op) for a in (p.results if isinstance(p, ir.Body) else (p,))]


def binds(body: ir.Body) -> set[Var]:
    """The variables that a body binds at its own level."""
    return {*body.params, *(r for statement in body.statements for r in statement.results)}


class Builder:
    """Appends to `statements`, the innermost body being built; each statement gets `span`."""

    def __init__(self, span: Span | None = None) -> None:
        self.statements: list[ir.Statement] = []
        self.span = span

    def add(self, results: Sequence[Var], op: ir.Op) -> tuple[Var, ...]:
        self.statements.append(ir.Statement(tuple(results), op, self.span))
        return tuple(results)

    def emit_all(self, op: ir.Op) -> tuple[Var, ...]:
        return self.add([Var(type) for type in result_types(op)], op)

    def emit(self, op: ir.Op, name: str = "") -> Var:
        (type,) = result_types(op)
        return self.add([Var(type, name)], op)[0]

    def apply(self, prim: Prim, *args: Atom, type: Scalar | None = None) -> Atom:
        """Applies a primitive, at once if the operands are constants that it accepts."""
        t = prim.overload([arg.scalar for arg in args])
        type = type or prim.result or t
        constants = [arg for arg in args if isinstance(arg, Const)]
        if len(constants) == len(args) and not (
            prim.refusal and t.is_integer and prim.refuses(constants[1].value)
        ):
            return prim.fold(type, constants)
        return self.emit(ir.Apply(prim, args, type))

    def convert(self, value: Atom, type: Scalar) -> Atom:
        return value if value.type is type else self.apply(CONVERT, value, type=type)

    def index(self, array: Atom, *subscripts: ir.Subscript) -> Var:
        return self.emit(ir.Index(as_var(array), subscripts))

    def require(self, condition: Atom, *message: str | Atom) -> None:
        if not (isinstance(condition, Const) and condition.value):
            self.add((), ir.Assert(condition, message))

    @contextmanager
    def nested(self) -> Iterator[list[ir.Statement]]:
        """Collects the statements emitted meanwhile, instead of appending them."""
        outer, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = outer

    def body(self, params: Sequence[Var], build: Body) -> ir.Body:
        with self.nested() as statements:
            results = build(*params)
        return ir.Body(tuple(params), tuple(statements), tuple(results))

    def inline(self, body: ir.Body, args: Sequence[Atom]) -> tuple[Atom, ...]:
        """Emits a copy of `body` applied to `args`."""
        copy = Substitution(dict(zip(body.params, args, strict=True)), renaming=True)
        self.statements.extend(map(copy.statement, body.statements))
        return copy.atoms(body.results)

    def call(self, function: ir.Function, args: Sequence[Atom]) -> tuple[Var, ...]:
        """A `Call`. The sizes of its results are those of `args`, or are results themselves."""
        body = function.body
        scalars = [None if result.is_array else Var(result.type) for result in body.results]
        given = [*zip(body.results, scalars), *zip(body.params, args)]
        sizes = Substitution({old: new for old, new in given if isinstance(old, Var) and new})
        results = [new or Var(sizes.type(old.type)) for old, new in zip(body.results, scalars)]
        return self.add(results, ir.Call(function, tuple(args)))

    def branch(self, condition: Atom, then: ir.Body, otherwise: ir.Body) -> tuple[Var, ...]:
        """An `If`. Sizes on which the branches do not visibly agree become extra results."""
        sizes: dict[tuple[Atom, Atom], Var] = {}

        def size(left: Atom, right: Atom) -> Atom:
            return left if left == right else sizes.setdefault((left, right), Var(I64))

        results = [
            Var(Array(a.scalar, tuple(map(size, a.shape, b.shape))) if a.is_array else a.type)
            for a, b in zip(then.results, otherwise.results, strict=True)
        ]
        then, otherwise = (
            ir.Body((), body.statements, (*body.results, *(pair[side] for pair in sizes)))
            for side, body in enumerate((then, otherwise))
        )
        self.add([*results, *sizes.values()], ir.If(condition, then, otherwise))
        return tuple(results)

    def loop(
        self,
        initial: Sequence[Atom],
        build: Body,
        count: Atom | None = None,
        condition: int | None = None,
    ) -> tuple[Var, ...]:
        """A `Loop` of `build(counter, *state)`. Sizes that may change become extra state."""
        before = [dim for value in initial for dim in value.shape]
        sizes = [Var(I64) for _ in before]
        fresh = iter(sizes)
        state = [
            Var(Array(v.scalar, tuple(next(fresh) for _ in v.shape)) if v.is_array else v.type)
            for v in initial
        ]
        body = self.body([Var(count.type if count else I64), *state], build)
        after = [dim for value in body.results for dim in value.shape]
        fixed = {size: old for size, old, new in zip(sizes, before, after) if new in (size, old)}
        varying = [k for k, size in enumerate(sizes) if size not in fixed]
        body = ir.Body(
            (*body.params, *(sizes[k] for k in varying)),
            body.statements,
            (*body.results, *(after[k] for k in varying)),
        )
        if fixed:
            body = Substitution(fixed).body(body)
        op = ir.Loop(count, condition, (*initial, *(before[k] for k in varying)), body)
        return self.add(Substitution(renaming=True).binders(op.state), op)[: len(initial)]

    def parallel(
        self,
        space: Sequence[Atom],
        body: ir.Body,
        outputs: Sequence[ir.Output],
        rows: Sequence[tuple[Atom, ...]] | None = None,
        sequential: bool = False,
    ) -> tuple[Var, ...]:
        """A `Parallel`. `rows` gives the shape of each `Map`'s rows, if the body computes it."""
        op = ir.Parallel(tuple(space), body, tuple(outputs), sequential)
        shapes = iter(rows or ())
        results: list[Var] = []
        for channel in op.channels(()):
            match channel.output:
                case ir.Map():
                    (value,) = channel.values
                    row = value.shape if rows is None else next(shapes)
                    results.append(Var(Array(value.scalar, (*space, *row))))
                case ir.Reduce(neutral=neutral):
                    results += [Var(array_of(z.scalar, (*space[:-1], *z.shape))) for z in neutral]
                case ir.Scan(neutral=neutral):
                    results += [Var(Array(z.scalar, (*space, *z.shape))) for z in neutral]
                case ir.Filter():
                    kept = Var(I64)
                    results += [kept, *(Var(Array(v.scalar, (kept,))) for v in channel.values[1:])]
                case ir.Scatter(into=into) | ir.Hist(into=into) | ir.InPlace(into=into):
                    results += [Var(array.type, array.name) for array in into]
        return self.add(results, op)

    def tabulate(self, space: Sequence[Atom], build: Body) -> tuple[Var, ...]:
        """Arrays of `build(*index)`, whose rows have sizes that are known outside it."""
        body = self.body([Var(I64) for _ in space], build)
        return self.parallel(space, body, [ir.Map()] * len(body.results))

    def derivative(
        self,
        body: ir.Body,
        point: Sequence[Atom],
        seeds: Sequence[Atom],
        reverse: bool,
        checkpoint: bool = False,
    ) -> tuple[tuple[Var, ...], tuple[Var, ...]]:
        """A `Derivative`: the body's results, and the derivative.

        Sizes that only the body can compute become extra results.
        """
        count, hidden = len(body.results), dict[Atom, Var]()

        def size(inner: Atom) -> Atom:
            known = self.hoist_sizes(body, [inner])
            return known[0] if known else hidden.setdefault(inner, Var(I64))

        shapes = [r.shape for r in seeds] if reverse else []
        shapes += [tuple(map(size, result.shape)) for result in body.results[len(shapes) :]]
        values = [Var(array_of(r.scalar, shape)) for r, shape in zip(body.results, shapes)]
        values += hidden.values()
        derivative = [Var(like.type) for like in (point if reverse else values)]
        body = ir.Body(body.params, body.statements, (*body.results, *hidden))
        self.add(
            [*values, *derivative],
            ir.Derivative(body, tuple(point), tuple(seeds), reverse, checkpoint),
        )
        return tuple(values[:count]), tuple(derivative if reverse else derivative[:count])

    def hoist_sizes(self, body: ir.Body, shape: Sequence[Atom]) -> tuple[Atom, ...] | None:
        """Recomputes here a shape that `body` computes by arithmetic on outer values alone."""
        needed = {dim for dim in shape if isinstance(dim, Var)}
        chain: list[ir.Statement] = []
        for statement in reversed(body.statements):
            if not needed.isdisjoint(statement.results):
                if not isinstance(statement.op, (ir.Apply, ir.Same)):
                    return None
                chain.append(statement)
                needed.update(free_vars(statement))
        if not needed.isdisjoint(body.params):
            return None
        return self.inline(ir.Body((), tuple(reversed(chain)), tuple(shape)), ())


class FoldingBuilder(Builder):
    """The front ends' builder: on sizes and conditions, a known operand leaves no statement."""

    def formula(self, prim: Prim, *args: Atom) -> Atom:
        """Applies a primitive that cannot fail. A subclass may reuse an earlier result."""
        return self.apply(prim, *args)

    def plus(self, a: Atom, b: Atom) -> Atom:
        return a if b == ZERO else b if a == ZERO else self.formula(ADD, a, b)

    def minus(self, a: Atom, b: Atom) -> Atom:
        return a if b == ZERO else self.formula(SUB, a, b)

    def product(self, sizes: Sequence[Atom]) -> Atom:
        return reduce(lambda a, b: self.formula(MUL, a, b), sizes) if sizes else ONE

    def equal(self, a: Atom, b: Atom) -> Atom:
        """Of integers."""
        return TRUE if a == b else self.formula(EQ, a, b)

    def all(self, conditions: Iterable[Atom]) -> Atom:
        unknown = [condition for condition in conditions if condition != TRUE]
        if FALSE in unknown:
            return FALSE
        return reduce(lambda a, b: self.formula(AND, a, b), unknown) if unknown else TRUE

    def either(self, a: Atom, b: Atom) -> Atom:
        if TRUE in (a, b):
            return TRUE
        return b if a == FALSE else a if b == FALSE else self.formula(OR, a, b)

    def select(self, condition: Atom, then: Atom, otherwise: Atom) -> Atom:
        if isinstance(condition, Const):
            return then if condition.value else otherwise
        return self.formula(SELECT, condition, then, otherwise)
