"""A hash of a function's IR, up to the names of its variables and the places of its statements.

Functions with one digest compile to the same code, in any process. A callee counts by its own
digest, which is kept, so the work does not grow with the depth of calls.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.types import Array, Var
from arrc.stack import with_room


@dataclass(slots=True)
class Fingerprint:
    """The digest, and the objects that it does not identify, in order of appearance."""

    digest: str = ""
    spans: list[Span] = field(default_factory=list)
    arrays: list[NDArray[Any]] = field(default_factory=list)
    callees: list[ir.Function] = field(default_factory=list)


def fingerprint(function: ir.Function) -> Fingerprint:
    if Fingerprint not in function.cache:
        function.cache[Fingerprint] = with_room(lambda: _Hasher(function).finish())
    found: Fingerprint = function.cache[Fingerprint]
    return found


class _Hasher:
    def __init__(self, function: ir.Function) -> None:
        self.function, self.found = function, Fingerprint()
        self.words: list[object] = []
        self.numbers: dict[int, int] = {}

    def finish(self) -> Fingerprint:
        self.add(self.function)
        self.found.digest = hashlib.sha256(repr(self.words).encode()).hexdigest()
        return self.found

    def add(self, part: Any) -> None:
        if isinstance(part, (Var, Span, ir.Function)):
            known = len(self.numbers)
            self.words.append((number := self.numbers.setdefault(id(part), known),))
            if number == known:
                self.introduce(part)
        elif isinstance(part, tuple):
            self.words.append([len(part)])
            for item in part:
                self.add(item)
        elif isinstance(part, (ir.Node, ir.Statement, ir.Body, ir.Summary, Array)):
            self.fields(part)
        elif isinstance(part, np.ndarray):
            self.found.arrays.append(part)
            self.words += [part.dtype.str, part.shape, hashlib.sha256(part.tobytes()).digest()]
        else:
            self.words.append(sorted(part) if isinstance(part, frozenset) else part)

    def fields(self, part: Any) -> None:
        self.words.append(type(part).__name__)
        for name in part.__match_args__:
            self.add(getattr(part, name))

    def introduce(self, part: Var | Span | ir.Function) -> None:
        if isinstance(part, Var):
            self.add(part.type)
        elif isinstance(part, Span):
            self.found.spans.append(part)
        else:
            self.found.callees.append(part)
            if part is self.function or (
                part.summary.recursive and self.function.summary.recursive
            ):
                self.fields(part)
            else:
                self.words.append(fingerprint(part).digest)
