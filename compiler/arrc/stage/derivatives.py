"""Stages `jvp2`, `vjp2` and `with_vjp` as nodes, which the pass `differentiate` replaces."""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.strip_mining import strip_mine
from arrc.ir.types import Var, as_var
from arrc.stage.emitter import Emitter
from arrc.stage.values import Value, call, leaves, map_leaves, rebuild, tuple_of


def _lambda(e: Emitter, function: Value, like: Value) -> tuple[ir.Body, Value]:
    param = map_leaves(lambda leaf: Var(leaf.type), like)
    return e.capture(lambda: call(function, param), *map(as_var, leaves(param)))


def derivative(e: Emitter, function: Value, point: Value, seed: Value, reverse: bool) -> Value:
    body, result = _lambda(e, function, point)
    values, derived = e.derivative(body, leaves(point), leaves(seed), reverse)
    return tuple_of([rebuild(result, values), rebuild(point if reverse else result, derived)])


def with_vjp(e: Emitter, function: Value, rule: Value, point: Value) -> Value:
    return with_rules(e, function, None, rule, point)


def with_rules(
    e: Emitter, function: Value, forward: Value | None, reverse: Value, point: Value
) -> Value:
    result = call(function, point)
    adjoints, _ = _lambda(e, call(reverse, result), result)
    tangents = None if forward is None else _lambda(e, call(forward, result), point)[0]
    custom = ir.CustomAdjoint(tuple(leaves(result)), tuple(leaves(point)), adjoints, tangents)
    return rebuild(result, e.emit_all(custom))


def checkpoint_last_loop(e: Emitter, levels: int) -> None:
    """Applies `#[stripmine(levels)]` to the loop that has just been staged."""
    if e.statements and isinstance(e.statements[-1].op, ir.Loop):
        strip_mine(e, e.statements.pop(), levels)
