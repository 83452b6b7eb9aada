"""`Iota`, `Replicate` and `Copy` as the parallel operations that they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.types import I64, Atom, Var


def indices(space: Sequence[Atom]) -> tuple[Var, ...]:
    return tuple(Var(I64) for _ in space)


def element(builder: Builder, value: Atom, index: Sequence[Atom]) -> Atom:
    """An element of an array, or a scalar itself."""
    return builder.index(value, *index) if value.is_array else value


def fill(
    builder: Builder, result: Var, at: Callable[..., Atom], into: tuple[Var, ...] = ()
) -> None:
    """Binds `result` to the array of `at(*index)`."""
    body = builder.block(indices(result.shape), lambda *index: [at(*index)])
    builder.add([result], ir.Parallel(result.shape, body, (ir.Map(into),)))


def spell_out(builder: Builder, statement: ir.Statement) -> None:
    """Emits the statement, as a `Parallel` if it is one of the three."""
    match statement.op:
        case ir.Iota():
            fill(builder, statement.results[0], lambda i: i)
        case ir.Replicate(value=value):
            fill(builder, statement.results[0], lambda _, *rest: element(builder, value, rest))
        case ir.Copy(array):
            fill(builder, statement.results[0], lambda *index: builder.index(array, *index))
        case _:
            builder.statements.append(statement)
