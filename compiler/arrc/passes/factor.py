"""Procedural abstraction: parallel operations that differ only in operands become one function.

    a = map (+ 1) xs; b = call sort (a)           a = call add (xs, 1); b = call sort (a)
    c = map (+ 2) b; d = call sort (c)     ->     c = call add (b, 2); d = call sort (c)

Between calls, small operations cannot fuse, and each would be compiled as a kernel of its own. The
pass leaves a function with few calls alone, since a call hides its memory from the later passes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import may_fail, may_overwrite
from arrc.ir.builder import Builder
from arrc.ir.calls import complete
from arrc.ir.fingerprint import fingerprint
from arrc.ir.traverse import Substitution, captured_by, host_statements
from arrc.ir.types import Atom, Const, Var
from arrc.passes.expand import expand, expand_function
from arrc.passes.remarks import remark

MANY = 6


class _Instance(NamedTuple):
    """A statement as a closed `body`, which gives its results when applied to `args`."""

    statement: ir.Statement
    body: ir.Body
    args: tuple[Atom, ...]


def factor(function: ir.Function) -> ir.Function:
    statements = list(host_statements(function.body))
    if (
        sum(isinstance(s.op, ir.Call) and s.op.function.summary.has_arrays for s in statements)
        < MANY
    ):
        return function
    groups: dict[str, list[_Instance]] = {}
    for statement in statements:
        op = statement.op
        # One that can fail must keep its own place in the source.
        if isinstance(op, ir.Parallel) and not (may_fail(op) or may_overwrite(op)):
            instance = _abstracted(statement)
            groups.setdefault(fingerprint(ir.Function("", instance.body)).digest, []).append(
                instance
            )
    calls: dict[tuple[Var, ...], ir.Call] = {}
    for group in groups.values():
        if len(group) >= MANY:
            calls |= _as_calls(group)

    def rewrite(builder: Builder, statement: ir.Statement) -> None:
        call = calls.get(statement.results)
        builder.statements.append(replace(statement, op=call) if call else statement)

    return expand_function(function, rewrite) if calls else function


def _abstracted(statement: ir.Statement) -> _Instance:
    """Constants become parameters too, but for those of costly primitives, such as divisors."""
    constants: dict[Var, Const] = {}

    def parameter(atom: Atom) -> Atom:
        if isinstance(atom, Var):
            return atom
        constants[param := Var(atom.type)] = atom
        return param

    def abstract(builder: Builder, inner: ir.Statement) -> None:
        op = inner.op
        if isinstance(op, ir.Apply) and op.prim.cost == 1 and not op.prim.refusal:
            op = replace(op, args=tuple(map(parameter, op.args)))
        builder.add(inner.results, op)

    original = ir.Body((), (statement,), statement.results)
    body, outer = expand(original, abstract), captured_by(original)
    closed = ir.Body((*outer, *constants), body.statements, body.results)
    return _Instance(statement, closed, (*outer, *constants.values()))


def _as_calls(group: list[_Instance]) -> dict[tuple[Var, ...], ir.Call]:
    """The constants that all instances agree on go back into the function."""
    statement, body, first = group[0]
    remark("procedural abstraction", statement.span)
    fixed = {
        param: arg
        for k, (param, arg) in enumerate(zip(body.params, first))
        if isinstance(arg, Const) and all(each.args[k] == arg for each in group)
    }
    kept = [k for k, param in enumerate(body.params) if param not in fixed]
    body = ir.Body(tuple(body.params[k] for k in kept), body.statements, body.results)
    shared = ir.Function("repeated", Substitution(fixed, renaming=True).body(body), statement.span)
    complete([shared])
    return {
        each.statement.results: ir.Call(shared, tuple(each.args[k] for k in kept)) for each in group
    }
