"""Futhark inside IPython's own magics: `%%time`, `%%timeit`, `%%capture`, `%time` and `%timeit`."""

from __future__ import annotations

import re

WRAPPER = re.compile(r"\s*%%(?P<magic>timeit|time|capture)\b(?P<options>.*)\n")
TIMED_LINE = re.compile(
    r"^(?P<indent>[ \t]*)%(?P<magic>timeit|time)[ \t]+"
    r"(?P<options>(?:(?:-[nrp][ \t]*\d+|-v[ \t]+\w+|-[tcqo]+)[ \t]+)*)(?P<code>.*)",
    re.MULTILINE,
)
CELL_MAGIC = re.compile(r"\s*%%arr(?!\S)(.*)")

MAGICS = "get_ipython().magics_manager.registry['ArrMagics']"


def timeit_call(options: str, flags: str, code: str) -> str:
    """The Python for `%%timeit` around a Futhark cell."""
    return f"{MAGICS}.timeit({options.strip()!r}, {flags!r}, {code!r})"


def rewrite_timeit(lines: list[str]) -> list[str]:
    """An input transformer: `%%timeit` would check and echo a `%%arr` cell in each of its loops."""
    cell = "".join(lines)
    wrapper = WRAPPER.match(cell)
    if wrapper and wrapper["magic"] == "timeit" and (arr := CELL_MAGIC.match(cell, wrapper.end())):
        return [timeit_call(wrapper["options"], arr[1], cell[arr.end() :]) + "\n"]
    return lines
