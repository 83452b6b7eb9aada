"""Error recovery for editors: finishes a cell that stops too early, so that it can be checked.

def f p = map (\\x -> if x then p      ->      def f p = map (\\x -> if x then p else ??? )
"""

from __future__ import annotations

from arrc.diagnostics import CompileError, Source
from arrc.syntax.cursor import IncompleteInput
from arrc.syntax.parser import parse_cell

# Each is tried in turn at the end of the text, and the first that the parser takes is kept.
_CONTINUATIONS = (")", "]", "}", "else ???", "then ???", "do ???", "in ???", "-> ???", "= ???")
_LAST_RESORTS = ("case _ -> ???", "???")
MAX_STEPS = 12


def finish_cell(text: str) -> str | None:
    """The text with closing brackets, keywords and holes added, or None if that does not help."""
    state = _parses(text)
    for _ in range(MAX_STEPS):
        if state is not None:
            break
        for ending in (*_CONTINUATIONS, *_LAST_RESORTS):
            if (state := _parses(longer := f"{text}\n {ending}")) is not False:
                text = longer
                break
    return text if state else None


def _parses(text: str) -> bool | None:
    """None if the text is right so far, but stops too early."""
    try:
        parse_cell(Source("cell", text))
    except CompileError as error:
        return None if isinstance(error, IncompleteInput) else False
    return True
