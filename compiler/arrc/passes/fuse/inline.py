"""Producer inlining: computes an array's elements where they are read, so it is never made.

    ys = map f xs
    zs = parallel (i < n) ys[n - 1 - i]    ->    zs = parallel (i < n) f xs[n - 1 - i]

These are Accelerate's delayed arrays; a *recipe* is an element as a function of its position. It
fuses through slices, transposes, rotations and stencils, where `merge` cannot. Points that nobody
reads are then not computed, so the producer must be one that cannot fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import has_effects, may_fail
from arrc.ir.builder import Builder
from arrc.ir.traverse import bodies_of, free_vars, parts, walk
from arrc.ir.types import I64, Atom, Var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.expand import needed_for
from arrc.passes.fuse.reads import Accesses, mapped_by, replace_reads
from arrc.passes.index_maps import joined_row, reshaped
from arrc.passes.remarks import remark

# Costs, in additions: of reading an element, and of storing one in a new array.
READ, STORE = 4, 12
MAX_RECIPE_STATEMENTS = 64

_ONE_TO_ONE = (p.ADD, p.SUB, p.MUL, p.NEG)


def inline_arrays(body: ir.Body) -> ir.Body:
    candidates = _candidates(body)
    uses = _Uses(body, candidates).found if candidates else {}
    if not uses:
        return body
    accesses = Accesses(body)
    writes = [
        (k, ended) for k, s in enumerate(body.statements) if (ended := accesses.overwrites(s))
    ]
    recipes: dict[Var, ir.Body] = {}

    def read(builder: Builder, op: ir.Index) -> Atom:
        positions = [s for s in assert_in_bounds(builder, op) if not isinstance(s, ir.Node)]
        return builder.inline(recipes[op.array], positions)[0]

    statements: list[ir.Statement] = []
    for position, original in enumerate(body.statements):
        statements += replace_reads([original], recipes, read) if recipes else [original]
        for array in original.results:
            use = uses.get(array)
            recipe = use and _recipe(statements[-1], array)
            if use and recipe and _pays(recipe, use, statements[-1], array):
                sources = accesses.reads(recipe)
                if all(
                    sources.isdisjoint(ended) for k, ended in writes if position <= k <= use.last
                ):
                    remark("producer inlining", original.span)
                    recipes[array] = recipe
    return ir.Body(body.params, tuple(statements), body.results) if recipes else body


def _candidates(body: ir.Body) -> set[Atom]:
    found: set[Atom] = set()
    for statement in body.statements:
        match op := statement.op:
            case ir.Parallel():
                found.update(mapped_by(statement))
            case ir.Concat():
                found.update(statement.results)
            case ir.Reshape(array) if array in found and len(op.shape) >= len(array.shape):
                found.update(statement.results)
    return found.difference(body.results)


@dataclass(slots=True)
class _Use:
    """The reads of an array: how many statements make them, and the position of the last.

    It is `repeated` if one of them may read an element many times, or runs in a loop.
    """

    sites: int = 0
    last: int = 0
    repeated: bool = False


class _Uses:
    """`found` has the candidates that are used only by reading single elements."""

    def __init__(self, body: ir.Body, candidates: set[Atom]) -> None:
        self.candidates = candidates
        self.found: dict[Atom, _Use] = {}
        self.definitions: dict[Atom, ir.Op] = {}
        self.sizes: dict[Atom, Atom] = {}
        # The axes that a variable is a function of; None if it varies in some other way.
        self.axes: dict[Atom, frozenset[Atom] | None] = {}
        # Variables that may have the same value at several points.
        self.folded: set[Atom] = set()
        for position, statement in enumerate(body.statements):
            self.position = position
            if not candidates.isdisjoint(free_vars(statement)):
                self.visit(statement, frozenset())

    def visit(self, statement: ir.Statement, around: frozenset[Atom] | None) -> None:
        """`around` has the axes that enclose the statement, unless there is a loop among them."""
        op = statement.op
        if isinstance(op, ir.Index) and op.array in self.candidates:
            if statement.results[0].is_array:
                self.reject([op.array])
            else:
                use = self.found.setdefault(op.array, _Use())
                use.sites, use.last = use.sites + 1, self.position
                use.repeated |= not self.reads_once(op, around)
        elif not isinstance(op, ir.Apply):
            self.reject([part for part in parts(op) if isinstance(part, Var)])
        for body in bodies_of(op):
            inside = around if isinstance(op, ir.If) else None
            self.axes.update(dict.fromkeys(body.params))
            if isinstance(op, ir.Parallel) and body is op.body and around is not None:
                inside = around.union(body.params)
                self.axes.update((index, frozenset([index])) for index in body.params)
                self.sizes.update(zip(body.params, op.space))
            for inner in body.statements:
                self.visit(inner, inside)
            self.reject(body.results)
        if any(var in self.axes for var in free_vars(statement)):
            for result in statement.results:
                self.axes[result], self.definitions[result] = self.follows(result, op), op

    def reject(self, atoms: Sequence[Atom]) -> None:
        for atom in self.candidates.intersection(atoms):
            self.candidates.remove(atom)
            self.found.pop(atom, None)

    def follows(self, result: Var, op: ir.Op) -> frozenset[Atom] | None:
        if not isinstance(op, (ir.Apply, ir.Same)):
            return None
        args = op.args if isinstance(op, ir.Apply) else (op.value,)
        prim = op.prim if isinstance(op, ir.Apply) else p.ADD
        if prim not in _ONE_TO_ONE or not self.folded.isdisjoint(args):
            self.folded.add(result)
        first, *others = (self.axes[arg] for arg in args if arg in self.axes)
        if not others or (prim is p.SELECT and all(axes == first for axes in others)):
            return first
        if prim is p.ADD and first and others[0] and self.is_row_start(args[0], others[0]):
            return first | others[0]
        return None

    def is_row_start(self, atom: Atom, columns: frozenset[Atom]) -> bool:
        """Whether `atom` is a multiple of the length of the one axis in `columns`."""
        op = self.definitions.get(atom)
        if not (isinstance(op, ir.Apply) and op.prim is p.MUL):
            return False
        return len(columns) == 1 and all(self.sizes[axis] in op.args for axis in columns)

    def reads_once(self, op: ir.Index, around: frozenset[Atom] | None) -> bool:
        """Whether it reads no more elements than there are."""
        covered: set[Atom] = set()
        for subscript, size in zip(op.subscripts, op.array.shape):
            assert not isinstance(subscript, ir.Slice)
            axes = self.axes.get(position := ir.position(subscript)) or ()
            if position not in self.folded or [self.sizes[axis] for axis in axes] == [size]:
                covered.update(axes)
        return around is not None and around <= covered


def _recipe(statement: ir.Statement, array: Var) -> ir.Body | None:
    """The element of `array` as a function of its position, unless it needs a whole row."""
    index = [Var(I64) for _ in array.shape]
    builder = Builder(statement.span)
    match op := statement.op:
        case ir.Concat(arrays):
            return builder.body(index, lambda *at: [joined_row(builder, arrays, *at)])
        case ir.Reshape(source, shape):
            if shape[len(shape) - len(source.shape) + 1 :] != source.shape[1:]:
                return None  # Positions would need divisions.
            return builder.body(
                index,
                lambda *at: [builder.index(source, *reshaped(builder, at, shape, source.shape))],
            )
    assert isinstance(op, ir.Parallel)
    if len(op.space) != 1 or has_effects(op.body):
        return None
    (value,) = next(c.values for c in op.channels(statement.results) if array in c.results)
    steps = list(needed_for((), op.body.statements, [value]).statements)
    if not value.is_array:
        return ir.Body(op.body.params, tuple(steps), (value,))
    assert isinstance(value, Var)
    if steps and isinstance(maker := steps[-1].op, ir.Parallel):
        channel = next(c for c in maker.channels(steps[-1].results) if value in c.results)
        row = _recipe(steps.pop(), value) if isinstance(channel.output, ir.Map) else None
    else:
        row = builder.body(index[1:], lambda *at: [builder.index(value, *at)])
    if row is None or repeat_cost(steps, READ) > 2 * READ:
        return None
    return ir.Body((*op.body.params, *row.params), (*steps, *row.statements), row.results)


def _pays(recipe: ir.Body, use: _Use, maker: ir.Statement, array: Var) -> bool:
    if sum(1 for _ in walk(recipe)) > MAX_RECIPE_STATEMENTS:
        return False
    cost, left_behind = repeat_cost(recipe.statements, READ), 0
    if isinstance(maker.op, ir.Parallel):
        if any(may_fail(statement.op) for statement in recipe.statements):
            return False
        others = [
            v for c in maker.op.channels(maker.results) if array not in c.results for v in c.values
        ]
        still_needed = set(walk(needed_for((), maker.op.body.statements, others)))
        left_behind = repeat_cost(filter(still_needed.__contains__, recipe.statements), READ)
    if use.repeated:
        return cost < READ
    return use.sites * cost + left_behind <= cost + STORE + use.sites * READ
