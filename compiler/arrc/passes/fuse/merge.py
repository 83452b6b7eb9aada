"""Vertical and horizontal fusion: joins parallel operations over one space.

    ys = map f xs; zs = map g ys       ->    zs = map (g . f) xs          vertical
    a = sum xs; b = maximum xs         ->    a, b = reduce (+, max) xs    horizontal

A greedy clustering of the dependence graph, as in Futhark: first each producer with its consumers,
then independent neighbours. Two groups may merge unless one needs the other to be complete, either
directly or by way of a third. Sets of operations are bit masks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, EQ
from arrc.ir.traverse import Substitution, free_vars, parallel_statement
from arrc.ir.types import Atom, Var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.fuse.heuristics import Profile, read_out_of_step
from arrc.passes.fuse.order import Dependencies
from arrc.passes.fuse.reads import mapped_by, replace_reads, uses_beyond_own_row
from arrc.passes.remarks import remark

# Neighbours are sought among this many recent groups.
MAX_NEIGHBOURS = 8


@dataclass(eq=False, slots=True)
class _Group:
    """Operations that will become one. The masks are sets of other operations.

    It reads the rows of `streams` one by one, so it may merge with them. Of those, it reads `skews`
    out of step with its inner operation. It needs `awaits` complete. `above` are all its ancestors.
    """

    profile: Profile
    positions: list[int]
    members: int
    streams: int = 0
    skews: int = 0
    awaits: int = 0
    above: int = 0


def merge_operations(body: ir.Body) -> ir.Body:
    if sum(isinstance(statement.op, ir.Parallel) for statement in body.statements) < 2:
        return body
    dependencies = Dependencies(body)
    groups = [g.positions for g in _Planner(dependencies).plan() if len(g.positions) > 1]
    if not groups:
        return body
    statements = list(body.statements)
    places: dict[int, int] = {}
    for positions in map(sorted, groups):
        places |= dict.fromkeys(positions, positions[-1])
        statements[positions[-1]] = _join([body.statements[k] for k in positions])
    statements = [statements[k] for k in dependencies.order(places)]
    used = {*body.results, *(var for statement in statements for var in free_vars(statement))}
    return ir.Body(body.params, tuple(_without_unused(s, used) for s in statements), body.results)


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
        group = _Group(Profile.of(op), [k], nearest[k])
        streamed = self.mapped.intersection(free_vars(statement))
        if streamed:
            streamed -= uses_beyond_own_row(op)
            for array in read_out_of_step(op, streamed):
                group.skews |= nearest[makers[array]]
        for var in free_vars(statement):
            if var in streamed:
                group.streams |= nearest[makers[var]]
            elif var in makers:
                group.awaits |= nearest[makers[var]]
        for earlier in self.dependencies.constraints[k]:
            group.awaits |= nearest[earlier]
        for other in self.groups_in(group.streams | group.awaits):
            group.above |= other.above | other.members
        self.groups[group] = None
        self.owners.append(group)
        self.mapped.update(mapped_by(statement))
        for producer in list(self.groups_in(group.streams)):
            if [*map(self.size, producer.profile.space)] == [*map(self.size, op.space)]:
                group = self.merge(producer, group) or group

    def groups_in(self, mask: int) -> Iterator[_Group]:
        """Latest first."""
        while mask:
            group = self.owners[mask.bit_length() - 1]
            mask &= ~group.members
            yield group

    def join_neighbours(self) -> None:
        recent: dict[tuple[Atom, ...], list[_Group]] = {}
        for group in list(self.groups):
            others = recent.setdefault(group.profile.space, [])
            for other in reversed(others[-MAX_NEIGHBOURS:]):
                gains = other.profile.gains_beside(group.profile)
                if gains and (merged := self.merge(other, group)):
                    others.remove(other)
                    group = merged
                    break
            others.append(group)

    def merge(self, a: _Group, b: _Group) -> _Group | None:
        """The two as one, over the space of `b`; None if they must stay apart."""
        in_step = not (a.skews & b.members or b.skews & a.members)
        profile = a.profile.joined(b.profile, in_step)
        if profile is None or self.must_follow(a, b) or self.must_follow(b, a):
            return None
        if len(a.positions) < len(b.positions):
            a, b = b, a
        del self.groups[b]
        members = b.members
        while members:
            self.owners[number := members.bit_length() - 1] = a
            members ^= 1 << number
        a.positions += b.positions
        a.profile = profile
        a.members |= b.members
        a.streams = (a.streams | b.streams) & ~a.members
        a.awaits |= b.awaits
        a.above = (a.above | b.above) & ~a.members
        a.skews |= b.skews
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
        if channels:
            is_consumer = not rows.keys().isdisjoint(free_vars(member))
            remark("vertical fusion" if is_consumer else "horizontal fusion", member.span)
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
