"""Helpers for passes that replace one statement by several.

An `Expansion` is given a builder and a statement, and emits what is to stand in its place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_effect
from arrc.ir.builder import Builder
from arrc.ir.traverse import free_vars, map_bodies
from arrc.ir.types import Atom, Var

Expansion = Callable[[Builder, ir.Statement], None]


def expand(body: ir.Body, expansion: Expansion) -> ir.Body:
    """The body with what `expansion` emits for each statement, innermost first."""
    builder = Builder()
    for statement in body.statements:
        builder.span = statement.span
        expansion(builder, map_bodies(statement, lambda inner: expand(inner, expansion)))
    return with_statements(body, builder.statements)


def expand_function(function: ir.Function, expansion: Expansion) -> ir.Function:
    return with_body(function, expand(function.body, expansion))


def with_body(function: ir.Function, body: ir.Body) -> ir.Function:
    return replace(function, body=body)


def with_statements(body: ir.Body, statements: Iterable[ir.Statement]) -> ir.Body:
    """The same object if nothing has changed, so that its cached free variables last."""
    new = tuple(statements)
    return body if new == body.statements else ir.Body(body.params, new, body.results)


def needed_for(
    params: Sequence[Var], statements: Sequence[ir.Statement], results: Sequence[Atom]
) -> ir.Body:
    """A backward slice: the effects among `statements`, and those that `results` depend on."""
    needed = set(results)
    kept = []
    for statement in reversed(statements):
        if is_effect(statement.op) or not needed.isdisjoint(statement.results):
            kept.append(statement)
            needed.update(free_vars(statement))
    return ir.Body(tuple(params), tuple(reversed(kept)), tuple(results))
