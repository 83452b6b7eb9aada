"""The names that every program sees, with their types and documentation.

`builtin.fut` specifies the values and modules that `arrc.stage` implements, `numeric.fut` holds
the module types of the numeric modules, and `derived.fut` defines the rest in the language.
`stdlib/` is the standard library, which `check/library.py` loads as it is needed.
"""

from __future__ import annotations

import re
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


# The public sources of the standard library, in the order of its reference page.
LIBRARY = ("order", "statistics", "random", "complex", "fft", "linalg", "segmented", "sparse")
_DECLARATION = re.compile(r"^(local #\[.*\n)?(def|type|module) (\w+)", re.MULTILINE)


@cache
def _source(name: str) -> Source:
    text = (Path(__file__).parent / name).read_text(encoding="utf-8")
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


def declared_in(source: str) -> list[tuple[str, str]]:
    """The keyword and name of each public declaration of a library source, without parsing it."""
    found = _DECLARATION.findall(_source(f"stdlib/{source}.fut").text)
    return [(keyword, name) for local, keyword, name in found if not local]


@cache
def library_source(source: str) -> tree.Program:
    return parse_file(_source(f"stdlib/{source}.fut"))


def generic_intrinsics() -> list[tree.ModuleSpec]:
    specs = parse_specs(_source("stdlib/generic.fut"))
    return [spec for spec in specs if isinstance(spec, tree.ModuleSpec)]
