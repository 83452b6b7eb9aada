"""Multi-versioning, as in Futhark's incremental flattening: the sizes choose a nest's version.

nest    ->    if its inner sizes suit: the nest, distributed or flattened
              else:                    the nest, as one kernel

A test that measures rows is taken out of the loops that do not change them, as in the
inspector-executor scheme. An iterative sparse solver then waits for the device only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, may
from arrc.ir.builder import Builder
from arrc.ir.prims import LT
from arrc.ir.traverse import Substitution, free_vars, renamed
from arrc.ir.types import FALSE, Atom, Const
from arrc.passes.kernels import thresholds
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.distribute import Distribution
from arrc.passes.remarks import remark
from arrc.passes.simplify.loop_invariant import dummy, invariant_statements, with_dependencies


def emit_versions(
    builder: Builder,
    statement: ir.Statement,
    op: ir.Parallel,
    fills: Fills,
    kinds: Sequence[type[Distribution]],
) -> Sequence[ir.Statement]:
    """Emits a kernel, or a choice between it and a second version. Gives the choice's test."""
    inner = sum(isinstance(each.op, ir.Parallel) for each in op.body.statements)
    if not op.sequential and 0 < inner <= thresholds.MAX_INNER_OPERATIONS:
        for kind in kinds:
            second = kind(Substitution(renaming=True).statement(statement), fills)
            if second.build() and (test := second.test()).results[0] != FALSE:
                remark(f"{second.name}, as a second version", statement.span)
                builder.statements += test.statements
                body = ir.Body((), tuple(second.statements), second.statement.results)
                emit_choice(builder, statement, test.results[0], body)
                return test.statements
    builder.statements.append(statement)
    return ()


def emit_choice(builder: Builder, statement: ir.Statement, test: Atom, second: ir.Body) -> None:
    results = Substitution(renaming=True).binders(statement.results)
    first = ir.Body((), (ir.Statement(results, statement.op, statement.span),), results)
    builder.add(statement.results, ir.If(test, second, first))


def emit_after_tests(
    builder: Builder, statement: ir.Statement, op: ir.Loop, tests: set[ir.Statement]
) -> None:
    """Emits a loop, and before it those of the `tests` in it that are the same in every round."""
    invariant = invariant_statements(op)
    moved = [each for each in invariant if each in tests]
    if not any(may(each.op, Effect.LOOPS) for each in moved):
        builder.statements.append(statement)
        return
    remark("rows are measured once, before the loop", statement.span)
    rest = tuple(each for each in op.body.statements if each not in moved)
    body = ir.Body(op.body.params, rest, op.body.results)
    results = tuple(r for each in moved for r in each.results if r in free_vars(body))
    work = renamed(ir.Body((), with_dependencies(invariant, moved), results))
    first = len(builder.statements)
    if op.count is None:
        assert op.condition is not None
        runs = op.initial[op.condition]
    else:
        runs = builder.apply(LT, Const(op.count.scalar, 0), op.count)
    values = builder.branch(
        runs, work, builder.body((), lambda: [dummy(r, builder) for r in results])
    )
    tests.update(builder.statements[first:])
    body = Substitution(dict(zip(results, values))).body(body)
    builder.add(statement.results, replace(op, body=body))
