"""Moves allocations within their bodies: up, so that blocks can be shared, and down again."""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_total
from arrc.ir.analysis.storage import Homes
from arrc.ir.builder import Builder, binds
from arrc.ir.traverse import Substitution, free_vars, map_bodies
from arrc.ir.types import Atom, Var
from arrc.passes.expand import expand, with_body, with_statements


def lift_allocations(function: ir.Function) -> ir.Function:
    """Puts each allocation, with the arithmetic on its sizes, as early as its sizes allow."""
    return with_body(function, _lift(_out_of_branches(function.body)))


def _lift(block: ir.Body) -> ir.Body:
    statements = [map_bodies(statement, _lift) for statement in block.statements]
    sizes: set[Var] = set()
    rising: set[ir.Statement] = set()
    for statement in reversed(statements):
        op = statement.op
        is_arithmetic = isinstance(op, ir.Apply) and statement.results[0] in sizes and is_total(op)
        if is_arithmetic or isinstance(op, ir.Alloc):
            rising.add(statement)
            sizes.update(free_vars(statement))
    if not rising:
        return with_statements(block, statements)
    bound_at: dict[Var, int] = {}
    order: dict[ir.Statement, tuple[int, bool]] = {}
    for position, statement in enumerate(statements):
        if statement in rising:
            position = max((bound_at.get(var, -1) for var in free_vars(statement)), default=-1)
        order[statement] = position, isinstance(statement.op, ir.Alloc)
        bound_at.update(dict.fromkeys(statement.results, position))
    return with_statements(block, sorted(statements, key=order.__getitem__))


def _out_of_branches(block: ir.Body) -> ir.Body:
    """Where both sides of a branch allocate a result alike, one block before it serves both."""
    homes = Homes()
    replaced: list[Var] = []

    def share(builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        if isinstance(op, ir.If) and any(result.is_array for result in statement.results):
            then, otherwise = _allocations(op.then), _allocations(op.otherwise)
            lifted: set[ir.Statement] = set()
            for left, right in zip(op.then.results, op.otherwise.results):
                if not left.is_array:
                    continue
                kept, dropped = then.get(homes.of(left)), otherwise.get(homes.of(right))
                if kept and dropped and kept.op == dropped.op and not lifted & {kept, dropped}:
                    lifted |= {kept, dropped}
                    builder.statements.append(kept)
                    homes.lend(dropped.results[0], kept.results[0])
                    replaced.append(dropped.results[0])
            statement = map_bodies(
                statement,
                lambda b: with_statements(b, (s for s in b.statements if s not in lifted)),
            )
        homes.note(statement)
        builder.statements.append(statement)

    block = expand(block, share)
    final = {memory: homes.of(memory) for memory in replaced}
    return Substitution(final).block(block) if final else block


def _allocations(block: ir.Body) -> dict[Atom, ir.Statement]:
    """The block's allocations whose sizes come from outside it."""
    local = binds(block)
    return {
        statement.results[0]: statement
        for statement in block.statements
        if isinstance(statement.op, ir.Alloc) and local.isdisjoint(free_vars(statement))
    }


def lower_allocations(function: ir.Function) -> ir.Function:
    """Sinks each allocation to just before the first statement of its own body that needs it."""
    return with_body(function, _lower(function.body))


def _lower(block: ir.Body) -> ir.Body:
    waiting: dict[Var, ir.Statement] = {}
    statements: list[ir.Statement] = []
    for statement in block.statements:
        if isinstance(statement.op, ir.Alloc):
            waiting[statement.results[0]] = statement
            continue
        if waiting:
            statements += [waiting.pop(var) for var in free_vars(statement) if var in waiting]
        statements.append(map_bodies(statement, _lower))
    return with_statements(block, (*statements, *waiting.values()))
