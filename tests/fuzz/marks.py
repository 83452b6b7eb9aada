"""Source text in which each part that could be simpler is marked `«simpler¦part»`.

Any choice of parts or their simpler forms keeps a program's result well defined, if it compiles.
Shrinking on these marks takes dozens of compilations, where shrinking on draws takes thousands.
"""

import re
from collections import Counter
from typing import NamedTuple


class Mark(NamedTuple):
    start: int
    end: int
    simpler: str
    part: str


def mark(part, simpler=""):
    return f"«{simpler}¦{part}»"


def plain(marked):
    """The source. An `in` goes with the last of its `let`s."""
    return re.sub("«[^¦]*¦|»", "", marked).replace("(in ", "(")


def marks(marked):
    """Every mark, each before those inside it."""
    found, starts = [], []
    for bracket in re.finditer("[«»]", marked):
        if bracket[0] == "«":
            starts.append(bracket.start())
        else:
            start = starts.pop()
            simpler, _, part = marked[start + 1 : bracket.start()].partition("¦")
            found.append(Mark(start, bracket.end(), simpler, part))
    return sorted(found)


def shrink(marked, still_fails):
    """Simplifies parts, the largest first, for as long as `still_fails(marked text)`."""
    start, tried = marked, set()
    while change := next((each for each in _changes(marked) if each[0] not in tried), None):
        key, candidate = change
        if still_fails(candidate):
            marked = candidate
        else:
            tried.add(key)
    return marked if marked == start else shrink(marked, still_fails)


def _changes(marked):
    """Each text with one part simplified, and a key for that change that outlasts most others."""
    words = Counter(re.findall(r"\w+", plain(marked)))
    for outer in sorted(marks(marked), key=lambda each: -len(plain(each.part))):
        before, after = marked[: outer.start], marked[outer.end :]
        if (bound := re.match(r"let (\w+)", outer.part)) and words[bound[1]] > 1:
            continue
        # Expressions of one type have the same simpler form, so one can stand for another.
        inner = [each for each in marks(outer.part) if each.simpler == outer.simpler != ""]
        for part in [outer.simpler, *(mark(each.part, each.simpler) for each in inner[:3])]:
            yield (before[-20:], outer.part[:40], part[:40]), before + part + after
