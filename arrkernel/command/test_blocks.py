"""Reads the `-- ==` test blocks in a program's comments."""

from __future__ import annotations

import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from arrc.ir.types import BOOL, Scalar
from arrc.values.syntax import read_values

_COMMENT = re.compile(r"(?:^--.*\n?)+", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*==[ \t]*$", re.MULTILINE)
_BRACES = r'\{(?:"(?:[^"\\]|\\.)*"|[^{}"]|NESTED)*\}'
_BRACES = _BRACES.replace("NESTED", _BRACES).replace("NESTED", _BRACES).replace("|NESTED", "")
_DATA = rf"{_BRACES}|@\s*\S+"
_DIRECTIVE = re.compile(
    rf"""\s*(?:
        entry:(?P<entries>.*)
      | tags\s*\{{(?P<program_tags>[^}}]*)\}}
      | (?P<unsupported>structure[\w \t-]*\s*{_BRACES} | warning:.* | property:.*)
      | --.*
      | error:(?P<rejection>.*)
      | (?:"(?P<name>[^"\n]*)"\s*)? (?P<tags>(?:[\w-]+\s+)*?) input\s*(?P<input>{_DATA})
        (?:\s*(?: output\s*(?P<output>{_DATA}) | (?P<auto>auto\s+output) | error:(?P<error>.*)))?
    )""",
    re.VERBOSE,
)
_RANDOM_TYPE = re.compile(r"((?:\[\d+\])*)([iuf]\d+|bool)")


@dataclass(frozen=True, slots=True)
class Case:
    """One call. With no `output`, `error` or `auto` it need only succeed."""

    entry: str
    name: str
    tags: frozenset[str]
    folder: Path
    input: str
    output: str | None
    error: str | None
    auto: bool

    def arguments(self) -> list[Any]:
        if "random" not in self.tags:
            return self._values(self.input)
        generator = np.random.default_rng(0)
        return [_random_value(word, generator) for word in self.input[1:-1].split()]

    def script(self) -> str:
        if self.input.startswith("{"):
            return self.input[1:-1]
        return (self.folder / self.input[1:].strip()).read_text(encoding="utf-8-sig")

    def expected(self) -> list[Any] | None:
        return None if self.output is None else self._values(self.output)

    def _values(self, data: str) -> list[Any]:
        if data.startswith("{"):
            return read_values(data[1:-1].encode())
        return read_data(self.folder / data[1:].strip())


def read_data(path: Path) -> list[Any]:
    stored = path.read_bytes()
    return read_values(gzip.decompress(stored) if path.suffix == ".gz" else stored)


@dataclass(slots=True)
class Tests:
    """What a program's blocks ask for. `rejection` matches the error of an ill-formed program.

    `unsupported` are the directives that cannot be run: `property`, `structure` and `warning`.
    """

    tags: set[str] = field(default_factory=set)
    rejection: str | None = None
    cases: list[Case] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)


def read_tests(path: Path) -> Tests:
    """The tests of the program at `path`; a ValueError if a block is malformed."""
    tests = Tests()
    for block in _blocks(path.read_text(encoding="utf-8-sig")):
        entries = ["main"]
        for directive in _directives(block):
            if directive["entries"] is not None:
                entries = directive["entries"].split()
            elif directive["program_tags"] is not None:
                tests.tags.update(directive["program_tags"].split())
            elif directive["rejection"] is not None:
                tests.rejection = directive["rejection"].strip()
            elif directive["unsupported"]:
                tests.unsupported.append(" ".join(directive["unsupported"].split()))
            elif directive["input"]:
                for entry in entries:
                    number = 1 + sum(case.entry == entry for case in tests.cases)
                    tests.cases.append(_case(directive, entry, number, path.parent))
    return tests


def _blocks(text: str) -> Iterator[str]:
    for comment in _COMMENT.findall(text):
        _, *block = _DIVIDER.split(re.sub(r"(?m)^--", "", comment), maxsplit=1)
        yield from block


def _directives(block: str) -> Iterator[re.Match[str]]:
    at, end = 0, len(block.rstrip())
    while at < end:
        directive = _DIRECTIVE.match(block, at)
        if directive is None:
            line = block[at:].strip().partition("\n")[0]
            raise ValueError(f"cannot read this line of a test block: {line}")
        yield directive
        at = directive.end()


def _case(directive: re.Match[str], entry: str, number: int, folder: Path) -> Case:
    return Case(
        entry=entry,
        name=directive["name"] or f"case {number}",
        tags=frozenset(directive["tags"].split()),
        folder=folder,
        input=directive["input"],
        output=directive["output"],
        error=directive["error"] and directive["error"].strip(),
        auto=bool(directive["auto"]),
    )


def _random_value(word: str, generator: np.random.Generator) -> Any:
    """Data of a type such as `[10]f32`; anything else is a constant."""
    match = _RANDOM_TYPE.fullmatch(word)
    if match is None:
        return read_values(word.encode())[0]
    shape, element = [int(n) for n in re.findall(r"\d+", match[1])], Scalar(match[2])
    if element.is_float:
        return generator.random(shape).astype(element.dtype)[()]
    low, high = (0, 1) if element is BOOL else (int(element.lowest), int(element.highest))
    return generator.integers(low, high, shape, element.dtype, endpoint=True)[()]
