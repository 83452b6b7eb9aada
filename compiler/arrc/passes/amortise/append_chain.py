"""Finds the versions of an array that a loop appends to.

A *version* is the loop's parameter, or is made from a version by `++`, a slice of step 1, an
update or a renaming, perhaps in a branch or an inner loop. Only those count that lead to the array
of the next iteration.
"""

from __future__ import annotations

from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.builder import binds
from arrc.ir.traverse import bodies_of
from arrc.ir.types import ONE, ZERO, Atom, Const, Var

# A branch may start afresh from an existing array of up to this many rows, which is then copied.
MAX_COPIED = 16

_NEW_ARRAYS = (ir.Parallel, ir.Iota, ir.Replicate, ir.Concat, ir.Copy, ir.Literal, ir.Blank)


@dataclass(frozen=True, slots=True)
class Versions:
    """`sources` gives the versions that each is made from. The flags say what happens to them."""

    sources: dict[Atom, tuple[Atom, ...]]
    appends: bool
    prepends: bool
    drops_front: bool


def versions_of(loop: ir.Loop, position: int) -> Versions | None:
    """None unless the array at this position of the state grows, and keeps the shape of a row."""
    array = loop.state[position]
    if not array.shape or array.shape[0] not in loop.state or {*array.shape[1:]} & {*loop.state}:
        return None
    search = _Search(array)
    search.visit(loop.body)
    sources: dict[Atom, tuple[Atom, ...]] = {}
    pending = [loop.body.results[position]]
    while pending:
        if (version := pending.pop()) not in search.sources:
            return None
        if version not in sources:
            sources[version] = search.sources[version]
            pending += sources[version]
    if any(param in sources and result not in sources for param, result in search.carried):
        return None
    appends = prepends = drops_front = False
    for version in sources:
        match search.makers.get(version):
            case ir.Concat(arrays):
                at = arrays.index(sources[version][0])
                appends, prepends = appends or at < len(arrays) - 1, prepends or at > 0
            case ir.Index(_, (ir.Slice(start),)):
                drops_front |= start != ZERO
    return Versions(sources, appends, prepends, drops_front) if appends or prepends else None


class _Search:
    """Finds all that is made from `array`. `carried` pairs inner loops' parameters and results."""

    def __init__(self, array: Var) -> None:
        self.row = array.shape[1:]
        self.sources: dict[Atom, tuple[Atom, ...]] = {array: ()}
        self.makers: dict[Atom, ir.Op] = {}
        self.carried: list[tuple[Var, Var]] = []

    def visit(self, body: ir.Body) -> None:
        for statement in body.statements:
            op = statement.op
            if isinstance(op, ir.Loop):
                for param, initial, result in zip(op.state, op.initial, statement.results):
                    if initial in self.sources:
                        self.sources[param] = (initial,)
                        self.carried.append((param, result))
            if isinstance(op, (ir.If, ir.Loop)):
                for inner in bodies_of(op):
                    self.visit(inner)
            for k, result in enumerate(statement.results):
                self.makers[result] = op
                same_row = result.shape[1:] == self.row or not bodies_of(op)
                if result.shape and same_row and (found := self.made_from(op, k)):
                    self.sources[result] = found

    def made_from(self, op: ir.Op, k: int) -> tuple[Atom, ...]:
        """The versions from which result `k` comes; none if it is no version."""
        operands: tuple[Atom, ...] = ()
        match op:
            case ir.Concat(arrays):
                operands = tuple(array for array in arrays if array in self.sources)[:1]
            case ir.Same(array, False):
                operands = (array,)
            case ir.Reshape(array, shape) if len(shape) == len(array.shape):
                operands = (array,)
            case ir.Index(array, (ir.Slice(step=step),)) if step == ONE:
                operands = (array,)
            case ir.Update(array, (_, *_), _, None):
                operands = (array,)
            case ir.Loop():
                operands = (op.state[k], op.body.results[k])
            case ir.If():
                sides = (side for side in bodies_of(op) if not self.restarts(side, k))
                operands = tuple(side.results[k] for side in sides)
        return operands if all(operand in self.sources for operand in operands) else ()

    def restarts(self, side: ir.Body, k: int) -> bool:
        """Whether a branch gives another array, which is short or costs as much as a copy."""
        array = side.results[k]
        is_new = array in binds(side) and isinstance(self.makers[array], _NEW_ARRAYS)
        is_short = isinstance(length := array.shape[0], Const) and length.value <= MAX_COPIED
        return array not in self.sources and (is_new or is_short)
