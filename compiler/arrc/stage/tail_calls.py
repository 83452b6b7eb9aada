"""Tail-call elimination: a function's calls of itself in tail position become a loop.

    def gcd a b =                              loop (go, a, b) = (true, a, b) while go do
      if b == 0 then a              ->           if b == 0 then (false, a, b)
      else gcd b (a % b)                         else (true, b, a % b)

The last round leaves the results in the state. An array goes where the parameter that it came from
was, so that an accumulator is still updated in place. Parameters that never change are no state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution
from arrc.ir.types import FALSE, TRUE, ZERO, Atom, Const, Var


def without_tail_calls(function: ir.Function, body: ir.Body) -> ir.Body:
    """`body` is to be that of `function`, whose calls also give sizes after the body's results."""
    ends = list(_ends(function, body))
    calls = [end for end in ends if isinstance(end, ir.Call)]
    if not calls:
        return body
    sizes = {size for param in body.params for size in param.shape}
    changing = {
        k: param
        for k, param in enumerate(body.params)
        if param not in sizes and any(call.args[k] is not param for call in calls)
    }
    slots = list(changing.values())
    places = _places(slots, body, [end for end in ends if not isinstance(end, ir.Call)])
    builder = Builder(function.span)

    def step(_round: Var, _go: Var, *state: Var) -> Sequence[Atom]:
        def next_state(end: ir.Call | tuple[Atom, ...]) -> list[Atom]:
            if isinstance(end, ir.Call):
                return [TRUE, *(end.args[k] for k in changing), *state[len(changing) :]]
            given = dict(zip(places, end))
            return [FALSE, *(given.get(k) or _unused(builder, s) for k, s in enumerate(state))]

        with builder.nested() as statements:
            results = _rewrite(builder, function, body, next_state)
        names: dict[Var, Atom] = {}
        for param, now in zip(changing.values(), state):
            names |= {old: new for old, new in zip(param.shape, now.shape) if isinstance(old, Var)}
            names[param] = now
        renaming = Substitution(names, renaming=True)
        builder.statements += map(renaming.statement, statements)
        return renaming.atoms(results)

    initial = [*changing.values(), *(_unused(builder, slot) for slot in slots[len(changing) :])]
    _, *final = builder.loop([TRUE, *initial], step, condition=0)
    return ir.Body(body.params, tuple(builder.statements), tuple(final[k] for k in places))


def _tail(function: ir.Function, body: ir.Body) -> ir.Call | tuple[Atom, ir.Body, ir.Body] | None:
    """The body's last statement, if it gives all the results and is the call or leads to one."""
    if not body.statements:
        return None
    op, own = body.statements[-1].op, body.statements[-1].results
    if isinstance(op, ir.Call) and op.function is function:
        return op if own[: len(body.results)] == body.results else None
    if not (isinstance(op, ir.If) and set(body.results) <= set(own)):
        return None
    then, otherwise = (
        ir.Body((), side.statements, tuple(side.results[own.index(r)] for r in body.results))
        for side in (op.then, op.otherwise)
    )
    return (
        (op.condition, then, otherwise)
        if any(_tail(function, s) for s in (then, otherwise))
        else None
    )


def _ends(function: ir.Function, body: ir.Body) -> Iterator[ir.Call | tuple[Atom, ...]]:
    """How each path through the body ends: in a tail call, or with its results."""
    tail = _tail(function, body)
    if isinstance(tail, tuple):
        for side in tail[1:]:
            yield from _ends(function, side)
    else:
        yield tail or body.results


def _rewrite(
    builder: Builder,
    function: ir.Function,
    body: ir.Body,
    next_state: Callable[[ir.Call | tuple[Atom, ...]], list[Atom]],
) -> Sequence[Atom]:
    tail = _tail(function, body)
    builder.statements += body.statements[:-1] if tail else body.statements
    if not isinstance(tail, tuple):
        return next_state(tail or body.results)
    then, otherwise = (
        builder.body((), lambda side=side: _rewrite(builder, function, side, next_state))
        for side in tail[1:]
    )
    return builder.branch(tail[0], then, otherwise)


def _places(slots: list[Var], body: ir.Body, returns: Sequence[tuple[Atom, ...]]) -> list[int]:
    """For each result, its position in the state. `slots` gains those that no parameter lends."""
    storage, places = Storage(body), list[int]()
    for k, result in enumerate(body.results):
        arrays = (values[k] for values in returns if result.is_array)
        sources = {root for array in arrays for root in storage.possible(storage.root(array))}
        fitting = (
            place
            for place, slot in enumerate(slots)
            if slot in sources and len(slot.shape) == len(result.shape) and place not in places
        )
        places.append(next(fitting, len(slots)))
        if places[-1] == len(slots):
            slots.append(Var(result.type))
    return places


def _unused(builder: Builder, like: Atom) -> Atom:
    if like.is_array:
        return builder.emit(ir.Blank(like.scalar, (ZERO,) * len(like.shape)))
    return Const(like.scalar, 0)
