"""Finds the user's Python expression that is being evaluated, as a span."""

from __future__ import annotations

import bisect
import dis
import itertools
import linecache
import sys
from collections.abc import Callable
from types import CodeType, FrameType

from arrc.diagnostics import CompileError, Source, Span

_LIBRARIES = ("arrc.", "arrkernel.", "numpy.", "contextlib")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_FAST_LOAD_FAST")


class TracingError(CompileError, TypeError):
    """A mistake in a `jit` function, or something in it that cannot be compiled."""


class SpanFinder:
    """`title` gives the name under which a file, or a notebook's cell, is shown."""

    def __init__(self, title: Callable[[str], str] = str) -> None:
        self._title = title
        self._files: dict[str, _File] = {}
        self._code: dict[int, tuple[CodeType, list[dis.Instruction]]] = {}
        self._known: dict[tuple[int, int], tuple[Span, str]] = {}

    def here(self) -> tuple[Span, str]:
        """The expression, and the name of the variable that it is assigned to, if there is one."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
            frame = frame.f_back
        key = id(frame.f_code), frame.f_lasti
        if key not in self._known:
            self._known[key] = self._locate(frame)
        return self._known[key]

    def definition(self, function: object) -> Span:
        """The first line of a function."""
        code = getattr(function, "__code__", None)
        if code is None:
            return self.here()[0]
        return self._file(code).span(dis.Positions(code.co_firstlineno))

    def _locate(self, frame: FrameType) -> tuple[Span, str]:
        code = frame.f_code
        if id(code) not in self._code:
            self._code[id(code)] = code, list(dis.get_instructions(code))
        instructions = self._code[id(code)][1]
        after = bisect.bisect(instructions, frame.f_lasti, key=lambda each: each.offset)
        # Python 3.11 calls a builtin from the instruction before its CALL.
        after += instructions[after - 1].opname == "PRECALL"
        name = ""
        for following in instructions[after : after + 1]:
            if following.opname in _STORES:
                name = following.argrepr.partition(",")[0]
        positions = instructions[after - 1].positions or dis.Positions(frame.f_lineno)
        return self._file(code).span(positions), name

    def _file(self, code: CodeType) -> _File:
        name = code.co_filename
        if name not in self._files:
            self._files[name] = _File(self._title(name), linecache.getlines(name))
        return self._files[name]


class _File:
    def __init__(self, title: str, lines: list[str]) -> None:
        self.lines = lines
        self.source = Source(title, "".join(lines))
        self.starts = [0, *itertools.accumulate(map(len, lines))]

    def span(self, positions: dis.Positions) -> Span:
        first = positions.lineno or 1
        last = positions.end_lineno or first
        if last > len(self.lines):  # code from `exec` or a prompt has line numbers, but no text
            return Span(Source(self.source.name, "\n" * first), first - 1, first - 1)
        if positions.col_offset is None or positions.end_col_offset is None:
            indent = len(self.lines[first - 1]) - len(self.lines[first - 1].lstrip())
            return Span(self.source, self.starts[first - 1] + indent, self.starts[first])
        start, end = (first, positions.col_offset), (last, positions.end_col_offset)
        return Span(self.source, self._offset(*start), self._offset(*end))

    def _offset(self, line: int, utf8_column: int) -> int:
        before = self.lines[line - 1].encode()[:utf8_column].decode(errors="ignore")
        return self.starts[line - 1] + len(before)
