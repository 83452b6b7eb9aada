"""What the symbols and type parameters of a program stand for while it is staged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from arrc.check.core import Lambda, Witness
from arrc.check.types.nodes import Argument, Param
from arrc.stage.values import Value, field_of, payload_of, shape_of


@dataclass(frozen=True, slots=True)
class Deferred:
    """A type or a size as a use gave it. Most are never needed, and some cannot be computed."""

    argument: Argument
    frame: Frame


@dataclass(frozen=True, slots=True)
class Generic:
    """A local function, which each use instantiates anew."""

    body: Lambda
    frame: Frame


@dataclass(slots=True)
class Frame:
    """The bindings of a function's body, a branch or a loop's body."""

    outer: Frame | None = None
    bound: dict[Param, Value | Deferred | Generic] = field(default_factory=dict)

    def find(self, name: Param) -> Value | Deferred | Generic | None:
        frame: Frame | None = self
        while frame is not None:
            if (found := frame.bound.get(name)) is not None:
                return found
            frame = frame.outer
        return None

    def expose(self, witnesses: Iterable[Witness], value: Value) -> None:
        for witness in witnesses:
            self.bound[witness.size] = measure(value, witness)


def measure(value: Value, witness: Witness) -> Value:
    for step in witness.path:
        if isinstance(step, str):
            value = field_of(value, step)
        else:
            constructor, position = step
            value = payload_of(value, constructor)[position]
    return value if witness.dimension is None else shape_of(value)[witness.dimension]
