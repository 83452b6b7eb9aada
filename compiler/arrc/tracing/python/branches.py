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
from arrc.tracing.python.joins import Join
from arrc.tracing.python.lists import TracedList
from arrc.tracing.python.optional import Optional
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import Array, ListArray, Traced, fail, operand, operation
from arrc.tracing.views import Base

Arm = Callable[[], Any]


def truth(value: Any) -> Any:
    """`bool(value)`, which stays traced unless sizes and integer arguments decide it."""
    if isinstance(value, Optional):
        return both(value.present, lambda: truth(value.value))
    if isinstance(value, TracedList | ListArray):
        value = (value.length if isinstance(value, TracedList) else value.shape[0]) > 0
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


def identical(a: Any, b: Any) -> Any:
    """`a is b`."""
    for mine, other in ((a, b), (b, a)):
        if isinstance(mine, Optional) and other is None:
            return negate(mine.present)
        if type(other) is bool and type(mine) is Traced and mine._weak and mine.dtype == bool:
            return truth(mine) if other else negate(mine)
    views = [x.real._view for x in (a, b) if isinstance(x, Array) and x.real._view]
    if a is not b and len(views) == 2 and views[0].base in views[1].base.aliases:
        fail("a branch or a loop decides whether these are the same array", "Keep a flag for it.")
    return a is b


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
            except RecursionError:
                g.fail("data decides how deep this recursion goes", "Write it as a `while` loop.")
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
        join.values[slot] = join.joined(slot.name, *(path.values.get(slot, old) for path in paths))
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
    error = _as_message(g, make)
    error = error() if isinstance(error, type) else error
    g.memo["raised"] = error, g.places.here()[0]
    return error


def printed(call: Callable[[], Any]) -> Any:
    """A call of `print`, which is no reason to unroll a loop."""
    g = GRAPH.get()
    return _as_message(g, call) if g and g.scope.owner else call()


def _as_message(g: Graph, make: Callable[[], Any]) -> Any:
    """Meanwhile, text shows a traced value by its type."""
    outer, g.memo["message"] = g.memo.get("message"), True
    try:
        return make()
    finally:
        g.memo["message"] = outer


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
    if g.memo.get("catching"):
        g.fail("inside a `try`, data cannot decide whether an exception is raised", "Use an `if`.")
    outer, g.span = g.span, span
    g.insist(condition, f"{type(error).__name__}: {error}".removesuffix(": "))
    g.span = outer


def bound(flag: Any, name: str) -> Callable[[Any], Any]:
    """What to pass the value of a variable through, which has one only if `flag` is true."""
    if flag is True:
        return lambda value: value
    message = f"`{name}` is read before it has a value"
    if flag is False:
        raise raised(lambda: UnboundLocalError(message))

    @operation
    def checked(value: Any) -> Any:
        g, holds = current(), operand(flag).atom
        if type(value) is Traced and value._view is None:  # this way, a loop can be parallel
            return Traced(g.checked(value._atom, holds, message), value._weak)
        if g.scope.function is g.root:
            g.insist(holds, message)
        return value

    return checked
