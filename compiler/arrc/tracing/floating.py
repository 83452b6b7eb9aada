"""Let-floating: array work leaves the lambdas whose variables it does not use, and is done once.

    map(lambda x: x / ys.sum(), xs)     ->     total = ys.sum(); map(lambda x: x / total, xs)

Work that can fail takes its conditions along: that the lambda runs at all, and those of the
branches around it. Under a condition that varies with the lambda's variables, it has to stay.
"""

from __future__ import annotations

from collections.abc import Sequence

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import LT
from arrc.ir.traverse import free_vars, map_bodies, renamed
from arrc.ir.types import ZERO, Atom, Const, Var
from arrc.tracing.work import can_fail, is_heavy


def float_invariants(body: ir.Body) -> tuple[ir.Body, set[Var]]:
    """The new body, and the variables in it that have floated."""
    floater = _Floater()
    return floater.rewrite(body), floater.floated


class _Floater(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.floated: set[Var] = set()

    def rewrite(self, body: ir.Body) -> ir.Body:
        with self.nested() as statements:
            for statement in body.statements:
                statement = map_bodies(statement, self.rewrite)
                op = statement.op
                if isinstance(op, ir.Parallel) or (isinstance(op, ir.Loop) and not op.count):
                    statement = self.float_from(statement, op)
                statements.append(statement)
        return ir.Body(body.params, tuple(statements), body.results)

    def float_from(self, statement: ir.Statement, op: ir.Parallel | ir.Loop) -> ir.Statement:
        """Emits what floats out of a statement, and returns the rest."""

        def remainder(body: ir.Body) -> ir.Body:
            work, rest = self.split(body, set(body.params), risky=body is op.body)
            if any(can_fail(each.op) for each in work):
                self.span = statement.span
                if isinstance(op, ir.Loop):
                    assert op.condition is not None
                    runs = op.initial[op.condition]
                else:
                    runs = self.apply(LT, ZERO, op.space[0])
                work = [self.guarded(work, rest, runs, when=True)]
            self.statements += work
            self.floated.update(r for each in work if is_heavy(each.op) for r in each.results)
            return rest

        return map_bodies(statement, remainder)

    def split(
        self, body: ir.Body, varying: set[Var], risky: bool
    ) -> tuple[list[ir.Statement], ir.Body]:
        """Heavy work that uses nothing `varying`, with all that it needs, and the rest of a body.

        The work may be of a kind that can fail only if `risky`.
        """
        statements: list[ir.Statement] = []
        for statement in body.statements:
            if not varying.isdisjoint(free_vars(statement)) or (
                not risky and can_fail(statement.op)
            ):
                varying.update(statement.results)
                if isinstance(statement.op, ir.If):
                    work, op = self.split_branches(statement.op, varying, risky)
                    statements += work
                    statement = ir.Statement(statement.results, op, statement.span)
            statements.append(statement)
        needed: set[Var] = set()
        leaving: list[ir.Statement] = []
        staying: list[ir.Statement] = []
        for statement in reversed(statements):
            wanted = not needed.isdisjoint(statement.results)
            if wanted or (varying.isdisjoint(statement.results) and is_heavy(statement.op)):
                needed.update(free_vars(statement))
                leaving.append(statement)
            else:
                staying.append(statement)
        return leaving[::-1], ir.Body(body.params, tuple(staying[::-1]), body.results)

    def split_branches(
        self, op: ir.If, varying: set[Var], risky: bool
    ) -> tuple[list[ir.Statement], ir.If]:
        fixed = op.condition not in varying
        leaving, branches = [], []
        for body, when in ((op.then, True), (op.otherwise, False)):
            work, rest = self.split(body, varying, risky and fixed)
            leaving += [self.guarded(work, rest, op.condition, when)] if work and fixed else work
            branches.append(rest)
        return leaving, ir.If(op.condition, *branches)

    def guarded(
        self, work: Sequence[ir.Statement], user: ir.Body, condition: Atom, when: bool
    ) -> ir.Statement:
        """Does `work` only `when` the condition is so. Otherwise `user` will not look at it."""
        made = dict.fromkeys(result for statement in work for result in statement.results)
        used = [var for var in free_vars(user) if var in made]
        sizes = [dim for var in used for dim in var.shape if isinstance(dim, Var) and dim in made]
        results = tuple(dict.fromkeys([*sizes, *used]))

        def blank(var: Var) -> Atom:
            shape = tuple(ZERO if dim in made else dim for dim in var.shape)
            return self.emit(ir.Blank(var.scalar, shape)) if shape else Const(var.scalar, 0)

        self.span = work[-1].span
        done = renamed(ir.Body((), tuple(work), results))
        skipped = self.body((), lambda: [blank(var) for var in results])
        op = ir.If(condition, done, skipped) if when else ir.If(condition, skipped, done)
        return ir.Statement(results, op, self.span)
