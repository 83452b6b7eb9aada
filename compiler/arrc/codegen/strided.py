"""Arrays as generated code holds them: an address, and sizes and strides in elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrc.codegen.llvm import WORD, Code, Value, constant
from arrc.codegen.scalars import memory_type
from arrc.ir.types import Scalar


@dataclass(frozen=True, slots=True)
class Buffer:
    """A buffer of memory. `handle` addresses its reference count, and is null if it has none."""

    handle: Value
    data: Value


@dataclass(frozen=True, slots=True)
class View:
    """An array, or with no dimensions one element. `handle` is that of its buffer."""

    element: Scalar
    handle: Value
    data: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]

    def at(self, code: Code, *positions: Value) -> View:
        """The row or element at these leading positions."""
        offset = sum((p * stride for p, stride in zip(positions, self.strides)), code.word(0))
        data = code.offset(self.data, offset, memory_type(self.element))
        rest = len(positions)
        return replace(self, data=data, shape=self.shape[rest:], strides=self.strides[rest:])


def row_major(shape: Sequence[Value]) -> tuple[Value, ...]:
    strides = [constant(WORD, 1)] * len(shape)
    for k in reversed(range(1, len(shape))):
        strides[k - 1] = strides[k] * shape[k]
    return tuple(strides)


def product(code: Code, sizes: Sequence[Value]) -> Value:
    total = code.word(1)
    for size in sizes:
        total *= size
    return total


def unravel(flat: Value, shape: Sequence[Value]) -> list[Value]:
    """The positions of the element that is number `flat` in row-major order."""
    positions = []
    for size in reversed(shape[1:]):
        outer = flat // size
        positions.append(flat - outer * size)
        flat = outer
    return [flat, *reversed(positions)] if shape else []
