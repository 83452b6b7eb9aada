"""Traces a Python function, and turns its graph into an IR function."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.insert_copies import with_copies
from arrc.ir.traverse import map_bodies
from arrc.ir.types import BOOL, I64, TRUE, Atom, Const, Scalar, Var, array_of, as_var
from arrc.runtime.locks import once
from arrc.stage import splice
from arrc.stage.signature import ArrayOf, ComplexOf, Data, Parameter, RecordOf, Staged
from arrc.tracing import GRAPH, holds_traced
from arrc.tracing.assumptions import Assumptions, Guard
from arrc.tracing.calls import data_of, leaves_as, value_of
from arrc.tracing.captures import captured_by, check_untouched
from arrc.tracing.draws import Draw, states_of, surviving
from arrc.tracing.floating import float_invariants
from arrc.tracing.graph import Graph, Plan, Retrace
from arrc.tracing.python.heap import Heap
from arrc.tracing.python.hooks import callee
from arrc.tracing.python.joins import check_copies
from arrc.tracing.python.lists import NeedsArray, retrace_with_array
from arrc.tracing.registry import resolve_names
from arrc.tracing.sharing import recover_sharing
from arrc.tracing.source_spans import SpanFinder
from arrc.tracing.values import NeedsList
from arrc.tracing.views import Base
from arrc.tracing.work import Check
from arrc.values.kinds import array_type


@dataclass(frozen=True, slots=True)
class Options:
    array_sharing: bool
    scalar_sharing: bool
    floating: bool


@dataclass(frozen=True, slots=True)
class Trace:
    """`staged` serves the arguments that `guard` admits, while what it has `captured` is current.
    Its last parameters are for the random numbers that `draws` give.

    `placed` is the code as sharing recovery left it, and the variables that it `repeated` under
    guards or `floated` out of lambdas.
    """

    staged: Staged
    guard: Guard
    captured: Heap
    draws: Sequence[Draw]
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
    roots: Sequence[Any] = (),
    leaves: Sequence[Any] | None = None,
    result: Data | None = None,
) -> Trace:
    """`roots` are what the function may capture; `leaves` are those of a call from Python.

    What the function returns is converted to `result`, if that is given.
    """
    _load_implementations()
    resolve_names()
    plan = Plan(unrolls=not (options.array_sharing and options.scalar_sharing))
    captured = captured_by(roots or [function], plan.packages)

    def callback(inner: Callable[..., Any], types: Sequence[Data], wanted: Data | None) -> Staged:
        label = getattr(inner, "__name__", "function").strip("<>")
        params = [Parameter(None, type) for type in types]
        return trace(
            inner, label, places.definition(inner), params, options, places, result=wanted
        ).staged

    first_error: Exception | None = None
    while True:
        inputs = [var for param in params for var in _variables(param.data, param.name or "", ())]
        graph = Graph(inputs, Assumptions(inputs, leaves or ()), places, plan)
        graph.span = graph.scope.span = span
        graph.memo.update(captured=captured, trace=callback)
        graph.draws, graph.generators = None if leaves is None else [], states_of(captured.objects)
        token = GRAPH.set(graph)
        try:
            data, results = _run(graph, function, params, inputs, result)
            break
        except Retrace:
            pass
        except NeedsList:
            captured.restore()
            raise
        except Exception as error:
            if not plan.lists:
                if first_error and isinstance(error, NeedsArray):
                    raise first_error from None
                raise
            first_error, plan.lists = error, None  # unrolling may still work
        finally:
            graph.scope.is_open = False
            GRAPH.reset(token)
        captured.restore()
        if not plan.packages <= captured.packages:
            captured = captured_by(roots or [function], plan.packages)
    check_untouched(graph, captured)
    draws = surviving(graph)
    drawn = [each.input for each in draws if each.input]
    params = [*params, *(Parameter("random", array_type(v.scalar, len(v.shape))) for v in drawn)]
    body, repeated = recover_sharing(
        graph, inputs + drawn, results, options.array_sharing, options.scalar_sharing
    )
    body, floated = float_invariants(body) if options.floating else (body, set())
    placed = ir.Function(name, body, span), repeated, floated
    staged = Staged(ir.Function(name, _Finisher().function(body), span), tuple(params), (), data)
    return Trace(staged, graph.assumptions.guard(), captured, draws, *placed)


@once
def _load_implementations() -> None:
    importlib.import_module("arrc.tracing.python.builtins")
    package = importlib.import_module("arrc.tracing.numpy")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def _run(
    g: Graph,
    function: Callable[..., Any],
    params: Sequence[Parameter],
    inputs: list[Var],
    wanted: Data | None,
) -> tuple[Data, list[Atom]]:
    """The type and the leaves of the result, which fail if any `raise` has been reached."""
    checks = g.memo["checks"] = Base(TRUE, g.scope, None)
    supply = iter(inputs)
    try:
        result = callee(function)(*(value_of(param.data, supply) for param in params))
    except NeedsArray as error:
        retrace_with_array(g, error)
        raise
    check_copies(g)
    if result is None:
        g.fail("the function returns nothing", "Is a `return` missing?")
    result = tuple(result) if isinstance(result, list) and holds_traced(result) else result
    data = wanted or data_of(result)
    first, *rest = leaves_as(result, data, "the result")
    return data, [g.checked(first, checks.read(g), "a check has failed"), *rest]


def _variables(data: Data, name: str, shape: tuple[Atom, ...]) -> list[Var]:
    match data:
        case Scalar():
            return [Var(array_of(data, shape), name)]
        case ComplexOf(part):
            return _variables(part, name, (*shape, Const(I64, 2)))
        case ArrayOf(element):
            return _variables(element, name, (*shape, Var(I64, "n")))
        case RecordOf(fields):
            parts = fields or (("", BOOL),)
            return [var for _, part in parts for var in _variables(part, name, shape)]
    raise TypeError(f"argument `{name}` has a sum type or an abstract one, which cannot be traced")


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
