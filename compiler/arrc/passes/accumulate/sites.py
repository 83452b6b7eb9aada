"""Finds the updates of an accumulator, and writes their positions as affine functions of indices.

parallel (i < n)
  k = if i + 1 < n then i + 1 else i + 1 - n
  a[k] += ...                   two cases: i + 1 where the test holds, and i + (1 - n) where not
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder, FoldingBuilder, binds
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Var
from arrc.passes.checks import assert_in_bounds

MINUS_ONE = Const(I64, -1)
MAX_CASES = 9
MAX_DEPTH = 16

# A bool, and the value that it must have.
Guard = tuple[Atom, bool]


@dataclass(frozen=True, slots=True)
class Level:
    """One of the bodies around an update, which belongs to `owner`."""

    owner: ir.Statement
    body: ir.Body


@dataclass(frozen=True, slots=True)
class Site:
    """An update, and the bodies around it from the outermost parallel operation inward."""

    statement: ir.Statement
    update: ir.Update
    levels: tuple[Level, ...]

    @property
    def axes(self) -> dict[Var, Atom]:
        """The size of each index around the update."""
        ops = (level.owner.op for level in self.levels)
        return {op.body.params[0]: op.space[0] for op in ops if isinstance(op, ir.Parallel)}


@dataclass(frozen=True, slots=True)
class Affine:
    """Where `guards` hold, `offset` plus multiples of indices. The atoms are known outside."""

    offset: Atom
    terms: dict[Var, Atom] = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()


def shared_channels(statement: ir.Statement) -> list[ir.Channel]:
    """The accumulators of a statement in which several points may update one element."""
    channels = (
        statement.op.channels(statement.results) if isinstance(statement.op, ir.Parallel) else ()
    )
    return [c for c in channels if isinstance(c.output, ir.Accumulator) and c.output.combine]


def threaded(op: ir.Parallel, channel: ir.Channel) -> set[Var]:
    """The names that an accumulator has inside the body."""
    storage = Storage(op.body)
    arrays = (result for s in walk(op.body) for result in s.results if result.is_array)
    return {array for array in arrays if storage.root(array) is channel.output.into[0]}


def sites_of(
    statement: ir.Statement, names: set[Var], outer: tuple[Level, ...] = ()
) -> Iterator[Site]:
    if names.isdisjoint(statement.results) and outer:
        return
    if isinstance(statement.op, ir.Update):
        yield Site(statement, statement.op, outer)
    for body in bodies_of(statement.op):
        for inner in body.statements:
            yield from sites_of(inner, names, (*outer, Level(statement, body)))


def positions_of(update: ir.Update) -> tuple[Atom, ...]:
    return tuple(ir.position(s) for s in update.subscripts if not isinstance(s, ir.Slice))


def without_update(b: Builder, statement: ir.Statement, update: ir.Update) -> None:
    """Emits what stays of an update that is made elsewhere: its checks."""
    assert_in_bounds(b, ir.Index(update.array, update.subscripts))
    b.add(statement.results, ir.Same(update.array))


class Positions:
    """Analyses one site. Offsets are computed by `b`, outside; tests are added to `tests`."""

    def __init__(self, b: FoldingBuilder, site: Site) -> None:
        self.b, self.site, self.axes = b, site, site.axes
        self.local = set().union(*(binds(level.body) for level in site.levels))
        statements = (s for level in site.levels for s in level.body.statements)
        self.applied: dict[Atom, ir.Apply] = {
            s.results[0]: s.op for s in statements if isinstance(s.op, ir.Apply)
        }
        self.tests = Builder(site.statement.span)

    def cases(self) -> list[Sequence[Affine]] | None:
        """For each case, the form of each position."""
        forms = [self.forms(position) for position in positions_of(self.site.update)]
        cases: list[Sequence[Affine]] = list(product(*forms))
        return cases if 0 < len(cases) <= MAX_CASES else None

    def forms(self, atom: Atom, depth: int = 0) -> list[Affine]:
        """The cases of an integer; none if it is not piecewise affine."""
        if atom not in self.local:
            return [Affine(atom)]
        if isinstance(atom, Var) and atom in self.axes:
            return [Affine(ZERO, {atom: ONE})]
        op = self.applied.get(atom)
        if op is None or depth > MAX_DEPTH or any(arg.type is not I64 for arg in op.args[-2:]):
            return []
        operands = [self.forms(arg, depth + 1) for arg in op.args[-2:]]
        found = self._applied(op, operands) if all(operands) else []
        return found if len(found) <= MAX_CASES else []

    def _applied(self, op: ir.Apply, operands: list[list[Affine]]) -> list[Affine]:
        left, right = operands[0], operands[-1]
        match op.prim:
            case p.ADD:
                return [self._sum(x, y) for x in left for y in right]
            case p.SUB:
                return [self._sum(x, self._scaled(y, MINUS_ONE)) for x in left for y in right]
            case p.NEG:
                return [self._scaled(x, MINUS_ONE) for x in left]
            case p.MUL if op.args[1] not in self.local:
                return [self._scaled(x, op.args[1]) for x in left]
            case p.MUL if op.args[0] not in self.local:
                return [self._scaled(y, op.args[0]) for y in right]
            case p.SELECT:
                return _choice(op.args[0], left, right)
            case p.MIN | p.MAX:
                ordered = op.args if op.prim is p.MIN else op.args[::-1]
                return _choice(self.tests.emit(ir.Apply(p.LE, ordered, BOOL)), left, right)
            case p.MOD | p.REM if len(left) == 1:
                return self._rotation(left[0], op.args[1])
        return []

    def _rotation(self, form: Affine, period: Atom) -> list[Affine]:
        """`(i + c) % n`, where `i` is below `n`, wraps around at most once."""
        if [(self.axes[i], factor) for i, factor in form.terms.items()] != [(period, ONE)]:
            return []
        b, (index,) = self.b, form.terms
        if period in self.local:
            return []
        shift = b.apply(p.MOD, form.offset, b.apply(p.MAX, period, ONE))
        stays = self.tests.apply(p.LT, index, b.minus(period, shift))
        sides = ([Affine(c, form.terms, form.guards)] for c in (shift, b.minus(shift, period)))
        return _choice(stays, *sides)

    def _sum(self, x: Affine, y: Affine) -> Affine:
        terms = {
            i: self.b.plus(x.terms.get(i, ZERO), y.terms.get(i, ZERO)) for i in x.terms | y.terms
        }
        return Affine(self.b.plus(x.offset, y.offset), terms, x.guards + y.guards)

    def _scaled(self, x: Affine, factor: Atom) -> Affine:
        def times(atom: Atom) -> Atom:
            return (
                factor
                if atom == ONE
                else atom
                if atom == ZERO
                else self.b.apply(p.MUL, atom, factor)
            )

        return Affine(times(x.offset), {i: times(c) for i, c in x.terms.items()}, x.guards)


def _choice(condition: Atom, then: list[Affine], otherwise: list[Affine]) -> list[Affine]:
    sides = ((then, True), (otherwise, False))
    return [
        Affine(form.offset, form.terms, (*form.guards, (condition, truth)))
        for forms, truth in sides
        for form in forms
    ]
