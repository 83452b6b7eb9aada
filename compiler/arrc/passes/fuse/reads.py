"""How statements read and overwrite arrays, and replacing those reads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Set

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import NONE, Aliases
from arrc.ir.analysis.effects import may_overwrite
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution, bodies_of, free_vars, map_parts, parts, walk
from arrc.ir.types import MEMORY, Atom, Var

# Stands for all arrays from outside a body, which may be aliases of each other.
_OUTSIDE = Var(MEMORY)


class Accesses:
    """The memory that the statements of a body read and overwrite. None, if none overwrites."""

    def __init__(self, body: ir.Body) -> None:
        overwrites = any(may_overwrite(statement.op) for statement in body.statements)
        self._aliases = Aliases(body) if overwrites else None
        self._outside = free_vars(body) if overwrites else NONE

    def _named(self, origins: Iterable[Var]) -> Set[Var]:
        return {_OUTSIDE if origin in self._outside else origin for origin in origins}

    def reads(self, code: ir.Statement | ir.Body) -> Set[Var]:
        return self._named(self._aliases.reads(code)) if self._aliases else NONE

    def overwrites(self, statement: ir.Statement) -> Set[Var]:
        return self._named(self._aliases.consumes(statement)) if self._aliases else NONE


def mapped_by(statement: ir.Statement) -> list[Var]:
    """The arrays that a statement collects from a body, one row or element for each point."""
    if not isinstance(statement.op, ir.Parallel):
        return []
    channels = statement.op.channels(statement.results)
    return [channel.results[0] for channel in channels if isinstance(channel.output, ir.Map)]


def uses_beyond_own_row(op: ir.Parallel) -> set[Atom]:
    """What `op` uses in any other way than by reading the element or row at its own index."""
    own = [(first,) for index in op.body.params[:1] for first in (index, ir.Checked(index))]
    found: set[Atom] = {*op.body.results}
    for part in (part for output in op.outputs for part in parts(output)):
        found.update(free_vars(part) if isinstance(part, ir.Body) else [part])
    for statement in walk(op.body):
        inner = statement.op
        if isinstance(inner, ir.Apply):
            found.update(arg for arg in inner.args if isinstance(arg, Var))
        elif isinstance(inner, ir.Index) and inner.subscripts[:1] in own:
            found.update(part for part in parts(inner)[2:] if isinstance(part, Var))
        else:
            found.update(part for part in parts(inner) if isinstance(part, Var))
            found.update(result for body in bodies_of(inner) for result in body.results)
    return found


def replace_reads(
    statements: Iterable[ir.Statement],
    arrays: Collection[Var],
    read: Callable[[Builder, ir.Index], Atom],
    names: Substitution | None = None,
) -> list[ir.Statement]:
    """The statements, with `read` giving what they would take from `arrays`, at any depth.

    `names` is applied too, and learns the new names of rows.
    """
    builder, substitution = Builder(), names or Substitution()

    def inside(body: ir.Body) -> ir.Body:
        params = substitution.binders(body.params)
        replaced = replace_reads(body.statements, arrays, read, substitution)
        return ir.Body(params, tuple(replaced), substitution.atoms(body.results))

    for statement in statements:
        op, builder.span = statement.op, statement.span
        if not any(var in arrays for var in free_vars(statement)):
            builder.statements.append(substitution.statement(statement))
        elif isinstance(op, ir.Index) and op.array in arrays:
            value = read(builder, map_parts(op, substitution.atom, inside))
            if value.is_array:
                substitution.replacements[statement.results[0]] = value
            else:
                builder.add(statement.results, ir.Same(value))
        else:
            op = map_parts(op, substitution.atom, inside)
            builder.add(substitution.binders(statement.results), op)
    return builder.statements
