"""The names that every program sees, with their types and documentation.

`builtin.fut` specifies the values and modules that `arrc.stage` implements, `numeric.fut` holds
the module types of the numeric modules, and `derived.fut` defines the rest in the language.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from arrc.diagnostics import Source
from arrc.syntax import tree
from arrc.syntax.parser import parse_file, parse_specs


@dataclass(frozen=True, slots=True)
class Prelude:
    """No name is defined twice, so each can be checked when it is first looked up."""

    intrinsics: tuple[tree.ValueSpec | tree.ModuleSpec, ...]
    signatures: tuple[tree.SignatureBinding, ...]
    definitions: tuple[tree.Definition, ...]


def _source(name: str) -> Source:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return Source(f"prelude/{name}", text, library=True)


@cache
def load() -> Prelude:
    specs = parse_specs(_source("builtin.fut"))
    numeric = parse_file(_source("numeric.fut")).declarations
    derived = parse_file(_source("derived.fut")).declarations
    return Prelude(
        tuple(spec for spec in specs if isinstance(spec, (tree.ValueSpec, tree.ModuleSpec))),
        tuple(each for each in numeric if isinstance(each, tree.SignatureBinding)),
        tuple(each for each in derived if isinstance(each, tree.Definition)),
    )
