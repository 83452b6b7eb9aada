"""Futhark's syntax for data, textual and binary, as test blocks and standard input use it."""

from __future__ import annotations

import codecs
import math
import re
from typing import Any

import numpy as np

from arrc.ir.types import BOOL, F64, I32, Number, Scalar

_TYPE = r"[iu](?:8|16|32|64)|f(?:16|32|64)"
_SKIP = re.compile(rb"(?:\s+|--[^\n]*)*")
_WORD = re.compile(rb"[^\s\[\],]+|.")
_STRING = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_EMPTY = re.compile(rf"empty\s*\(\s*((?:\[\s*\d+\s*\]\s*)+)({_TYPE}|bool)\s*\)".encode())
_BINARY = re.compile(rf"b\x02(.) *({_TYPE}|bool)".encode(), re.DOTALL)
_SCALAR = re.compile(
    rf"""(?P<sign>-?)(?:
        (?P<special>f(?:16|32|64))\.(?P<name>inf|nan)
      | (?: (?P<hex_float>0x[\da-f]+(?:\.[\da-f]+)?p[+-]?\d+)
          | (?P<based>0x[\da-f]+|0b[01]+)
          | (?P<whole>\d+)
          | (?P<decimal>\d+(?:\.\d+)?(?:e[+-]?\d+)?)
        )(?P<suffix>{_TYPE})?
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def read_values(data: bytes) -> list[Any]:
    """The NumPy scalars and arrays in `data`; a ValueError names the line of a mistake."""
    reader = _Reader(data.removeprefix(codecs.BOM_UTF8))
    values = []
    while reader.skip():
        values.append(reader.value())
    return values


def write_value(value: Any) -> str:
    """A scalar or an array of scalars, as `read_values` reads it back."""
    array = np.asarray(value)
    scalar = Scalar.of(array.dtype)
    if array.size == 0:
        return f"empty({''.join(f'[{n}]' for n in array.shape)}{scalar})"

    def written(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(written, part))}]"
        if scalar is BOOL:
            return str(part).lower()
        if scalar.is_float and not np.isfinite(part):
            return f"{'-' * bool(part < 0)}{scalar}.{abs(part)}"
        return f"{part!s}{scalar}"

    return written(array[()])


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0
        self.element: Scalar | None = None  # an array's first element decides its type

    def fail(self, message: str) -> ValueError:
        line = self.data.count(b"\n", 0, self.at) + 1
        return ValueError(f"line {line} of the data: {message}")

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if match := pattern.match(self.data, self.at):
            self.at = match.end()
        return match

    def skip(self) -> bool:
        """Passes spaces and comments, and says whether anything follows."""
        self.take(_SKIP)
        return self.at < len(self.data)

    def accept(self, mark: bytes) -> bool:
        found = self.skip() and self.data.startswith(mark, self.at)
        self.at += found
        return found

    def value(self) -> Any:
        if header := self.take(_BINARY):
            return self.binary(header[1][0], Scalar(header[2].decode()))
        self.element = None
        nested = self.text(depth=0)
        assert self.element is not None
        try:
            return np.array(nested, self.element.dtype)[()]
        except ValueError:
            raise self.fail("the rows of an array differ in length") from None

    def binary(self, rank: int, element: Scalar) -> Any:
        try:
            shape = np.frombuffer(self.data, "<u8", rank, self.at).tolist()
            stored = element.dtype.newbyteorder("<")
            flat = np.frombuffer(self.data, stored, math.prod(shape), self.at + 8 * rank)
        except (ValueError, OverflowError):
            raise self.fail("a binary value is cut short") from None
        self.at += 8 * rank + flat.nbytes
        return flat.astype(element.dtype).reshape(shape)[()]

    def text(self, depth: int) -> Any:
        if self.accept(b"["):
            return self.rows(depth)
        if empty := self.take(_EMPTY):
            shape = [int(n) for n in re.findall(rb"\d+", empty[1])]
            if all(shape):
                raise self.fail("`empty(...)` needs a size of 0")
            self.element = Scalar(empty[2].decode())
            return np.empty(shape, self.element.dtype)
        if string := self.take(_STRING):
            self.element = Scalar.U8
            return list(string[1].decode("unicode_escape").encode("latin-1"))
        word = self.take(_WORD)
        if word is None:
            raise self.fail("the data ends inside an array")
        return self.scalar(word[0].decode(errors="replace"))

    def rows(self, depth: int) -> list[Any]:
        if depth >= 64:
            raise self.fail("an array has more than 64 dimensions")
        if self.accept(b"]"):
            raise self.fail("write an empty array with its type, as in `empty([0]i32)`")
        rows = []
        while True:
            rows.append(self.text(depth + 1))
            comma = self.accept(b",")
            if self.accept(b"]"):
                return rows
            if not comma:
                raise self.fail("expected `,` or `]`")

    def scalar(self, word: str) -> Number:
        parsed = _parse_scalar(word)
        if parsed is None:
            raise self.fail(f"{word!r} is not a value")
        value, stated = parsed
        default = {bool: BOOL, int: I32, float: F64}[type(value)]
        self.element = element = self.element or stated or default
        fits = element.is_float if isinstance(value, float) else element is not BOOL
        if not (element is stated or (stated is None and fits)):
            raise self.fail(f"{word} cannot have type {element}")
        if element.is_integer and stated is None and element.wrap(value) != value:
            raise self.fail(f"{word} does not fit in {element}; give it a suffix such as i64")
        return element.wrap(value)


def _parse_scalar(word: str) -> tuple[Number, Scalar | None] | None:
    """A scalar's value, and its type if the text states one."""
    if word in ("true", "false"):
        return word == "true", BOOL
    match = _SCALAR.fullmatch(word.replace("_", ""))
    if match is None:
        return None
    sign, suffix = match["sign"], match["suffix"] or match["special"]
    stated = Scalar(suffix.lower()) if suffix else None
    if match["based"]:
        return int(sign + match["based"], 0), stated
    if match["whole"] and not (stated and stated.is_float):
        return int(sign + match["whole"]), stated
    if stated and not stated.is_float:
        return None
    if match["hex_float"]:
        return float.fromhex(sign + match["hex_float"]), stated
    return float(sign + (match["name"] or match["whole"] or match["decimal"])), stated
