"""Access pattern analysis: how a kernel's body reads memory, which decides the kernel's shape.

In `map (\\i -> xs[i] + ys[is[i]])`, the reads `xs[i]` and `is[i]` can be prefetched in vectors and
`ys[is[i]]` cannot. In a sum of rows, adjacent threads should take adjacent columns so that their
reads coalesce; in a sum of columns, they should take adjacent sums.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeGuard

from arrc.codegen.emitter import Held
from arrc.codegen.strided import View
from arrc.ir import nodes as ir
from arrc.ir.analysis.dependence import dependents
from arrc.ir.analysis.effects import Effect, effects, may_stop
from arrc.ir.traverse import bodies_of, free_vars, host_statements, walk
from arrc.ir.types import Var


def has_output(op: ir.Parallel, *kinds: type) -> bool:
    return any(isinstance(output, kinds) for output in op.outputs)


def calls_with_arrays(body: ir.Body) -> bool:
    calls = (statement.op for statement in walk(body) if isinstance(statement.op, ir.Call))
    return any(call.function.summary.has_arrays for call in calls)


def unrolled_size(op: ir.Parallel) -> int | None:
    """The statements that each point adds to unrolled code; None if it should not be unrolled."""
    statements = [statement for body in bodies_of(op) for statement in walk(body)]
    heavy = Effect.LOOPS | Effect.ALLOCATES | Effect.CALLS | Effect.OVERWRITES
    return None if any(effects(s.op) & heavy for s in statements) else len(statements)


def inner_operations(body: ir.Body) -> Iterator[ir.Parallel]:
    """The outermost parallel operations in a body that threads may share."""
    ops = (statement.op for statement in host_statements(body))
    return (op for op in ops if isinstance(op, ir.Parallel) and not op.sequential)


def is_read(op: ir.Op) -> TypeGuard[ir.Index]:
    return isinstance(op, ir.Index) and not ir.indexed_shape(op.array, op.subscripts)


def prefetchable_reads(op: ir.Parallel) -> dict[Var, ir.Index]:
    """The reads that can be made before the body runs, and that advance with the last axis."""
    body, found, guarded = op.body, {}, False
    sizes = dict(zip(body.params, op.space))
    for statement in body.statements:
        read = statement.op
        if is_read(read) and read.subscripts.count(body.params[-1]) == 1:
            uses = (var for var in free_vars(statement) if var not in sizes)
            early = not may_stop(statement) and all(var in free_vars(body) for var in uses)
            spans = zip(read.subscripts, read.array.shape)
            inside = all(isinstance(s, Var) and sizes.get(s) == size for s, size in spans)
            if early and (inside or not guarded):
                found[statement.results[0]] = read
        guarded |= may_stop(statement)
    return found


def fastest_dimension(array: Var, held: Mapping[Var, Held]) -> int:
    """The dimension along which elements are consecutive, as far as the host's code knows."""
    view = held.get(array)
    strides = [stride.known for stride in view.strides] if isinstance(view, View) else []
    return len(array.shape) - 1 - (strides[::-1].index(1) if 1 in strides else 0)


def reads_rows(body: ir.Body, row: Var, columns: set[Var], held: Mapping[Var, Held]) -> bool:
    """Whether each `row` reads memory of its own, which is consecutive along one of `columns`.

    Then neighbouring threads should take neighbouring columns, and otherwise neighbouring rows.
    """
    of_row, of_column = dependents(body, {row}), dependents(body, columns)
    for statement in walk(body):
        read = statement.op
        if is_read(read) and read.subscripts and statement.results[0] in of_row:
            fastest = read.subscripts[fastest_dimension(read.array, held)]
            if not isinstance(fastest, ir.Slice) and ir.position(fastest) in of_column:
                return True
    return False
