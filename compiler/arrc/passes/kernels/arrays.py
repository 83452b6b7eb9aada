"""`Iota`, `Replicate` and `Copy` as the parallel operations that they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.types import I64, Atom, Const, Var


def indices(space: Sequence[Atom]) -> tuple[Var, ...]:
    return tuple(Var(I64) for _ in space)


def fill(
    builder: Builder, result: Var, at: Callable[..., Atom], into: tuple[Var, ...] = ()
) -> None:
    """Binds `result` to the array of `at(*index)`."""
    body = builder.body(indices(result.shape), lambda *index: [at(*index)])
    builder.add([result], ir.Parallel(result.shape, body, (ir.Map(into),)))


class Fills:
    """Remembers the arrays whose elements are all one scalar."""

    def __init__(self) -> None:
        self._scalars: dict[Atom, Atom] = {}

    def note(self, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Replicate(value=source) | ir.Copy(source) | ir.Reshape(source):
                if scalar := self.scalar(source):
                    self._scalars[statement.results[0]] = scalar
            case ir.Constant(data) if data.size and not data.tobytes().strip(b"\0"):
                self._scalars[statement.results[0]] = Const(statement.results[0].scalar, 0)

    def scalar(self, value: Atom) -> Atom | None:
        return self._scalars.get(value) if value.is_array else value

    def element(self, builder: Builder, value: Atom, index: Sequence[Atom]) -> Atom:
        """An element of an array, or a scalar itself."""
        return self.scalar(value) or builder.index(value, *index)

    def spell_out(self, builder: Builder, statement: ir.Statement) -> None:
        """Emits the statement, as a `Parallel` if it is one of the three."""
        match statement.op:
            case ir.Iota():
                fill(builder, statement.results[0], lambda i: i)
            case ir.Replicate(value=value):
                fill(builder, statement.results[0], lambda _, *j: self.element(builder, value, j))
            case ir.Copy(array):
                fill(builder, statement.results[0], lambda *i: self.element(builder, array, i))
            case _:
                builder.statements.append(statement)
