"""Strip mining: a loop as a nest of shorter loops, which is how reverse mode checkpoints it.

    loop s for i < n do f i s      ->      loop s for j < n / m do
                                             loop s for k < m do f (j * m + k) s

Reverse mode stores the state of each iteration of the outer loop, and runs one inner loop at a time
again. With m near the square root of n, memory grows with that root, for one more forward sweep.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.builder import FoldingBuilder
from arrc.ir.traverse import Substitution, map_bodies
from arrc.ir.types import F64, I64, ONE, TRUE, ZERO, Atom, Const, Var, as_var

MAX_LEVELS = 8
SHORT = 16


def fresh(variables: Sequence[Var]) -> tuple[Var, ...]:
    """New variables of these types. A size among them is renewed in the others' types too."""
    return Substitution(renaming=True).binders(tuple(variables))


def repeat(
    b: FoldingBuilder,
    count: Atom,
    like: Sequence[Var],
    initial: Sequence[Atom],
    step: Callable[..., Sequence[Atom]],
) -> tuple[Var, ...]:
    """A counted loop of `step(counter, *state)`, whose state has the types of `like`."""
    body = b.body([Var(I64), *fresh(like)], step)
    return b.add(fresh(like), ir.Loop(count, None, tuple(initial), body))


def strip_mine(b: FoldingBuilder, statement: ir.Statement, levels: int = 2) -> None:
    """Emits a loop as so many loops inside each other. A `while` loop always becomes two."""
    op = statement.op
    assert isinstance(op, ir.Loop)
    if op.count is None:
        values = _while(b, op, op.condition or 0)
    else:
        levels = max(1, min(levels, MAX_LEVELS))
        count = b.apply(p.MAX, b.convert(op.count, I64), ZERO)
        root = b.apply(p.POW, b.convert(count, F64), Const(F64, 1 / levels))
        length = b.apply(p.MAX, b.convert(b.apply(p.CEIL, root), I64), ONE)
        values = _counted(b, op, op.initial, ZERO, count, length, levels)
    for result, value in sorted(zip(statement.results, values), key=lambda pair: pair[0].is_array):
        b.add([result], ir.Reshape(value, result.shape) if result.shape else ir.Same(value))


def with_checkpoints(body: ir.Body) -> ir.Body:
    """Strip-mines the loops that are inside no other, but for those known to be short."""
    b = FoldingBuilder()
    for statement in body.statements:
        op, b.span = statement.op, statement.span
        if isinstance(op, ir.Loop) and not (isinstance(op.count, Const) and op.count.value < SHORT):
            strip_mine(b, statement)
        else:
            b.statements.append(map_bodies(statement, with_checkpoints))
    return ir.Body(body.params, tuple(b.statements), body.results)


def _checkpoint(b: FoldingBuilder, state: Sequence[Var]) -> list[Var]:
    """Copies, so that reverse mode stores an array rather than every write to it."""
    return [b.emit(ir.Copy(as_var(value))) if value.is_array else value for value in state]


def _counted(
    b: FoldingBuilder,
    op: ir.Loop,
    initial: Sequence[Atom],
    start: Atom,
    count: Atom,
    length: Atom,
    levels: int,
) -> tuple[Var, ...]:
    def iteration(k: Var, *state: Var) -> Sequence[Atom]:
        return b.inline(op.body, [b.convert(b.plus(start, k), op.counter.scalar), *state])

    def strip(j: Var, *state: Var) -> Sequence[Atom]:
        done = b.apply(p.MUL, j, stride)
        left = b.apply(p.MIN, stride, b.minus(count, done))
        return _counted(b, op, _checkpoint(b, state), b.plus(start, done), left, length, levels - 1)

    if levels == 1:
        return repeat(b, count, op.state, initial, iteration)
    stride = b.product([length] * (levels - 1))
    strips = b.apply(p.QUOT, b.plus(count, b.minus(stride, ONE)), stride)
    return repeat(b, strips, op.state, initial, strip)


def _while(b: FoldingBuilder, op: ir.Loop, condition: int) -> tuple[Var, ...]:
    """Strip `j` has `j + 1` iterations, so no count is needed to reach a square root."""

    def strip(j: Var, *state: Var) -> Sequence[Atom]:
        start = b.apply(p.ASHR, b.apply(p.MUL, j, b.plus(j, ONE)), ONE)

        def iteration(k: Var, _: Var, *inner: Var) -> Sequence[Atom]:
            new = b.inline(op.body, [b.plus(start, k), *inner])
            return [b.all([new[condition], b.apply(p.LT, k, j)]), *new]

        like = (Var(TRUE.type), *op.state)
        first: tuple[Atom, ...] = (TRUE, *_checkpoint(b, state))
        body = b.body([Var(I64), *fresh(like)], iteration)
        return b.add(fresh(like), ir.Loop(None, 0, first, body))[1:]

    body = b.body([Var(I64), *fresh(op.state)], strip)
    return b.add(fresh(op.state), ir.Loop(None, condition, op.initial, body))
