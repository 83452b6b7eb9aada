"""Code sinking and copy elision: the rewrites that need to know a variable's later uses.

    a = f x; if c then a else 0      ->      if c then f x else 0
    xs = map ...; ys = copy xs       ->      ys = map ...               (xs is not used again)

Each gives new statements, or None if nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_checked, is_effect, may_overwrite
from arrc.ir.traverse import free_vars, map_bodies
from arrc.ir.types import Atom
from arrc.passes.remarks import remark

_NEW_ARRAYS = (ir.Parallel, ir.Iota, ir.Replicate, ir.Concat, ir.Literal, ir.Copy, ir.Update)


def elide_copies(
    statements: Sequence[ir.Statement], results: Sequence[Atom]
) -> list[ir.Statement] | None:
    """A copy of a new array that has no alias and no later use is that array."""
    last_uses: dict[Atom, ir.Statement | None] = {}
    unshared: set[Atom] = set()
    for statement in statements:
        op, used = statement.op, free_vars(statement)
        last_uses.update(dict.fromkeys(used, statement))
        if isinstance(op, _NEW_ARRAYS):
            unshared.update(statement.results)
        elif any(result.is_array for result in statement.results):
            unshared.difference_update(used)
    last_uses.update(dict.fromkeys(results))
    changed = [
        ir.Statement(s.results, ir.Same(s.op.array), s.span)
        if isinstance(s.op, ir.Copy) and s.op.array in unshared and last_uses[s.op.array] is s
        else s
        for s in statements
    ]
    return changed if changed != statements else None


def sink(statements: Sequence[ir.Statement], results: Sequence[Atom]) -> list[ir.Statement] | None:
    """Work that only one branch uses moves into it, unless an array is overwritten on the way."""
    # The one branch that uses a variable, or None if there is another use.
    users: dict[Atom, ir.Body | None] = dict.fromkeys(results)
    arrivals: dict[ir.Body, list[ir.Statement]] = {}
    cut_off: set[ir.Body] = set()
    open_branches: list[ir.Body] = []
    kept: list[ir.Statement] = []

    def use(variables: Iterable[Atom], branch: ir.Body | None) -> None:
        for var in variables:
            users[var] = branch if users.get(var, branch) is branch else None

    for statement in reversed(statements):
        op, used = statement.op, free_vars(statement)
        branches = {users[result] for result in statement.results if result in users}
        branch = branches.pop() if len(branches) == 1 else None
        if branch and _may_sink(op) and not (branch in cut_off and any(v.is_array for v in used)):
            remark("code sinking", statement.span)
            arrivals.setdefault(branch, []).append(statement)
            use(used, branch)
            continue
        kept.append(statement)
        if may_overwrite(op):
            cut_off.update(open_branches)
            open_branches.clear()
        if isinstance(op, ir.If):
            sizes = (size for result in statement.results for size in result.shape)
            use([op.condition, *sizes], None)
            for side in (op.then, op.otherwise):
                use(free_vars(side), side)
                open_branches.append(side)
        else:
            use(used, None)
    if not arrivals:
        return None

    def receive(body: ir.Body) -> ir.Body:
        if body not in arrivals:
            return body
        return ir.Body((), (*reversed(arrivals[body]), *body.statements), body.results)

    return [map_bodies(statement, receive) for statement in reversed(kept)]


def _may_sink(op: ir.Op) -> bool:
    """A read that cannot fail stays, since vector code would have to mask it."""
    if isinstance(op, ir.Index) and len(op.subscripts) == len(op.array.shape):
        return is_checked(op)
    return not (isinstance(op, ir.Constant) or is_effect(op))
