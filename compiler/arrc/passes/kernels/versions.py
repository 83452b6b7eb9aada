"""Multi-versioning, as in Futhark's incremental flattening: the sizes choose a nest's version.

nest    ->    if its inner sizes suit: the nest, distributed or flattened
              else:                    the nest, as one kernel
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution
from arrc.ir.types import FALSE, Atom
from arrc.passes.kernels import thresholds
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.distribute import Distribution
from arrc.passes.kernels.flatten import Flattening
from arrc.passes.remarks import remark


def emit_versions(builder: Builder, statement: ir.Statement, op: ir.Parallel, fills: Fills) -> None:
    """Emits a kernel, or a choice between it and a second version."""
    inner = sum(isinstance(each.op, ir.Parallel) for each in op.body.statements)
    if not op.sequential and 0 < inner <= thresholds.MAX_INNER_OPERATIONS:
        for kind in (Distribution, Flattening):
            second = kind(Substitution(renaming=True).statement(statement), fills)
            if second.build() and (test := second.test()).results[0] != FALSE:
                remark(f"{second.name}, as a second version", statement.span)
                builder.statements += test.statements
                body = ir.Body((), tuple(second.statements), second.statement.results)
                emit_choice(builder, statement, test.results[0], body)
                return
    builder.statements.append(statement)


def emit_choice(builder: Builder, statement: ir.Statement, test: Atom, second: ir.Body) -> None:
    results = Substitution(renaming=True).binders(statement.results)
    first = ir.Body((), (ir.Statement(results, statement.op, statement.span),), results)
    builder.add(statement.results, ir.If(test, second, first))
