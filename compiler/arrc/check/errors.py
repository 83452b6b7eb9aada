"""Helpers for type errors: quoting, locations, spelling suggestions and limits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter
from arrc.diagnostics import CompileError, Span


class Mismatch(Exception):
    """Two types do not unify. `explain` gives the reasons, in the notation of the whole message."""

    def __init__(self, explain: Callable[[TypePrinter], Iterable[str]] = lambda _: ()) -> None:
        self.explain = explain

    def error(
        self, message: str, span: Span, expected: ty.Type, actual: ty.Type, printer: TypePrinter
    ) -> CompileError:
        reasons = list(self.explain(printer))
        expectation = f"Expected: {printer.type(expected)}"
        printer.shown = 0
        return CompileError(
            message, span, expectation, f"Actual:   {printer.type(actual)}", *reasons
        )


class Name(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def span(self) -> Span | None: ...


def quote(span: Span, width: int = 30) -> str:
    """The start of a piece of the program, on one line."""
    text = " ".join(span.source.text[span.start : min(span.end, span.start + 4 * width)].split())
    return f"`{text}`" if len(text) <= width else f"`{text[: width - 1]}…`"


def place(span: Span | None) -> str:
    return "in the prelude" if span is None or span.source.library else f"at {span}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def suggest(name: str, candidates: Iterable[str]) -> list[str]:
    """A hint at the name that was probably meant, if there is one."""
    from difflib import get_close_matches

    others = sorted(set(candidates) - {name})
    close = [other for other in others if other.lower() == name.lower()]
    close = close or get_close_matches(name, others, 20, cutoff=0.65)
    # difflib counts two swapped letters as two mistakes.
    close.sort(key=lambda other: sorted(other) != sorted(name))
    return [f"Did you mean `{best}`?" for best in close[:1]]


def require_distinct(names: Iterable[Name], what: str) -> None:
    seen: dict[str, Span | None] = {}
    for each in names:
        if each.name in seen:
            hint = f"The first is {place(seen[each.name])}."
            raise CompileError(f"there are two {what} named `{each.name}`", each.span, hint)
        seen[each.name] = each.span


@contextmanager
def within_limits(span: Span) -> Iterator[None]:
    """Locates an error that has no place, and makes one of running out of stack."""
    try:
        yield
    except ty.TooLarge as error:
        raise CompileError(error.message, span) from None
    except RecursionError:
        raise CompileError("the types or modules here are nested too deeply", span) from None
