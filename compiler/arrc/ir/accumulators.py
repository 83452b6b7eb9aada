"""Builds the IR that writes to accumulators, and recognises the operators that they can have."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.builder import FoldingBuilder
from arrc.ir.types import I64, ZERO, Atom, Const, Number, Scalar, Var

_NEUTRAL: dict[p.Prim, Callable[[Scalar], Number]] = {
    p.ADD: lambda t: 0,
    p.MUL: lambda t: 1,
    p.MIN: lambda t: t.highest,
    p.MAX: lambda t: t.lowest,
    p.AND: lambda t: -1,
    p.OR: lambda t: 0,
    p.XOR: lambda t: 0,
}


def neutral_of(prim: p.Prim, type: Scalar) -> Const:
    return Const(type, _NEUTRAL[prim](type))


def primitives_of(operator: ir.Body) -> list[p.Prim] | None:
    """The primitive that combines each component, if the operator is no more than those."""
    definitions: dict[Atom, ir.Op] = {r: s.op for s in operator.statements for r in s.results}
    width, found = len(operator.results), []
    for k, result in enumerate(operator.results):
        op, operands = definitions.get(result), operator.params[k::width]
        if not (isinstance(op, ir.Apply) and op.prim in _NEUTRAL and {*op.args} == {*operands}):
            return None
        found.append(op.prim)
    return found if len(operator.statements) == width else None


def operator_of(prim: p.Prim, type: Scalar) -> ir.Body:
    left, right, result = Var(type), Var(type), Var(type)
    combined = ir.Statement((result,), ir.Apply(prim, (left, right), type))
    return ir.Body((left, right), (combined,), (result,))


def reduction(prim: p.Prim, type: Scalar) -> ir.Reduce:
    return ir.Reduce(operator_of(prim, type), (neutral_of(prim, type),), commutative=True)


def filled(b: FoldingBuilder, shape: Sequence[Atom], value: Atom) -> Atom:
    for size in reversed(shape):
        value = b.emit(ir.Replicate(size, value))
    return value


def within(b: FoldingBuilder, shape: Sequence[Atom], positions: Sequence[Atom]) -> Atom:
    ends = [((p.LE, ZERO, at), (p.LT, at, size)) for at, size in zip(positions, shape)]
    return b.all([b.apply(*test) for pair in ends for test in pair])


def either(
    b: FoldingBuilder,
    condition: Atom,
    then: Callable[[], Sequence[Atom]],
    otherwise: Sequence[Atom],
) -> tuple[Var, ...]:
    """A branch whose results have the types of `otherwise`."""
    op = ir.If(condition, b.body((), then), ir.Body((), (), tuple(otherwise)))
    return b.add([Var(value.type) for value in otherwise], op)


def for_each(
    b: FoldingBuilder,
    shape: Sequence[Atom],
    array: Var,
    combine: p.Prim | None,
    write: Callable[[Var, tuple[Atom, ...]], Atom],
    outer: tuple[Atom, ...] = (),
) -> Var:
    """A nest over `shape` with `array` as its accumulator, which `write` updates at each point."""
    if not shape:
        written = write(array, outer)
        assert isinstance(written, Var)
        return written
    own = b.emit(ir.Same(array), array.name)
    body = b.body([Var(I64)], lambda i: [for_each(b, shape[1:], own, combine, write, (*outer, i))])
    return b.parallel(shape[:1], body, [ir.Accumulator((own,), combine)])[0]


def accumulate(
    b: FoldingBuilder, array: Var, positions: Sequence[Atom], value: Atom, combine: p.Prim | None
) -> Var:
    """Updates an accumulator with a scalar, or with a row element by element."""

    def write(target: Var, inner: tuple[Atom, ...]) -> Atom:
        element = b.index(value, *inner) if inner else value
        return b.emit(ir.Update(target, (*positions, *inner), element, combine))

    return for_each(b, value.shape, array, combine, write)
