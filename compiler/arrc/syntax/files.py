"""Reads a source file."""

import re
from pathlib import Path

from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax.limits import MAX_SOURCE_CHARACTERS

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_text(path: Path) -> str:
    """It stops just past the limit on a source's length, which the lexer then reports."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(MAX_SOURCE_CHARACTERS + 1)
    if byte := _UNDECODED.search(text):
        span = Span(Source(str(path), _UNDECODED.sub("\ufffd", text)), *byte.span())
        raise CompileError(f"{path.name} is not text in UTF-8", span, "Save it as UTF-8.")
    return text
