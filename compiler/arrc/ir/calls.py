"""Functions that are called: their summaries, and inlining.

Functions are compiled separately. A pass sees one function, and knows a callee only by its
`Summary`. So the summary is inferred once, from the staged body (`complete`), and whatever the
passes then do to that body must keep its promises (`with_promised_results`).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases, read_only
from arrc.ir.analysis.effects import Effect, effects
from arrc.ir.builder import Builder
from arrc.ir.insert_copies import with_copies
from arrc.ir.traverse import map_bodies, walk
from arrc.ir.types import Atom, Var, as_var
from arrc.stack import with_room


def complete(group: Sequence[ir.Function]) -> None:
    """Gives summaries, and the copies that updates need, to new functions."""
    summarise(group)
    for function in group:
        function.body = with_copies(function.body, function.consumed)
        function.body = with_promised_results(function).body


def summarise(group: Sequence[ir.Function]) -> None:
    """The functions may call each other, so their summaries grow until none changes."""
    calls = (s.op for function in group for s in walk(function.body) if isinstance(s.op, ir.Call))
    recursive = any(call.function in group for call in calls)
    for function in group:
        nothing = (frozenset[int](),) * len(function.body.results)
        function.summary = ir.Summary(
            aliases=nothing, effects=Effect.RECURSES * recursive, recursive=recursive
        )
    while any([_grow_summary(function) for function in group]) and recursive:  # noqa: C419
        pass


def _grow_summary(function: ir.Function) -> bool:
    body, old = function.body, function.summary
    aliases, found = Aliases(body), old.effects
    arrays = any(param.is_array for param in body.params)
    for statement in walk(body):
        found |= effects(statement.op)
        arrays |= any(result.is_array for result in statement.results)
        if isinstance(statement.op, ir.Call):
            found |= statement.op.function.summary.effects
            arrays |= statement.op.function.summary.has_arrays
    consumes = (k for k, param in enumerate(body.params) if param in aliases.consumed)
    function.summary = replace(
        old,
        consumes=old.consumes.union(consumes),
        aliases=tuple(a | b for a, b in zip(old.aliases, _result_aliases(body, aliases))),
        effects=found,
        has_arrays=old.has_arrays or arrays,
    )
    return function.summary != old


def _result_aliases(body: ir.Body, aliases: Aliases) -> list[frozenset[int]]:
    holders: dict[Var, list[int]] = {param: [k] for k, param in enumerate(body.params)}
    found = []
    for number, result in enumerate(body.results, len(body.params)):
        for origin in aliases.origins(result):
            holders.setdefault(origin, []).append(number)
        found.append(frozenset(k for origin in aliases.origins(result) for k in holders[origin]))
    return found


def with_promised_results(function: ir.Function) -> ir.Function:
    """Copies the results that share more than the summary says, as they may after CSE."""
    body, summary = function.body, function.summary
    if not summary.has_arrays:
        return function
    aliases, builder = Aliases(body), Builder(function.span)
    constants = read_only(body).difference(body.params)
    results: list[Atom] = []
    for result, found, promised in zip(
        body.results, _result_aliases(body, aliases), summary.aliases
    ):
        if not found <= promised | summary.consumes or constants & aliases.origins(result):
            result = builder.emit(ir.Copy(as_var(result)))
        results.append(result)
    statements = (*body.statements, *builder.statements)
    return replace(function, body=ir.Body(body.params, statements, tuple(results)))


def inline_calls(body: ir.Body, wanted: Callable[[ir.Call], bool] = lambda _: True) -> ir.Body:
    """Inlines the `wanted` calls, at any depth and in the callees too. Recursive ones stay."""
    builder = Builder()
    for statement in body.statements:
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Call) and not op.function.summary.recursive and wanted(op):
            inline_call(builder, statement.results, _with_calls_inlined(op, wanted), op.args)
        else:
            builder.statements.append(map_bodies(statement, lambda b: inline_calls(b, wanted)))
    statements = tuple(builder.statements)
    return body if statements == body.statements else ir.Body(body.params, statements, body.results)


def unwrapped(function: ir.Function) -> ir.Function:
    """If a function does little but call another, the two as one, which is the better picture."""
    busy = [s.op for s in walk(function.body) if effects(s.op) & (Effect.LOOPS | Effect.CALLS)]
    if len(busy) != 1:
        return function
    return replace(function, body=inline_calls(function.body, lambda call: call is busy[0]))


def _with_calls_inlined(call: ir.Call, wanted: Callable[[ir.Call], bool]) -> ir.Body:
    return with_room(lambda: inline_calls(call.function.body, wanted))


def inline_call(
    builder: Builder, results: Sequence[Var], callee: ir.Body, args: Sequence[Atom]
) -> None:
    """Emits a copy of the callee, and binds `results`: sizes first, since arrays mention them."""
    first = len(builder.statements)
    values = builder.inline(callee, args)
    for k, statement in enumerate(builder.statements[first:], first):
        builder.statements[k] = _located(statement, builder)
    for result, value in sorted(zip(results, values), key=lambda pair: pair[0].is_array):
        renames = value.shape != result.shape
        builder.add(
            [result], ir.Reshape(as_var(value), result.shape) if renames else ir.Same(value)
        )


def _located(statement: ir.Statement, builder: Builder) -> ir.Statement:
    """The statement as inlined at the builder's span, which stands in for the library's lines."""

    def inside(body: ir.Body) -> ir.Body:
        statements = tuple(_located(each, builder) for each in body.statements)
        return ir.Body(body.params, statements, body.results)

    span = statement.span.inlined_at(builder.span) if statement.span else builder.span
    return ir.Statement(statement.results, map_bodies(statement, inside).op, span)
