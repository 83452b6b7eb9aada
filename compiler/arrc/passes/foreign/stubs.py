"""Stubs: functions whose blank results a routine of NumPy's fills (`codegen/foreign.py`)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps

from arrc.ir import nodes as ir
from arrc.ir.builder import FoldingBuilder
from arrc.ir.calls import complete
from arrc.ir.types import I64, Array, Atom, Var

_Maker = Callable[[ir.Function], ir.Function]


def _once(make: _Maker) -> _Maker:
    @wraps(make)
    def made(function: ir.Function) -> ir.Function:
        if make not in function.cache:
            function.cache[make] = make(function)
        found: ir.Function = function.cache[make]
        return found

    return made


@_once
def stub(function: ir.Function) -> ir.Function:
    """One with the function's signature."""
    assert function.foreign
    return _stub(function, function.foreign, function.body.params, ())


@_once
def batched_stub(function: ir.Function) -> ir.Function:
    """One that takes a count first, and has that many of each array and result."""
    assert function.foreign
    count = Var(I64, "count")
    params = [stacked(param, count) if param.is_array else param for param in function.body.params]
    routine = replace(function.foreign, operands=tuple(k + 1 for k in function.foreign.operands))
    return _stub(function, routine, (count, *params), (count,))


def stacked(array: Atom, count: Atom) -> Var:
    return Var(Array(array.scalar, (count, *array.shape)))


def _stub(
    function: ir.Function, routine: ir.Routine, params: Sequence[Var], batch: tuple[Atom, ...]
) -> ir.Function:
    builder = FoldingBuilder(function.span)
    blanks = [ir.Blank(result.scalar, batch + result.shape) for result in function.body.results]
    body = builder.body(params, lambda *_: [builder.emit(blank) for blank in blanks])
    routine = replace(routine, is_stub=True)
    complete([made := ir.Function(f"numpy.{routine.name}", body, function.span, foreign=routine)])
    return made
