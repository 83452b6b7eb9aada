"""Complex numbers while staging: their operators, and their layout at a function's boundary.

A complex value is the pair of its real and imaginary parts, so an array of them is two arrays, and
the IR has no complex type. A caller has NumPy's layout instead, in which the parts alternate:

    z: [n][2]f64    <->    re = z[:, 0]; im = z[:, 1]
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.builder import Builder
from arrc.ir.types import I64, ONE, ZERO, Array, Atom, Const, Var, as_var
from arrc.stage.emitter import Emitter
from arrc.stage.signature import ComplexOf, Data, leaf_data
from arrc.stage.values import Record, Value, leaves, map_leaves, tuple_of


def operate(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """`+`, `-`, `*` or `/`."""
    (a, b), (c, d) = leaves(left), leaves(right)

    def times(x: Atom, y: Atom) -> Atom:
        return e.apply(p.MUL, x, y)

    if symbol in "+-":
        return tuple_of([e.apply(p.PRIMS[symbol], a, c), e.apply(p.PRIMS[symbol], b, d)])
    if symbol == "*":
        real = e.apply(p.SUB, times(a, c), times(b, d))
        return tuple_of([real, e.apply(p.ADD, times(a, d), times(b, c))])
    # Smith's division, which avoids the overflow of c * c + d * d.
    tall = e.apply(p.LT, e.apply(p.ABS, c), e.apply(p.ABS, d))
    pairs = (b, a), (e.apply(p.NEG, a), b), (d, c), (e.apply(p.NEG, c), d)
    a, b, c, d = (e.select(tall, turned, straight) for turned, straight in pairs)
    zero = Const(c.scalar, 0)
    ratio = e.select(e.apply(p.EQ, d, zero), zero, e.apply(p.DIV, d, c))
    scale = e.apply(p.ADD, c, times(d, ratio))
    parts = e.apply(p.ADD, a, times(b, ratio)), e.apply(p.SUB, b, times(a, ratio))
    return tuple_of([e.apply(p.DIV, part, scale) for part in parts])


def negate(e: Emitter, value: Value) -> Value:
    """Of a real or a complex number."""
    return map_leaves(lambda part: e.apply(p.NEG, part), value)


def conjugate(e: Emitter, value: Value) -> Value:
    real, *imaginary = leaves(value)
    return tuple_of([real, e.apply(p.NEG, *imaginary)]) if isinstance(value, Record) else value


# The boundary


def _groups(atoms: Iterable[Atom], data: Data) -> Iterator[list[Atom]]:
    """A staged value's leaves, by the leaf of the signature that holds them."""
    rest = iter(atoms)
    for element, _ in leaf_data(data):
        yield [next(rest) for _ in range(2 if isinstance(element, ComplexOf) else 1)]


def _part(whole: Atom, k: int) -> ir.Index:
    rows = (ir.Slice(ZERO, size, ONE) for size in whole.shape[:-1])
    return ir.Index(as_var(whole), (*rows, Const(I64, k)))


def parameters(builder: Builder, atoms: Sequence[Atom], data: Data) -> list[Var]:
    """The parameters for a value whose leaves are not bound yet. It binds the complex parts."""
    found = []
    for group in _groups(atoms, data):
        whole = as_var(group[0])
        if len(group) == 2:
            whole = Var(Array(whole.scalar, (*whole.shape, Const(I64, 2))), whole.name)
            for k, part in enumerate(group):
                builder.add([as_var(part)], _part(whole, k))
        found.append(whole)
    return found


def unpack(builder: Builder, atoms: Iterable[Atom], data: Data) -> Iterator[Atom]:
    """From the leaves of a signature to those of a staged value."""
    for (element, _), atom in zip(leaf_data(data), atoms):
        if isinstance(element, ComplexOf):
            yield from (builder.emit(_part(atom, k)) for k in range(2))
        else:
            yield atom


def pack(builder: Builder, atoms: Sequence[Atom], data: Data) -> list[Atom]:
    """The inverse of `unpack`."""

    def interleave(real: Atom, imaginary: Atom) -> Atom:
        if not real.shape:
            return builder.emit(ir.Literal((real, imaginary)))

        def row(i: Var) -> list[Atom]:
            return [interleave(builder.index(real, i), builder.index(imaginary, i))]

        return builder.tabulate(real.shape[:1], row)[0]

    return [interleave(*group) if len(group) == 2 else group[0] for group in _groups(atoms, data)]
