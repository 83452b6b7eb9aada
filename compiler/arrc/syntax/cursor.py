"""The token stream under the recursive-descent parser: lookahead, errors and the nesting limit.

It also has the one layout rule: in a cell, a token in column 1 starts a new item, unless a bracket
or a construct such as `if` is still open.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import TypeVar

from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax import tree
from arrc.syntax.lexer import KEYWORDS, Token, tokenize
from arrc.syntax.limits import MAX_NESTING

T = TypeVar("T")

_OPENERS = frozenset({"(", "[", "subscript", "#[", "{"})
_CLOSERS = frozenset({")", "]", "}"})

_HINTS = {
    ("in", "def"): "A run of `let`s ends with `in` and the result.",
    ("in", "end"): "A run of `let`s ends with `in` and the result.",
    ("else", "end"): "Every `if` needs an `else`.",
    ("then", "="): "Equality is written `==`.",
}


class IncompleteInput(CompileError):
    """The text ended too early; more of it could make it valid."""


class Cursor:
    def __init__(self, source: Source, cell: bool = False) -> None:
        self.source = source
        self.cell = cell
        self.tokens = tokenize(source)
        self.tokens += self.tokens[-1:] * 3  # room to look ahead
        self.position = 0
        self.kind = self.tokens[0].kind
        self.depth = 0
        self.deepest = 0
        self.awaited = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def peek(self, distance: int = 1) -> Token:
        return self.tokens[self.position + distance]

    def advance(self) -> Token:
        self.position += 1
        self.kind = self.tokens[self.position].kind
        return self.tokens[self.position - 1]

    def accept(self, kind: str) -> bool:
        found = self.kind == kind
        if found:
            self.advance()
        return found

    def accept_operator(self, text: str) -> bool:
        return self.token.text == text and self.accept("operator")

    def expect(self, kind: str, what: str = "") -> Token:
        if self.kind != kind:
            hint = _HINTS.get((kind, self.kind))
            raise self.expected(what or f"`{kind}`", *([hint] if hint else []))
        return self.advance()

    def span_of(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def since(self, first: Token) -> Span:
        """From `first` to the last token read."""
        return Span(self.source, first.start, self.tokens[self.position - 1].end)

    def ident(self) -> tree.Ident:
        token = self.expect("name", "a name")
        return tree.Ident(self.span_of(token), token.text)

    def qualified_name(self) -> tree.QualName:
        first = self.token
        parts = [self.ident().name]
        while self.accept("."):
            parts.append(self.ident().name)
        return tree.QualName(self.since(first), tuple(parts))

    def field(self) -> tree.Ident:
        if self.kind == "integer" and self.token.text.isdigit():
            token = self.advance()
            return tree.Ident(self.span_of(token), token.text)
        return self.ident()

    # Sequences

    def enclosed(self, parse: Callable[[], T]) -> T:
        """What `parse` reads where more must follow, so that no item of a cell can start."""
        self.awaited += 1
        result = parse()
        self.awaited -= 1
        return result

    def before(self, parse: Callable[[], T], kind: str) -> T:
        """What `parse` reads, and then a token of `kind`."""
        result = self.enclosed(parse)
        self.expect(kind)
        return result

    def listed(self, parse: Callable[[], T], closer: str) -> tuple[T, ...]:
        """Items with commas between them and perhaps after them, up to a closing bracket."""
        items = []
        self.awaited += 1
        while not self.accept(closer):
            items.append(parse())
            if self.kind != closer:
                self.expect(",", f"`,` or `{closer}`")
        self.awaited -= 1
        return tuple(items)

    def sole(self, items: tuple[T, ...]) -> T:
        """The one item that was just read in parentheses."""
        if self.peek(-2).kind == ",":
            raise CompileError("a tuple cannot have just one element", self.span_of(self.peek(-2)))
        return items[0]

    def at_new_item(self) -> bool:
        """Whether this token is in column 1 of a cell, with nothing unfinished before it."""
        return self.cell and not self.awaited and self.source.text[self.token.start - 1] in "\r\n"

    def continues_with(self, kinds: Container[str]) -> bool:
        return self.kind in kinds and not self.at_new_item()

    # Nesting: `depth` counts the constructs being read, `deepest` the height of what they hold.

    def enter(self) -> int:
        """Goes one level down; returns what `leave` needs."""
        outer, self.deepest = self.deepest, self.depth
        self.depth += 1
        self.deepen()
        return outer

    def leave(self, outer: int) -> None:
        self.depth -= 1
        self.deepest = max(self.deepest, outer)

    @contextmanager
    def nested(self) -> Iterator[None]:
        outer = self.enter()
        yield
        self.leave(outer)

    def deepen(self) -> None:
        """Notes that what was just read gets another node around it."""
        self.deepest += 1
        if self.deepest > MAX_NESTING:
            raise CompileError(
                f"this is nested more deeply than the limit of {MAX_NESTING} levels",
                self.span_of(self.token),
                "Name the inner parts with `let`.",
            )

    # Errors

    def expected(self, what: str, *hints: str) -> CompileError:
        token = self.token
        if self.kind == "doc":
            message = "a documentation comment (`-- |`) must come right before a declaration"
            return CompileError(message, self.span_of(token), "Use a plain `--` comment here.")
        opener = self._unclosed_bracket()
        if opener:
            hints += (f"The `{opener.text}` on line {self.span_of(opener).line} is not closed.",)
        if self.kind == "end":
            end = self.tokens[self.position - 1].end
            message = f"expected {what}, but the text ends"
            return IncompleteInput(message, Span(self.source, end, end), *hints)
        found = f"the reserved word `{token.text}`" if self.kind in KEYWORDS else f"`{token.text}`"
        return CompileError(f"expected {what}, found {found}", self.span_of(token), *hints)

    def _unclosed_bracket(self) -> Token | None:
        """The last bracket before this token that nothing in the whole text closes."""
        opened: list[Token] = []
        for token in self.tokens:
            if token.kind in _OPENERS:
                opened.append(token)
            elif token.kind in _CLOSERS and opened:
                opened.pop()
        return next((token for token in reversed(opened) if token.start < self.token.start), None)
