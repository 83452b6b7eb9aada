"""Places in a program's text, and the errors that point at them."""

from __future__ import annotations

from dataclasses import dataclass, field

MAX_CALLS_SHOWN = 8
MAX_CALLERS = 40  # An error is traced through this many calls, since recursion may make thousands.


@dataclass(frozen=True, slots=True)
class Source:
    """A file or a cell. `library` marks the prelude, whose lines mean nothing to a user.

    `tuning` has the values that replace expressions marked `#[param(name)]`.
    """

    name: str
    text: str = field(repr=False)
    library: bool = False
    tuning: tuple[tuple[str, int], ...] = ()


class CellSource(Source):
    """A notebook's cell. It is renamed when it has run, so compiled code can outlive its number."""

    def __hash__(self) -> int:
        return hash(self.text)

    def rename(self, name: str) -> None:
        object.__setattr__(self, "name", name)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, last: Span) -> Span:
        return Span(self.source, self.start, last.end)

    def contains(self, other: Span) -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    def called_from(self, caller: Span | None) -> Span:
        return InlinedSpan(self.source, self.start, self.end, caller) if caller else self

    def inlined_at(self, call: Span | None) -> Span:
        """This span of a function's body, as reached through `call`. A library's gives way."""
        if self.source.library:
            return call or self
        for span in reversed([self, *self.callers()]):
            call = Span(span.source, span.start, span.end).called_from(call)
        return call or self

    def callers(self) -> list[Span]:
        """The calls that lead to this code, innermost first."""
        found, span = [], self
        while isinstance(span, InlinedSpan):
            span = span.caller
            found.append(span)
        return found

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self, width: int = 100) -> str:
        """The span's first line, cut to about `width` characters, with carets under the span."""
        before = self.source.text[self.start - self.column + 1 : self.start].expandtabs(4)
        after = self.source.text[self.start : self.start + width].partition("\n")[0].rstrip()
        if len(before) > width:
            before = "…" + before[-width // 2 :]
        carets = "^" * max(1, min(self.end - self.start, len(after)))
        gutter = " " * len(str(self.line))
        return f"{self.line} | {before}{after}\n{gutter} | {' ' * len(before)}{carets}"


@dataclass(frozen=True, slots=True)
class InlinedSpan(Span):
    """A span in a function's body, as inlined at the call `caller` (LLVM's `inlinedAt`)."""

    caller: Span


class Located(Exception):
    """A problem at a place in the user's program. `hints` explain it or suggest a fix."""

    def __init__(self, message: str, span: Span | None = None, *hints: str) -> None:
        super().__init__(message, span, *hints)
        self.message, self.span, self.hints = message, span, hints

    def __str__(self) -> str:
        if self.span is None:
            return "\n".join([self.message, *self.hints])
        calls = [f"called from {call}\n{call.excerpt()}" for call in self.span.callers()]
        if len(calls) > MAX_CALLS_SHOWN:
            calls[MAX_CALLS_SHOWN - 2 : -1] = [f"… {len(calls) - MAX_CALLS_SHOWN + 1} more calls"]
        return "\n".join([f"{self.span}: {self.message}", self.span.excerpt(), *self.hints, *calls])


class Error(Located):
    """The base of `CompileError` and `RunError`."""


class CompileError(Error):
    """The program is ill-formed, or past one of the compiler's limits."""


class RunError(Error):
    """The program failed as it ran: bounds, assertion, size, division or memory."""


class ShapeError(RunError, ValueError):
    """The arguments of a call do not have the sizes that the function's type demands."""


class Unsupported(Located, NotImplementedError):
    """The program is valid, but uses something that is not implemented."""


class BackendError(Error):
    """The back end that was asked for cannot work on this machine."""
