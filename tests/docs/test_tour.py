"""The listings in docs/tour.md are the compiler's output. `ARR_UPDATE_DOCS=1` rewrites them.

A listing follows `<!-- output -->`, or `<!-- output | word -->` for the lines that have the word,
or `<!-- output | first | last -->` for the lines from one word to the other.
"""

import dataclasses
import os
import re
from pathlib import Path

import numpy as np

import arrkernel
from arrc import driver
from arrc.codegen.cpu import target
from arrc.diagnostics import Source, Span
from arrc.ir.printer import show
from arrc.passes.pipeline import optimise
from arrc.syntax.parser import parse_file
from passes.compiled import staged

TOUR = Path(__file__).parents[2] / "docs" / "tour.md"
PROGRAM = re.search(r"```futhark\n(.*?)```", TOUR.read_text(), re.DOTALL)[1]
LISTING = re.compile(r"(<!-- (.*?) -->\n```\n).*?```", re.DOTALL)


def outline(node, depth=0):
    values = (getattr(node, field.name) for field in dataclasses.fields(node))
    parts = [part for v in values for part in (v if isinstance(v, (tuple, list)) else [v])]
    words = ".".join(part for part in parts if isinstance(part, str))
    yield f"{'  ' * depth}{type(node).__name__} {words}".rstrip()
    for part in parts:
        if dataclasses.is_dataclass(part) and not isinstance(part, Span):
            yield from outline(part, depth + 1)


def output(name):
    program = arrkernel.compile(PROGRAM, "cuda-emu")
    match name:
        case "tree":
            return "\n".join(outline(parse_file(Source("tour", PROGRAM)).declarations[0].body))
        case "types":
            return f"{program.mean!r}\n{program.main!r}"
        case "staging":
            return show(staged(PROGRAM))
        case "llvm":
            return driver.llvm_text(staged(PROGRAM), "cpu")
        case "counts":
            program.main(np.arange(1000, dtype="f4"), 0.5)
            stats = program.main.stats
            return "\n".join(f"{key}: {stats[key]}" for key in stats)
    return show(optimise(staged(PROGRAM), gpu=name != "tile", stop_after=name))


def listing(marker):
    name, *words = marker.split(" | ")
    lines = output(name).splitlines()
    if len(words) == 1:
        lines = [line for line in lines if words[0] in line]
    elif words:
        first = next(k for k, line in enumerate(lines) if words[0] in line)
        last = next(k for k, line in enumerate(lines) if k > first and words[1] in line)
        lines = lines[first : last + 1]
    assert lines, marker
    return "\n".join(lines)


def test_the_listings_are_current(monkeypatch):
    monkeypatch.setattr(target, "_this_processor", lambda: target.AVX2)
    current = LISTING.sub(lambda found: f"{found[1]}{listing(found[2])}\n```", TOUR.read_text())
    if os.environ.get("ARR_UPDATE_DOCS"):
        TOUR.write_text(current)
    assert TOUR.read_text() == current
