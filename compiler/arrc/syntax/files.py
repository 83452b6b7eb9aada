"""Reads a source file."""

import re
from pathlib import Path

from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax.limits import MAX_SOURCE_CHARACTERS

_UNDECODED = re.compile("[\udc80-\udcff]")
_UTF_16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")  # Windows PowerShell's `>` writes the first.


def read_text(path: Path) -> str:
    """It stops just past the limit on a source's length, which the lexer then reports."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(MAX_SOURCE_CHARACTERS + 1)
    if byte := _UNDECODED.search(text):
        shown = _UNDECODED.sub("\ufffd", text).replace("\0", "")
        start = byte.start() - text.count("\0", 0, byte.start())
        found = "UTF-16, not" if text.startswith(_UTF_16_MARKS) else "not text in"
        span = Span(Source(str(path), shown), start, start + 1)
        raise CompileError(f"{path.name} is {found} UTF-8", span, "Save it as UTF-8.")
    return text
