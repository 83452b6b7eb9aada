"""Allocation lifting and lowering: moves allocations up and down within their bodies.

`lift_allocations` makes buffers exist early, so that `reuse` finds them. That lengthens their live
ranges, which `lower_allocations` shortens again, as Futhark's allocation lowering does:

    a = alloc n; b = alloc m               a = alloc n
    s = sum (scan ... @a)           ->     s = sum (scan ... @a)
    ys = map (+ s) ... @b                  b = alloc m; ys = map (+ s) ... @b

Code generation releases a buffer after its last use, so now `a` goes before `b` comes.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_total
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder, binds
from arrc.ir.traverse import Substitution, free_vars, map_bodies
from arrc.ir.types import Atom, Var
from arrc.passes.expand import expand, with_body, with_statements
from arrc.passes.remarks import remark


def lift_allocations(function: ir.Function) -> ir.Function:
    """Puts each allocation, with the arithmetic on its sizes, as early as its sizes allow."""
    return with_body(function, _lift(_out_of_branches(function.body)))


def _lift(body: ir.Body) -> ir.Body:
    statements = [map_bodies(statement, _lift) for statement in body.statements]
    sizes: set[Var] = set()
    rising: set[ir.Statement] = set()
    for statement in reversed(statements):
        op = statement.op
        is_arithmetic = isinstance(op, ir.Apply) and statement.results[0] in sizes and is_total(op)
        if is_arithmetic or isinstance(op, ir.Alloc):
            rising.add(statement)
            sizes.update(free_vars(statement))
    if not rising:
        return with_statements(body, statements)
    bound_at: dict[Var, int] = {}
    order: dict[ir.Statement, tuple[int, bool]] = {}
    for position, statement in enumerate(statements):
        if statement in rising:
            position = max((bound_at.get(var, -1) for var in free_vars(statement)), default=-1)
        order[statement] = position, isinstance(statement.op, ir.Alloc)
        bound_at.update(dict.fromkeys(statement.results, position))
    return with_statements(body, sorted(statements, key=order.__getitem__))


def _out_of_branches(body: ir.Body) -> ir.Body:
    """Where both sides of a branch allocate a result alike, one buffer before it serves both."""
    storage = Storage()
    replaced: list[Var] = []

    def share(builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        if isinstance(op, ir.If) and any(result.is_array for result in statement.results):
            then, otherwise = _allocations(op.then), _allocations(op.otherwise)
            lifted: set[ir.Statement] = set()
            for left, right in zip(op.then.results, op.otherwise.results):
                if not left.is_array:
                    continue
                kept, dropped = then.get(storage.root(left)), otherwise.get(storage.root(right))
                if kept and dropped and kept.op == dropped.op and not lifted & {kept, dropped}:
                    lifted |= {kept, dropped}
                    builder.statements.append(kept)
                    storage.share(dropped.results[0], kept.results[0])
                    replaced.append(dropped.results[0])
            statement = map_bodies(
                statement,
                lambda b: with_statements(b, (s for s in b.statements if s not in lifted)),
            )
        storage.note(statement)
        builder.statements.append(statement)

    body = expand(body, share)
    final = {memory: storage.root(memory) for memory in replaced}
    return Substitution(final).body(body) if final else body


def _allocations(body: ir.Body) -> dict[Atom, ir.Statement]:
    """The body's allocations whose sizes come from outside it."""
    local = binds(body)
    return {
        statement.results[0]: statement
        for statement in body.statements
        if isinstance(statement.op, ir.Alloc) and local.isdisjoint(free_vars(statement))
    }


def lower_allocations(function: ir.Function) -> ir.Function:
    """Sinks each allocation to just before the first statement of its own body that needs it."""
    return with_body(function, _lower(function.body))


def _lower(body: ir.Body) -> ir.Body:
    waiting: dict[Var, ir.Statement] = {}
    statements: list[ir.Statement] = []
    for statement in body.statements:
        if isinstance(statement.op, ir.Alloc):
            waiting[statement.results[0]] = statement
            continue
        if waiting:
            statements += [waiting.pop(var) for var in free_vars(statement) if var in waiting]
        if waiting:
            remark("allocations sink below a statement", statement.span)
        statements.append(map_bodies(statement, _lower))
    return with_statements(body, (*statements, *waiting.values()))
