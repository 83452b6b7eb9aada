"""The types of the IR, and the atoms that have them: variables and constants."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = bool | int | float


class Scalar(enum.Enum):
    """A primitive type. Its value is its name in the language."""

    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F16 = "f16"
    F32 = "f32"
    F64 = "f64"

    def __init__(self, name: str) -> None:
        self.is_float = name[0] == "f"
        self.is_signed = name[0] == "i"
        self.is_integer = name[0] in "iu"
        self.bits = 8 if name == "bool" else int(name[1:])
        self.size = self.bits // 8
        self.dtype: np.dtype[Any] = np.dtype(bool if name == "bool" else f"{name[0]}{self.size}")

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.value

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Scalar:
        """The type that holds `dtype`'s values; a ValueError if there is none."""
        return Scalar("bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}")

    @property
    def lowest(self) -> Number:
        if self.is_float:
            return -math.inf
        return self.wrap(-(1 << self.bits - 1) if self.is_signed else 0)

    @property
    def highest(self) -> Number:
        if self.is_float:
            return math.inf
        return self.wrap((1 << self.bits - self.is_signed) - 1)

    def wrap(self, value: Any) -> Number:
        """`value` as this type holds it: integers wrap around, and floats are rounded."""
        if self.is_integer:
            half = self.is_signed << self.bits - 1
            return (int(value) + half) % (1 << self.bits) - half
        if self is Scalar.F64:
            return float(value)
        if self.is_float:
            if isinstance(value, int) and (excess := value.bit_length() - 53) > 0:
                # NumPy goes by way of f64. With a sticky last bit, that is still one rounding.
                value = (value >> excess | (value % (1 << excess) > 0)) << excess
            with np.errstate(over="ignore"):
                return float(self.dtype.type(value))
        return bool(value)


BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 = Scalar


@dataclass(frozen=True, slots=True)
class Array:
    """A regular array. Its shape holds i64 atoms; an empty shape is a scalar kept in memory."""

    element: Scalar
    shape: tuple[Atom, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, slots=True)
class Memory:
    """A buffer: bytes that arrays are placed in."""


MEMORY = Memory()
Type: TypeAlias = Scalar | Array | Memory


@dataclass(eq=False, slots=True)
class Var:
    """A variable, equal only to itself. `name` is a label for people: the user's, or empty."""

    type: Type
    name: str = ""

    @property
    def scalar(self) -> Scalar:
        """The type of this scalar, or of this array's elements."""
        if isinstance(self.type, Array):
            return self.type.element
        assert isinstance(self.type, Scalar)
        return self.type

    @property
    def shape(self) -> tuple[Atom, ...]:
        return self.type.shape if isinstance(self.type, Array) else ()

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, Array)


class Const:
    """A scalar constant. NaN equals itself here, and 0.0 differs from -0.0."""

    __slots__ = ("type", "value")
    __match_args__ = ("type", "value")
    shape: tuple[Atom, ...] = ()
    is_array = False

    def __init__(self, type: Scalar, value: Any) -> None:
        self.type = type
        self.value: Any = type.wrap(value)

    @property
    def scalar(self) -> Scalar:
        return self.type

    def _key(self) -> tuple[Scalar, object]:
        return self.type, self.value.hex() if self.type.is_float else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"Const({self.type}, {self.value})"


Atom: TypeAlias = Var | Const

TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)
ZERO, ONE = Const(I64, 0), Const(I64, 1)


def array_of(element: Scalar, shape: tuple[Atom, ...]) -> Scalar | Array:
    """The type of a value with this shape: a plain scalar if the shape is empty."""
    return Array(element, shape) if shape else element


def as_var(atom: Atom) -> Var:
    """An atom that is known to be a variable, as every array is."""
    assert isinstance(atom, Var), atom
    return atom
