"""`if`, `and`, `or` and `not` on traced values: both branches are traced, and become an `If`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.prims import NOT
from arrc.ir.types import FALSE, ONE, TRUE, Atom, Const
from arrc.tracing import GRAPH, arrays
from arrc.tracing.graph import Graph, Scope, current
from arrc.tracing.python.heap import UNBOUND, Slot
from arrc.tracing.python.joins import Join, joined
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import Array, Traced, operand, operation
from arrc.tracing.views import Base

Arm = Callable[[], Any]


def truth(value: Any) -> Any:
    """`bool(value)`, which stays traced unless sizes and integer arguments decide it."""
    return _traced_truth(value) if isinstance(value, Array) else bool(value)


@operation
def _traced_truth(value: Any) -> Any:
    g = current()
    if value.ndim:
        single = g.equal(g.product(value.real._shape), ONE)
        if single == FALSE:
            g.fail(
                "the truth of an array with more than one element is ambiguous",
                "Use `.any()` or `.all()`, or `np.where` for a choice at each element.",
            )
        value = value.reshape(())[()]
    atom = g.assumptions.settle(operand(value if value.dtype == np.bool_ else value != 0).atom)
    return atom.value if isinstance(atom, Const) else Traced(atom, weak=True)


def negate(value: Any) -> Any:
    holds = truth(value)
    return Traced(current().apply(NOT, holds._atom), True) if type(holds) is Traced else not holds


def both(left: Any, right: Arm) -> Any:
    return choose(left, right, lambda: left)


def either(left: Any, right: Arm) -> Any:
    return choose(left, lambda: left, right)


def choose(test: Any, then: Arm, otherwise: Arm, dead: Sequence[str] = ()) -> Any:
    """Runs a conditional expression or statement. The variables that are `dead` are not used."""
    holds = truth(test)
    if type(holds) is bool:
        return then() if holds else otherwise()
    return _traced_choice(holds._atom, (then, otherwise), dead)


@dataclass(slots=True)
class _Path:
    scope: Scope
    values: dict[Slot, Any]
    versions: dict[Base, Atom | None]


@operation
def _traced_choice(condition: Atom, arms: Sequence[Arm], dead: Sequence[str]) -> Any:
    g = current()
    join, paths = Join(g, arms, dead), []
    result = Slot.of({}, "", True, "")
    try:
        for k, arm in enumerate(arms):
            g.versions = dict(join.versions)
            try:
                with g.inside(scope := g.new_scope(statement=True)):
                    value = arm()
                    paths.append(_Path(scope, join.changes() | {result: value}, g.versions))
            except Exception as error:
                if (raised := g.memo.get("raised")) is None or raised[0] is not error:
                    raise
                join.undo()
                _require(g, condition if k else g.apply(NOT, condition), error, raised[1])
                break
            join.undo()
        else:
            _emit(join, condition, paths)
            return result.get()
    except TracingError:
        # What cannot be a branch of the code may still follow from the arguments.
        if (known := g.assumptions.specialise(condition)) is None:
            raise
        join.undo()
        k = int(known.value)
    return arms[1 - k]()


def _emit(join: Join, condition: Atom, paths: list[_Path]) -> None:
    g = join.g
    for slot in paths[0].values | paths[1].values:
        old = join.heap.slots.get(slot, UNBOUND)
        join.values[slot] = joined(g, slot.name, *(path.values.get(slot, old) for path in paths))
    phis = join.phis()
    for phi in phis:
        phi.widen(g)
    for edge, path in enumerate(paths):
        with g.inside(path.scope):
            join.note_writes(join.versions, path.versions)
            join.note_overlaps(edge)
    join.note_unknown(*(path.versions for path in paths))
    sides: list[list[Atom]] = []
    for edge, path in enumerate(paths):
        with g.inside(path.scope):
            g.versions = path.versions
            values = [phi.atom(g, edge, phi.shape(g, edge)) for phi in phis]
            for k, like in enumerate(sides[0][: len(phis)] if sides else ()):
                values[k] = arrays.with_shape(g, values[k], _shared_sizes(g, values[k], like))
            sides.append([*values, *(b.read(g) for b in join.bases()), *join.conditions(edge)])
    bodies = (ir.Body((), (), tuple(side)) for side in sides)
    join.bind(g.branch(condition, *bodies) if sides[0] else ())


def _shared_sizes(g: Graph, array: Atom, like: Atom) -> tuple[Atom, ...]:
    """The other branch's atom for each size that is equal, and that both branches can see."""
    pairs = zip(array.shape, like.shape)
    return tuple(b if g.assumptions.example(b) and g.equal(a, b) == TRUE else a for a, b in pairs)


# An exception that data decides becomes a failure of the compiled code.


def raised(make: Callable[[], Any]) -> Any:
    """The exception of a `raise` statement."""
    if (g := GRAPH.get()) is None:
        return make()
    g.memo["message"] = True  # so that it can mention traced values
    try:
        error = make()
    finally:
        g.memo["message"] = False
    error = error() if isinstance(error, type) else error
    g.memo["raised"] = error, g.places.here()[0]
    return error


@contextmanager
def catching() -> Iterator[None]:
    """Around the body of a `try`."""
    memo = {} if (g := GRAPH.get()) is None else g.memo
    outer, memo["catching"] = memo.get("catching"), True
    try:
        yield
    finally:
        memo["catching"] = outer


def _require(g: Graph, condition: Atom, error: Exception, span: Span) -> None:
    """Each check is a write to one hidden variable, which keeps it in the code and in order."""
    if g.memo.get("catching"):
        g.fail("inside a `try`, data cannot decide whether an exception is raised", "Use an `if`.")
    outer, g.span = g.span, span
    token: Base = g.memo["checks"]
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    token.write(g, g.emit(ir.Same(g.checked(token.read(g), condition, message), opaque=True)))
    g.span = outer
