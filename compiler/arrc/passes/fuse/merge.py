"""Joins parallel operations over one space: a producer with its consumers, then neighbours.

Two groups of operations may merge unless one needs the other to be complete, either directly or
by way of a third. Sets of operations are bit masks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, EQ
from arrc.ir.traverse import Substitution, free_vars, parallel_statement, walk
from arrc.ir.types import Atom, Var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.fuse.order import Dependencies
from arrc.passes.fuse.reads import mapped_by, replace_reads, uses_beyond_own_row

# Neighbours are sought among this many recent groups, and joined up to this many outputs.
MAX_NEIGHBOURS = 8
MAX_OUTPUTS = 16

# Outputs that one kernel handles well together. A `Map` goes with any.
_FAMILIES = ({ir.Reduce, ir.Scatter, ir.Hist}, {ir.Scan}, {ir.Filter})


@dataclass(eq=False, slots=True)
class _Group:
    """`streams` are the operations whose rows it takes one by one, `awaits` those that it needs
    complete, and `above` all that come before it."""

    positions: list[int]
    op: ir.Parallel
    members: int
    streams: int
    awaits: int
    above: int
    kinds: set[type]
    arrays: set[Var]
    outputs: int
    is_flat: bool


def merge_operations(block: ir.Block) -> ir.Block:
    if sum(isinstance(statement.op, ir.Parallel) for statement in block.statements) < 2:
        return block
    dependencies = Dependencies(block)
    groups = [g.positions for g in _Planner(dependencies).plan() if len(g.positions) > 1]
    if not groups:
        return block
    statements = list(block.statements)
    places: dict[int, int] = {}
    for positions in map(sorted, groups):
        places |= dict.fromkeys(positions, positions[-1])
        statements[positions[-1]] = _join([block.statements[k] for k in positions])
    statements = [statements[k] for k in dependencies.order(places)]
    used = {*block.results, *(var for statement in statements for var in free_vars(statement))}
    return ir.Block(
        block.params, tuple(_without_unused(s, used) for s in statements), block.results
    )


class _Planner:
    def __init__(self, dependencies: Dependencies) -> None:
        self.dependencies = dependencies
        self.groups: dict[_Group, None] = {}
        self.owners: list[_Group] = []
        self.mapped: set[Var] = set()
        self.equal_sizes: dict[Atom, Atom] = {}

    def plan(self) -> list[_Group]:
        # For each statement, itself if it is parallel, or else the nearest such that it needs.
        nearest: list[int] = []
        for k, statement in enumerate(self.dependencies.statements):
            if isinstance(statement.op, ir.Parallel):
                nearest.append(1 << len(self.owners))
                self.add(k, statement.op, nearest)
                continue
            nearest.append(0)
            for earlier in self.dependencies.of(k):
                nearest[k] |= nearest[earlier]
            if isinstance(statement.op, ir.Assert):
                self.note_equalities(statement.op.condition)
        self.join_neighbours()
        return list(self.groups)

    def note_equalities(self, condition: Atom) -> None:
        pending = [condition]
        while pending:
            maker = self.dependencies.makers.get(pending.pop())
            op = None if maker is None else self.dependencies.statements[maker].op
            if isinstance(op, ir.Apply) and op.prim is AND:
                pending += op.args
            elif isinstance(op, ir.Apply) and op.prim is EQ:
                a, b = map(self.size, op.args)
                if a != b:
                    self.equal_sizes[a] = b

    def size(self, atom: Atom) -> Atom:
        while atom in self.equal_sizes:
            atom = self.equal_sizes[atom]
        return atom

    def add(self, k: int, op: ir.Parallel, nearest: Sequence[int]) -> None:
        statement, makers = self.dependencies.statements[k], self.dependencies.makers
        used = free_vars(statement)
        beyond = uses_beyond_own_row(op) if not self.mapped.isdisjoint(used) else set()
        streams = awaits = 0
        for var in used:
            if var in self.mapped and var not in beyond:
                streams |= nearest[makers[var]]
            elif var in makers:
                awaits |= nearest[makers[var]]
        for earlier in self.dependencies.constraints[k]:
            awaits |= nearest[earlier]
        above = 0
        for other in self.groups_in(streams | awaits):
            above |= other.above | other.members
        is_flat = not any(isinstance(s.op, (ir.Parallel, ir.Loop)) for s in walk(op.body))
        kinds: set[type] = {type(output) for output in op.outputs} - {ir.Map}
        arrays = {var for var in used if var.is_array}
        group = _Group(
            [k], op, nearest[k], streams, awaits, above, kinds, arrays, len(op.outputs), is_flat
        )
        self.groups[group] = None
        self.owners.append(group)
        if len(op.space) != 1 or _has_array_operator(op):
            group.kinds.add(ir.InPlace)
            return
        self.mapped.update(mapped_by(statement))
        for producer in list(self.groups_in(streams)):
            if self.size(producer.op.space[0]) == self.size(op.space[0]):
                group = self.merge(producer, group) or group

    def groups_in(self, mask: int) -> Iterator[_Group]:
        """Latest first."""
        while mask:
            group = self.owners[mask.bit_length() - 1]
            mask &= ~group.members
            yield group

    def join_neighbours(self) -> None:
        """Independent groups share a pass over their inputs, or at least a launch."""
        recent: dict[tuple[Atom, ...], list[_Group]] = {}
        for group in list(self.groups):
            others = recent.setdefault(group.op.space, [])
            for other in reversed(others[-MAX_NEIGHBOURS:]):
                if _gain_together(other, group) and (merged := self.merge(other, group)):
                    others.remove(other)
                    group = merged
                    break
            others.append(group)

    def merge(self, a: _Group, b: _Group) -> _Group | None:
        """The two as one, over the space of `b`; None if they must stay apart."""
        kinds = a.kinds | b.kinds
        if a.op.sequential != b.op.sequential or not any(kinds <= family for family in _FAMILIES):
            return None
        if self.must_follow(a, b) or self.must_follow(b, a):
            return None
        space_of = b.op
        if len(a.positions) < len(b.positions):
            a, b = b, a
        del self.groups[b]
        members = b.members
        while members:
            self.owners[number := members.bit_length() - 1] = a
            members ^= 1 << number
        a.positions += b.positions
        a.op, a.kinds, a.is_flat = space_of, kinds, a.is_flat and b.is_flat
        a.members |= b.members
        a.streams = (a.streams | b.streams) & ~a.members
        a.awaits |= b.awaits
        a.above = (a.above | b.above) & ~a.members
        a.arrays |= b.arrays
        a.outputs += b.outputs
        for other in self.groups:
            if other.above & a.members:
                other.above |= a.above | a.members
        return a

    def must_follow(self, later: _Group, earlier: _Group) -> bool:
        if not later.above & earlier.members:
            return False
        direct = self.groups_in(later.streams | later.awaits)
        return bool(later.awaits & earlier.members) or any(
            between.above & earlier.members for between in direct
        )


def _has_array_operator(op: ir.Parallel) -> bool:
    combining = (o for o in op.outputs if isinstance(o, (ir.Reduce, ir.Scan, ir.Hist)))
    return any(neutral.is_array for output in combining for neutral in output.neutral)


def _gain_together(a: _Group, b: _Group) -> bool:
    if a.outputs + b.outputs > MAX_OUTPUTS or a.is_flat != b.is_flat:
        return False
    plain = a.is_flat and a.kinds | b.kinds <= {ir.Reduce}
    return plain or not a.arrays.isdisjoint(b.arrays)


def _join(members: Sequence[ir.Statement]) -> ir.Statement:
    """One operation with all their bodies and outputs, over the space of the last."""
    last = members[-1].op
    assert isinstance(last, ir.Parallel)
    rows: dict[Var, Atom] = {}

    def read(builder: Builder, op: ir.Index) -> Atom:
        own = ir.Index(op.array, (last.body.params[0], *op.subscripts[1:]))
        rest = assert_in_bounds(builder, own)[1:]
        return builder.index(rows[op.array], *rest) if rest else rows[op.array]

    body: list[ir.Statement] = []
    channels: list[ir.Channel] = []
    for member in members:
        op = member.op
        assert isinstance(op, ir.Parallel)
        names = Substitution({} if op is last else dict(zip(op.body.params, last.body.params)))
        body += replace_reads(op.body.statements, rows, read, names)
        for channel in op.channels(member.results):
            channels.append(
                ir.Channel(channel.output, names.atoms(channel.values), channel.results)
            )
            if isinstance(channel.output, ir.Map):
                rows[channel.results[0]] = channels[-1].values[0]
    return parallel_statement(members[-1], body, channels)


def _without_unused(statement: ir.Statement, used: set[Atom]) -> ir.Statement:
    """Rows that are no longer collected can be fused away inside the body."""
    op = statement.op
    if not isinstance(op, ir.Parallel) or used.issuperset(statement.results):
        return statement
    kept = [c for c in op.channels(statement.results) if not used.isdisjoint(c.results)]
    return parallel_statement(statement, op.body.statements, kept) if kept else statement
