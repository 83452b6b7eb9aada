"""Amortised appends: an array that grows in a loop becomes a dynamic array.

    loop a for i < n do a ++ [i]     ->     loop (buffer, len) for i < n do
                                              let buffer = if full then (twice as long) else buffer
                                              in (buffer with [len] = i, len + 1)

So n appends copy O(n) elements in all, not O(n²). `append_chain` finds the statements that lead
from one iteration's array to the next's, and `rewrite` makes them work in place. That is valid only
if no earlier version is needed afterwards, which the check of consumption decides.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import check_consumption
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.verify import MalformedIR
from arrc.passes.amortise.append_chain import versions_of
from arrc.passes.amortise.rewrite import as_dynamic_array
from arrc.passes.expand import with_body, with_statements
from arrc.passes.remarks import remark


def amortise(function: ir.Function) -> ir.Function:
    if not any(isinstance(statement.op, ir.Concat) for statement in walk(function.body)):
        return function
    return with_body(function, _amortise(function.body))


def _amortise(body: ir.Body) -> ir.Body:
    """Outer loops go first, so that a nest of loops shares one buffer."""
    statements = (new for statement in body.statements for new in _rewritten(statement))
    return with_statements(body, (map_bodies(statement, _amortise) for statement in statements))


def _rewritten(statement: ir.Statement) -> list[ir.Statement]:
    if isinstance(statement.op, ir.Loop):
        for position in range(len(statement.results)):
            if versions := versions_of(statement.op, position):
                statements = as_dynamic_array(statement, position, versions)
                if _overwrites_safely(statements):
                    remark("amortised appends", statement.span)
                    return [new for each in statements for new in _rewritten(each)]
    return [statement]


def _overwrites_safely(statements: list[ir.Statement]) -> bool:
    try:
        check_consumption(ir.Function("", ir.Body((), tuple(statements), ())))
    except MalformedIR:
        return False
    return True
