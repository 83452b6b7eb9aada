"""Traces a Python function, and turns its graph into an IR function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.insert_copies import with_copies
from arrc.ir.traverse import map_bodies
from arrc.ir.types import BOOL, I64, Atom, Scalar, Var, array_of, as_var
from arrc.stage import splice, trees
from arrc.stage.signature import ArrayOf, Data, Parameter, RecordOf, Staged
from arrc.tracing import GRAPH, holds_traced
from arrc.tracing.assumptions import Assumptions, Guard
from arrc.tracing.calls import data_of, leaves_as, value_of
from arrc.tracing.floating import float_invariants
from arrc.tracing.graph import Graph
from arrc.tracing.sharing import recover_sharing
from arrc.tracing.source_spans import SpanFinder
from arrc.tracing.values import Traced
from arrc.tracing.work import Check


@dataclass(frozen=True, slots=True)
class Options:
    array_sharing: bool
    scalar_sharing: bool
    floating: bool


@dataclass(frozen=True, slots=True)
class Trace:
    """`staged` serves the arguments that `guard` admits. `result` is the structure to return.

    `placed` is the code as sharing recovery left it, and the variables that it `repeated` under
    guards or `floated` out of lambdas.
    """

    staged: Staged
    guard: Guard
    result: Any
    placed: ir.Function
    repeated: set[Var]
    floated: set[Var]


def trace(
    function: Callable[..., Any],
    name: str,
    span: Span,
    params: Sequence[Parameter],
    options: Options,
    places: SpanFinder,
    examples: Sequence[Any] = (),
    leaves: Sequence[Any] = (),
) -> Trace:
    """`examples` are the arguments of a call from Python, and `leaves` their leaves."""
    inputs = [var for param in params for var in _variables(param.data, param.name or "", ())]
    graph = Graph(inputs, Assumptions(inputs, leaves), places)
    graph.span = graph.scope.span = span
    token = GRAPH.set(graph)
    try:
        supply = iter(inputs)
        args = [value_of(param.data, supply) for param in params]
        result = function(*(map(_like, args, examples) if examples else args))
        if result is None:
            graph.fail(f"`{name}` returns nothing", "Is a `return` missing?")
        result = tuple(result) if isinstance(result, list) and holds_traced(result) else result
        data = data_of(result)
        results = leaves_as(result, data, "the result")
    finally:
        graph.scope.is_open = False
        GRAPH.reset(token)
    body, repeated = recover_sharing(
        graph, inputs, results, options.array_sharing, options.scalar_sharing
    )
    body, floated = float_invariants(body) if options.floating else (body, set())
    placed = ir.Function(name, body, span), repeated, floated
    staged = Staged(ir.Function(name, _Finisher().function(body), span), tuple(params), (), data)
    return Trace(staged, graph.assumptions.guard(), trees.map_leaves(type, result), *placed)


def _variables(data: Data, name: str, shape: tuple[Atom, ...]) -> list[Var]:
    match data:
        case Scalar():
            return [Var(array_of(data, shape), name)]
        case ArrayOf(element):
            return _variables(element, name, (*shape, Var(I64, "n")))
        case RecordOf(fields):
            parts = fields or (("", BOOL),)
            return [var for _, part in parts for var in _variables(part, name, shape)]
    raise TypeError(f"argument `{name}` has a sum type or an abstract one, which cannot be traced")


def _like(value: Any, example: Any) -> Any:
    """A traced argument in the containers that the caller used. Python's numbers stay weak."""
    if isinstance(value, Traced):
        return Traced(value._atom, weak=type(example) in (int, float))
    if isinstance(example, dict):
        parts = value if isinstance(value, dict) else {str(k): v for k, v in enumerate(value)}
        return {key: _like(parts[str(key)], part) for key, part in example.items()}
    if isinstance(example, tuple):
        names = getattr(example, "_fields", map(str, range(len(example))))
        items = [value[name] for name in names] if isinstance(value, dict) else value
        new = list(map(_like, items, example))
        return type(example)(*new) if hasattr(example, "_fields") else tuple(new)
    return value


class _Finisher(Builder):
    """Turns checks into assertions, inlines calls, and copies what is overwritten but needed."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: list[ir.Statement] = []

    def function(self, body: ir.Body) -> ir.Body:
        body = self.rewrite(body)
        return with_copies(ir.Body(body.params, (*self.constants, *body.statements), body.results))

    def rewrite(self, body: ir.Body) -> ir.Body:
        with self.nested() as statements:
            for statement in body.statements:
                self.statement(map_bodies(statement, self.rewrite))
        return ir.Body(body.params, tuple(statements), body.results)

    def statement(self, statement: ir.Statement) -> None:
        self.span = statement.span
        op: object = statement.op
        match op:
            case Check(value, condition, message):
                self.require(condition, *message)
                self.add(statement.results, ir.Same(value))
            case ir.Call(function, args):
                with self.nested() as spliced:
                    values = splice(self, function, args)
                for each in spliced:
                    constant = isinstance(each.op, ir.Constant)
                    (self.constants if constant else self.statements).append(each)
                for result, value in zip(statement.results, values):
                    same = (
                        ir.Reshape(as_var(value), result.shape) if value.shape else ir.Same(value)
                    )
                    self.add([result], same)
            case _:
                self.statements.append(statement)
