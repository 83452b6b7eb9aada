"""The user's lines, as pictures cite and quote them. Lines of the prelude are left out."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from arrc.diagnostics import Source, Span

MAX_RUNS = 3  # More runs of lines than this are cited as one.
MAX_QUOTED = 14


def where(spans: Iterable[Span | None], home: Span | None) -> str:
    """`line 3` or `lines 3–5, 8` in the source of `home`, and `In[2]:3` in any other."""
    cited: list[str] = []
    for source, lines in _lines(spans, whole=False).items():
        groups = groupby(enumerate(lines), key=lambda each: each[1] - each[0])
        runs = [[line for _, line in run] for _, run in groups]
        numbers = ", ".join(
            f"{run[0]}–{run[-1]}" if run[1:] else str(run[0])
            for run in (runs if len(runs) <= MAX_RUNS else [lines])
        )
        if home and source == home.source:
            cited.insert(0, f"line{'s' * (len(lines) > 1)} {numbers}")
        else:
            cited.append(f"{source.name}:{numbers}")
    return "; ".join(cited)


def quote(spans: Iterable[Span | None]) -> str:
    """The lines that the spans cover, and the calls that led there, under each source's name."""
    known = [span for span in dict.fromkeys(spans) if span]
    calls = [Span(call.source, call.start, call.start) for span in known for call in span.callers()]
    quoted: list[str] = []
    for source, lines in _lines([*known, *calls], whole=True).items():
        text, width = source.text.split("\n"), len(str(lines[-1]))
        quoted += [f"-- {source.name}"] if quoted or is_named(source) else []
        quoted += [f"{line:>{width}}  {text[line - 1].expandtabs(4).rstrip()}" for line in lines]
    return "\n".join(quoted[:MAX_QUOTED] + ["…"] * (len(quoted) > MAX_QUOTED))


def is_named(source: Source) -> bool:
    """Not the cell that is running, nor a string that was given to `compile`."""
    return source.name not in ("cell", "<source>")


def _lines(spans: Iterable[Span | None], whole: bool) -> dict[Source, list[int]]:
    """The first line of each span, or with `whole` all of them."""
    found: dict[Source, set[int]] = {}
    for span in dict.fromkeys(spans):
        if span and not span.source.library:
            count = 1 + whole * span.text.count("\n")
            found.setdefault(span.source, set()).update(range(span.line, span.line + count))
    return {source: sorted(lines) for source, lines in found.items()}
