"""Loop collapsing: a perfect nest of parallel operations becomes one with several axes.

    parallel (i < n)                        parallel (i < n, j < m)
      a = xs[i]                       ->      a = xs[i]
      map parallel (j < m) map a * j          map a * j

A nest is perfect if the outer body holds only cheap statements, which sink inward, and parallel
operations over one invariant space that do not depend on each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import is_total
from arrc.ir.builder import Builder, binds
from arrc.ir.prims import EQ, OR
from arrc.ir.traverse import Substitution, free_vars, parts
from arrc.ir.types import ZERO, Array, Atom, Var, as_var
from arrc.passes.expand import needed_for
from arrc.passes.kernels.arrays import Fills
from arrc.passes.remarks import remark

# The work, in additions, that may be repeated at every inner point.
SINK_BUDGET = 100


def depends_on(output: ir.Output, variables: set[Var]) -> bool:
    return any(
        part in variables if isinstance(part, Var) else not variables.isdisjoint(free_vars(part))
        for part in parts(output)
    )


def can_leave(statement: ir.Statement, local: set[Var]) -> bool:
    """Whether a check or a total statement is invariant. If so, `local` loses its results."""
    movable = isinstance(statement.op, ir.Assert) or is_total(statement.op)
    if not (movable and local.isdisjoint(free_vars(statement))):
        return False
    local.difference_update(statement.results)
    return True


def run_once(builder: Builder, statements: Sequence[ir.Statement], space: Sequence[Atom]) -> None:
    """Emits statements that have left a body. A check passes if `space` has no point."""
    for statement in statements:
        if isinstance(statement.op, ir.Assert):
            holds = statement.op.condition
            for size in space:
                holds = builder.apply(OR, holds, builder.apply(EQ, size, ZERO))
            statement = ir.Statement((), ir.Assert(holds, statement.op.message), statement.span)
        builder.statements.append(statement)


@dataclass(slots=True)
class Nest:
    """A perfect nest as one body, whose `params` are the outer ones and then those of `space`.

    `invariant` has the outer statements that are the same at every point. `channels` are those
    of the inner operations, and `values` are what the outer body returns.
    """

    invariant: list[ir.Statement]
    space: tuple[Atom, ...]
    params: tuple[Var, ...]
    statements: list[ir.Statement]
    channels: list[ir.Channel]
    values: tuple[Atom, ...]

    def pointwise(self) -> ir.Body | None:
        """The body that gives one element of each row, if all rows are maps of scalars."""
        if not all(_maps_scalars(channel) for channel in self.channels):
            return None
        element = Substitution({c.results[0]: c.values[0] for c in self.channels})
        return ir.Body(self.params, tuple(self.statements), element.atoms(self.values))


def _maps_scalars(channel: ir.Channel) -> bool:
    return isinstance(channel.output, ir.Map) and not channel.values[0].is_array


def perfect_nest(body: ir.Body, fills: Fills) -> Nest | None:
    body = _rows_as_operations(body, fills)
    local = binds(body)
    invariant, shared, inner = [], [], []
    for statement in body.statements:
        if isinstance(statement.op, ir.Parallel):
            inner.append((statement.op, statement.results))
        elif can_leave(statement, local):
            invariant.append(statement)
        else:
            shared.append(statement)
    if not inner or repeat_cost(shared) > SINK_BUDGET:
        return None
    first, made = inner[0][0], {result for _, results in inner for result in results}
    if not local.isdisjoint(first.space) or any(
        not made.isdisjoint(free_vars(statement)) for statement in body.statements
    ):
        return None
    nest = Nest(invariant, first.space, body.params + first.body.params, shared, [], body.results)
    for op, results in inner:
        if op.space != first.space or op.sequential:
            return None
        point = Substitution({} if op is first else dict(zip(op.body.params, first.body.params)))
        nest.statements += map(point.statement, op.body.statements)
        for channel in op.channels(results):
            output = channel.output
            if output.into or isinstance(output, ir.Filter) or depends_on(output, local):
                return None
            nest.channels.append(ir.Channel(output, point.atoms(channel.values), channel.results))
    return nest


def _rows_as_operations(body: ir.Body, fills: Fills) -> ir.Body:
    """The body with a parallel operation behind every row that it makes, or merely returns."""
    builder = Builder()
    made: dict[Atom, Atom] = {}
    for statement in body.statements:
        builder.span = statement.span
        fills.spell_out(builder, statement)
        match builder.statements[-1].op:
            case ir.Parallel():
                made.update(zip(statement.results, statement.results))
            case ir.Same(source) | ir.Reshape(source) if source in made:
                if len(source.shape) == len(statement.results[0].shape):
                    made[statement.results[0]] = made[source]
    for row in body.results:
        if row.is_array and row not in made:
            made[row] = copy = Var(row.type)
            fills.spell_out(builder, ir.Statement((copy,), ir.Copy(as_var(row))))
    return needed_for(body.params, builder.statements, [made.get(r, r) for r in body.results])


def join(builder: Builder, statement: ir.Statement, fills: Fills) -> bool:
    """Emits maps around maps, reductions and scans as one operation, if the statement is that."""
    op = statement.op
    assert isinstance(op, ir.Parallel)
    if op.sequential or any(output != ir.Map() for output in op.outputs):
        return False
    nest = perfect_nest(op.body, fills)
    if nest is None:
        return False
    inner = [result for channel in nest.channels for result in channel.results]
    outer = dict(zip(nest.values, statement.results))
    if len(outer) < len(nest.values) or not outer.keys() <= set(inner):
        return False
    # An inner result that nothing uses still needs an array, if its operator needs it.
    unused = [result for result in inner if result not in outer]
    if any(len(result.shape) > len(nest.space) for result in unused):
        return False
    outer.update({r: Var(Array(r.scalar, (*op.space, *r.shape)), r.name) for r in unused})
    remark("loop collapsing", statement.span)
    run_once(builder, nest.invariant, op.space)
    values = tuple(value for channel in nest.channels for value in channel.values)
    body = ir.Body(nest.params, tuple(nest.statements), values)
    outputs = tuple(channel.output for channel in nest.channels)
    builder.add([outer[r] for r in inner], ir.Parallel(op.space + nest.space, body, outputs))
    return True


def emit_joined(builder: Builder, statement: ir.Statement, fills: Fills) -> None:
    if not join(builder, statement, fills):
        builder.statements.append(statement)
