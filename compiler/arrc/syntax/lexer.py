"""The lexer: one regular expression splits a source into tokens. Also reads literals."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax.limits import MAX_SOURCE_CHARACTERS

KEYWORDS = frozenset(
    {"true", "false", "if", "then", "else", "def", "let", "loop", "in", "val", "for", "do", "with"}
    | {"local", "open", "include", "import", "type", "entry", "module", "while", "assert"}
    | {"match", "case"}
)
_RESERVED = KEYWORDS | {"=", "->", "!"}


class Token(NamedTuple):
    """`kind` names a group of `_TOKEN`, or is the text itself for keywords and punctuation."""

    kind: str
    text: str
    start: int
    end: int


_NAME = r"(?:[a-zA-Z]|_[a-zA-Z0-9])[a-zA-Z0-9_']*+"
_DIGITS = r"[0-9][0-9_]*+"
_HEX = r"[0-9a-fA-F][0-9a-fA-F_]*+"
_EXPONENT = r"[eE][+-]?[0-9]+"
_FLOAT_TYPE = r"f(?:16|32|64)"
_SYMBOL = r"[-+*/%=!><|&^][-+*/%=!><|&^.]*"

# `xs[i]` indexes and `f [x]` applies; `pair.0.1` holds no float.
_TOKEN = re.compile(
    rf"""
    (?: [ \t\r\n\f\v]+ | --(?![ ]\|)[^\r\n]* | \A\ufeff )*+
    (?: (?P<doc> --[^\r\n]* (?: \r?\n[ \t]*--[^\r\n]* )* )
      | (?P<operator> (?:{_NAME}\.){{0,32}} {_SYMBOL} )
      | (?P<name> {_NAME} )
      | (?P<float> (?: 0[xX]{_HEX}\.{_HEX}[pP][+-]?{_DIGITS}
                     | (?<!\.){_DIGITS} (?: \.{_DIGITS}(?:{_EXPONENT})? | {_EXPONENT}
                                          | (?={_FLOAT_TYPE}) )
                   ) (?:{_FLOAT_TYPE})? )
      | (?P<integer> (?: 0[xX]{_HEX} | 0[bB][01][01_]* | 0[rR][IVXLCDM][IVXLCDM_]* | {_DIGITS} )
                     (?: [iu](?:8|16|32|64) )? )
      | (?P<subscript> (?<=[a-zA-Z0-9_')\]]) \[ )
      | (?P<character> ' (?: [^'\\\r\n] | \\[^\r\n][0-9a-fA-F]* ) ' )
      | (?P<string> " (?: [^"\\\r\n] | \\[^\r\n] )*+ " )
      | (?P<constructor> \#{_NAME} )
      | (?P<punctuation> \.\.[.<>]? | :> | '[~^] | \#\[ | \?\?\? | [][(){{}},_?:\\~'`.] )
      | (?P<end> \Z )
      | (?P<stray> . )
    )""",
    re.VERBOSE,
)

_TYPESET = {"λ": "\\", "→": "->", "≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "…": "..."}
_ADVICE = {
    **dict.fromkeys("“”„", 'Replace this smart quote with a plain ".'),
    **dict.fromkeys("‘’′", "Replace this smart quote with a plain '."),
    **dict.fromkeys("−–—", "Replace it with a plain -."),
    **dict.fromkeys(
        "\u200b\u00ad\u2060\ufeff", "It is invisible, and pasting brings it. Delete it."
    ),
    **{sign: f"Write it as `{plain}`." for sign, plain in _TYPESET.items()},
    "#": "A comment starts with --.",
    ";": "Nothing separates statements: write `let x = ... let y = ... in ...`.",
}


def tokenize(source: Source) -> list[Token]:
    """The tokens of a source, the last of kind "end"."""
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        raise CompileError(
            f"the source is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters",
            Span(source, 0, 1),
            "Pass large data as an argument instead.",
        )
    tokens = []
    for match in _TOKEN.finditer(source.text):
        kind = match.lastgroup or ""
        text = match[kind]
        if kind == "punctuation" or text in _RESERVED:
            tokens.append(Token(text, text, *match.span(kind)))
        elif kind == "stray":
            raise _stray_character(Span(source, *match.span(kind)))
        else:
            tokens.append(Token(kind, text, *match.span(kind)))
    return tokens


def _stray_character(span: Span) -> CompileError:
    character = span.text
    if character == '"':
        return CompileError("this string is not closed on its line", span)
    hints = [_ADVICE[character]] if character in _ADVICE else []
    if character.isascii() and character.isprintable():
        return CompileError(f"unexpected character `{character}`", span, *hints)
    if character.isspace():
        hints = ["Replace it with a plain space."]
    name = unicodedata.name(character, "control character").lower()
    message = f"unexpected {name} (U+{ord(character):04X})"
    return CompileError(message, span, *(hints or ["Only comments and strings may hold it."]))


def doc_text(comment: str) -> str:
    """A documentation comment without its markers."""
    lines = ("--" + comment.removeprefix("-- |")).splitlines()
    return "\n".join(line.strip()[2:].removeprefix(" ") for line in lines).strip()


_SUFFIX = re.compile(r"[iu](?:8|16|32|64)$")
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_LONGEST_INTEGER = 300


def integer_value(span: Span) -> tuple[int, str | None]:
    """The value and the suffix of an integer literal."""
    text = span.text.replace("_", "")
    if len(text) > _LONGEST_INTEGER:
        raise CompileError("this number is too large for any type", span)
    if text.isdigit():
        return int(text), None
    suffix = _SUFFIX.search(text)
    digits = text[: suffix.start()] if suffix else text
    if digits[1:2] in ("r", "R"):
        parts = [_ROMAN[letter] for letter in digits[2:]]
        value = sum(-a if a < b else a for a, b in zip(parts, [*parts[1:], 0]))
    else:
        value = int(digits, 10 if digits.isdigit() else 0)
    return value, suffix[0] if suffix else None


def float_value(span: Span) -> tuple[float, str | None]:
    """The value and the suffix of a floating-point literal."""
    text, suffix = span.text.replace("_", ""), None
    if text.endswith(("f16", "f32", "f64")):
        text, suffix = text[:-3], text[-3:]
    try:
        return float.fromhex(text) if text[1:2] in ("x", "X") else float(text), suffix
    except OverflowError:
        raise CompileError("this number is too large for any type", span) from None


_ESCAPE = re.compile(r"\\(?:([0-9]{1,8})|x([0-9a-fA-F]{1,8})|o([0-7]{1,8})|(.))")
_ESCAPES = dict(zip("abfnrtv\\\"'", "\a\b\f\n\r\t\v\\\"'"), **{"&": ""})


def quoted_text(span: Span) -> str:
    """The characters that a string or character literal stands for."""

    def unescape(escape: re.Match[str]) -> str:
        decimal, hexadecimal, octal, letter = escape.groups()
        if letter in _ESCAPES:
            return _ESCAPES[letter]
        if letter is None:
            code = int(decimal) if decimal else int(octal, 8) if octal else int(hexadecimal, 16)
            if code <= 0x10FFFF:
                return chr(code)
        raise CompileError(f"`{escape[0]}` is not an escape sequence", span)

    return _ESCAPE.sub(unescape, span.text[1:-1])
