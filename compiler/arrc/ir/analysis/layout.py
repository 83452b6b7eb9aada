"""Which arrays are dense: row-major without gaps, so that their shape gives their strides."""

from __future__ import annotations

from collections.abc import Iterable

from arrc.ir import nodes as ir
from arrc.ir.analysis.views import sharing
from arrc.ir.traverse import bodies_of
from arrc.ir.types import ONE, ZERO, Atom, Var


def strided_arrays(function: ir.Function) -> set[Var]:
    """The arrays that are not known to be dense."""
    strided: set[Var] = set()
    _find_strided(function.body, strided)
    return strided


def _find_strided(body: ir.Body, strided: set[Var]) -> None:
    """Adds the body's own arrays to `strided`."""

    def inherit(targets: Iterable[Var], sources: Iterable[Atom]) -> bool:
        new = [t for t, s in zip(targets, sources) if s in strided and t not in strided]
        strided.update(target for target in new if target.shape)
        return any(target.shape for target in new)

    for statement in body.statements:
        results, op = statement.results, statement.op
        if isinstance(op, ir.Loop):
            inherit(op.state, op.initial)
        for inner in bodies_of(op):
            _find_strided(inner, strided)
        for result, source, *_ in sharing(statement):
            if source in strided or _leaves_gaps(op):
                strided.update([result] if result.shape else [])
        match op:
            case ir.If():
                inherit(results, op.then.results)
                inherit(results, op.otherwise.results)
            case ir.Loop():
                while inherit(op.state, op.body.results):
                    _find_strided(op.body, strided)
                inherit(results, op.state)


def _leaves_gaps(op: ir.Op) -> bool:
    if isinstance(op, ir.Index):
        return not is_contiguous(op.array, op.subscripts)
    return isinstance(op, ir.Transpose)


def is_contiguous(array: Var, subscripts: tuple[ir.Subscript, ...]) -> bool:
    """Positions, then at most one slice of step 1, then whole dimensions."""
    sliced = False
    for subscript, size in zip(subscripts, array.shape):
        if sliced and subscript != ir.Slice(ZERO, size, ONE):
            return False
        if isinstance(subscript, ir.Slice):
            if subscript.step != ONE:
                return False
            sliced = True
    return True
