"""What a statement may do besides giving its results, which decides where it may move."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Const

T = TypeVar("T")


def can_refuse(op: ir.Apply) -> bool:
    """Whether a primitive may fail on these operands."""
    if not (op.prim.refusal and op.type.is_integer):
        return False
    right = op.args[1]
    return not isinstance(right, Const) or op.prim.refuses(right.value)


def is_total(op: ir.Op) -> bool:
    """Whether `op` is cheap and safe anywhere: it cannot fail, loop, allocate or touch memory."""
    match op:
        case ir.Apply():
            return not can_refuse(op)
        case ir.Same() | ir.Transpose() | ir.Constant():
            return True
        case ir.Reshape(array, shape):
            return len(shape) == len(array.shape)
        case ir.If():
            return all(is_total(s.op) for block in bodies_of(op) for s in block.statements)
        case _:
            return False


def is_effect(op: ir.Op) -> bool:
    """Whether `op` stays although nothing uses its results."""
    return isinstance(op, (ir.Assert, ir.Trace))


def bounds_message(positions: Sequence[T], shape: Sequence[T]) -> list[str | T]:
    """The parts of the message for an index that is out of bounds."""
    parts: list[str | T] = []
    for position in positions:
        parts += [", " if parts else "index [", position]
    parts.append("] is out of bounds for an array of shape ")
    for size in shape:
        parts += ["[", size, "]"]
    return parts
