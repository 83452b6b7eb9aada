"""Loop unswitching: a choice of algorithm that is the same at every point is made once, outside.

    parallel (i < n)                             if small then parallel (i < n) network rows[i]
      if small then network rows[i]      ->      else parallel (i < n) merge_sort rows[i]
      else merge_sort rows[i]

Each version then has its own invariant work hoisted, its own memory and its own schedule. It runs
after fusion, which a branch would hinder.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution, bodies_of, free_vars, walk
from arrc.ir.types import FALSE, TRUE, Var
from arrc.passes.expand import expand_function
from arrc.passes.remarks import remark


def unswitch(function: ir.Function) -> ir.Function:
    return expand_function(function, _unswitch)


def _unswitch(builder: Builder, statement: ir.Statement) -> None:
    condition = _switch(statement.op) if isinstance(statement.op, ir.Parallel) else None
    if condition is None:
        builder.statements.append(statement)
        return
    remark("loop unswitching", statement.span)
    versions = (
        Substitution({condition: c}, renaming=True).statement(statement) for c in (TRUE, FALSE)
    )
    then, otherwise = (ir.Body((), (each,), each.results) for each in versions)
    builder.add(statement.results, ir.If(condition, then, otherwise))


def _switch(op: ir.Parallel) -> Var | None:
    """An invariant condition that chooses between loops, if they outweigh the code to be copied."""
    chosen: dict[Var, int] = {}
    for statement in op.body.statements:
        match statement.op:
            case ir.If(Var() as condition) as branch if condition in free_vars(op.body):
                if all(map(_loops, bodies_of(branch))):
                    chosen[condition] = chosen.get(condition, 0) + sum(
                        map(weight, bodies_of(branch))
                    )
    return next((c for c, size in chosen.items() if 2 * size >= weight(op.body)), None)


def _loops(body: ir.Body) -> bool:
    return any(isinstance(statement.op, ir.Loop) for statement in walk(body))
