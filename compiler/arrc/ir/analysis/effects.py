"""Effect analysis: what a statement may do besides computing, which decides where it may go.

    y = x + 1       nothing         total: it may run anywhere, even where it would not have
    y = xs[i?]      READS | FAILS   it may move later, or go if `y` is unused
    assert c        ASSERTS         it stays although it has no result

`effects` is the only table. Every other question here is a mask over it.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar, assert_never

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Const

T = TypeVar("T")


class Effect(IntEnum):
    """The bits of a set of effects. `enum.Flag` is too slow for a question asked this often."""

    NONE = 0
    FAILS = 1  # It checks an index or a divisor of its own.
    ASSERTS = 2
    PRINTS = 4
    READS = 8  # It reads or addresses memory, perhaps relying on an earlier check.
    OVERWRITES = 16
    ALLOCATES = 32
    LOOPS = 64
    DIVERGES = 128  # It may never end.
    CALLS = 256
    RECURSES = 512  # It may run out of stack.


OBSERVABLE = Effect.ASSERTS | Effect.PRINTS
UNSAFE_TO_SPECULATE = OBSERVABLE | Effect.FAILS | Effect.DIVERGES
_STOPS = Effect.FAILS | Effect.ASSERTS | Effect.ALLOCATES | Effect.LOOPS | Effect.CALLS


def effects(op: ir.Op) -> int:
    """The effects of `op` itself, without those of its bodies."""
    match op:
        case ir.Apply():
            return Effect.FAILS if can_refuse(op) else Effect.NONE
        case ir.Index():
            return Effect.READS | Effect.FAILS * is_checked(op)
        case ir.Update():
            return Effect.OVERWRITES | Effect.FAILS * is_checked(op)
        case ir.Same() | ir.Transpose() | ir.Constant() | ir.If():
            return Effect.NONE
        case ir.Reshape(array, shape):
            return Effect.READS * (len(shape) != len(array.shape))
        case ir.Place():
            return Effect.READS
        case ir.Assert():
            return Effect.ASSERTS
        case ir.Trace():
            return Effect.PRINTS
        case ir.Call():
            callee = op.function.summary
            overwrites = Effect.OVERWRITES * bool(callee.consumes)
            return Effect.CALLS | overwrites | callee.effects & (OBSERVABLE | Effect.RECURSES)
        case ir.Loop():
            return Effect.LOOPS | Effect.DIVERGES * (op.count is None)
        case ir.Parallel():
            return Effect.LOOPS | Effect.OVERWRITES * any(output.into for output in op.outputs)
        case ir.Iota() | ir.Replicate() | ir.Concat() | ir.Copy():
            return Effect.ALLOCATES | Effect.LOOPS
        case ir.Derivative() | ir.CustomAdjoint():
            return Effect.ALLOCATES | Effect.LOOPS
        case ir.Literal() | ir.Blank() | ir.Alloc():
            return Effect.ALLOCATES
        case _:
            assert_never(op)


def may(op: ir.Op, wanted: int) -> bool:
    """Whether `op` has one of the `wanted` effects, at any depth."""
    if effects(op) & wanted:
        return True
    return any(may(s.op, wanted) for body in bodies_of(op) for s in body.statements)


def is_total(op: ir.Op) -> bool:
    """Whether `op` is cheap and safe anywhere: it has no effect at all."""
    return not may(op, ~Effect.NONE)


def is_effect(op: ir.Op) -> bool:
    """Whether `op` stays although nothing uses its results."""
    return bool(effects(op) & OBSERVABLE)


def has_effects(*bodies: ir.Body) -> bool:
    """Whether an assertion or a trace would be lost with these bodies."""
    return any(may(statement.op, OBSERVABLE) for body in bodies for statement in body.statements)


def prints(statement: ir.Statement) -> bool:
    return may(statement.op, Effect.PRINTS)


def may_fail(op: ir.Op) -> bool:
    """Whether `op` has a check, a trace, a call or a loop that may not end."""
    return may(op, UNSAFE_TO_SPECULATE | Effect.CALLS)


def may_stop(statement: ir.Statement) -> bool:
    """Whether compiled code may leave the statement early: it fails, or polls for an interrupt."""
    return may(statement.op, _STOPS)


def may_overwrite(op: ir.Op) -> bool:
    """Whether `op` may overwrite an array that it did not make, which no parallel body does."""
    if effects(op) & Effect.OVERWRITES:
        return True
    bodies = [] if isinstance(op, ir.Parallel) else bodies_of(op)
    return any(may_overwrite(statement.op) for body in bodies for statement in body.statements)


def can_refuse(op: ir.Apply) -> bool:
    """Whether a primitive may fail on these operands."""
    if not (op.prim.refusal and op.type.is_integer):
        return False
    right = op.args[1]
    return not isinstance(right, Const) or op.prim.refuses(right.value)


def is_checked(op: ir.Index | ir.Update) -> bool:
    return ir.Checked in map(type, op.subscripts)


STACK_EXHAUSTED = "out of stack: the recursion is too deep"


def bounds_message(positions: Sequence[T], shape: Sequence[T]) -> list[str | T]:
    """The parts of the message for an index that is out of bounds."""
    parts: list[str | T] = []
    for position in positions:
        parts += [", " if parts else "index [", position]
    parts.append("] is out of bounds for an array of shape ")
    for size in shape:
        parts += ["[", size, "]"]
    return parts
