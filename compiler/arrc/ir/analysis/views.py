"""Which results of a statement lie in the memory of one of its operands.

    row = xs[i]               a view of a part of xs
    ys = reshape xs           a view of the whole of xs, if the rank stays
    zs = xs with [i] = 0      the whole of xs, overwritten

This is the one table of that. Aliases, storage, layout and reference counts follow from it, and add
only what branches, loops and calls hand on.
"""

from __future__ import annotations

from typing import NamedTuple, assert_never

from arrc.ir import nodes as ir
from arrc.ir.types import Scalar, Var, as_var


class Sharing(NamedTuple):
    """`result` lies in the memory of `source`. If `whole`, it has the same elements and layout."""

    result: Var
    source: Var
    whole: bool
    overwrites: bool = False


def sharing(statement: ir.Statement) -> list[Sharing]:
    results = statement.results
    match op := statement.op:
        case ir.Apply() | ir.Assert() | ir.Trace() | ir.If() | ir.Loop() | ir.Call():
            return []
        case ir.Same(source) | ir.Index(source):
            scalar = isinstance(results[0].type, Scalar)
            return [] if scalar else [Sharing(results[0], as_var(source), isinstance(op, ir.Same))]
        case ir.Transpose(array) | ir.Place(array):
            return [Sharing(results[0], array, whole=False)]
        case ir.Reshape(array, shape):
            return [Sharing(results[0], array, whole=len(shape) == len(array.shape))]
        case ir.Update(array):
            return [Sharing(results[0], array, whole=True, overwrites=True)]
        case ir.Parallel():
            return [
                Sharing(array, into, not isinstance(channel.output, ir.Filter), overwrites=True)
                for channel in op.channels(results)
                for array, into in zip(channel.arrays, channel.output.into)
            ]
        case ir.Iota() | ir.Replicate() | ir.Concat() | ir.Copy() | ir.Literal():
            return []
        case ir.Constant() | ir.Blank() | ir.Alloc():
            return []
        case ir.Derivative() | ir.CustomAdjoint():
            return []  # The copies that this takes are inserted when the node is removed.
        case _:
            assert_never(op)


def is_view(statement: ir.Statement) -> bool:
    """Whether a statement only gives an address, and touches no element."""
    return any(not shared.overwrites for shared in sharing(statement))
