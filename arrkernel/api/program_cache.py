"""Keeps a large file's staged entry points on disk, so that loading it again skips the checker.

An entry has the text of each file that was imported, and counts only while they all read the same.
The file is still checked, from those texts, if anything but its entry points is asked for.
"""

from __future__ import annotations

import inspect
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from arrc.check import check_file
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import CompileError, Source
from arrc.runtime import cache as disk
from arrc.stage.signature import Staged
from arrc.syntax.files import read_text

# A file that is checked and staged sooner than this is not worth an entry.
WORTHWHILE_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Entry:
    staged: Staged
    signature: inspect.Signature
    doc: str | None


@dataclass(frozen=True, slots=True)
class Stored:
    names: list[str]
    entries: dict[str, Entry]
    imported: dict[Path, str]


def _key(source: Source, folder: Path) -> str:
    return repr(("file", disk.compiler(), source, source.text, folder.absolute()))


def store(source: Source, folder: Path, stored: Stored) -> None:
    with suppress(RecursionError):
        disk.write(_key(source, folder), zlib.compress(pickle.dumps(stored), 1))


def restore(source: Source, folder: Path) -> Stored | None:
    if (entry := disk.read(_key(source, folder))) is None:
        return None
    stored: Stored = pickle.loads(zlib.decompress(entry))
    with suppress(OSError, ValueError, CompileError):
        if all(read_text(path) == text for path, text in stored.imported.items()):
            return stored
    return None


class LazySymbols(Mapping[str, Symbol]):
    """A stored file's definitions. Only their names are known without checking it."""

    def __init__(self, source: Source, folder: Path, stored: Stored) -> None:
        def check() -> dict[str, Symbol]:
            checked = check_file(source, folder, stored.imported)
            return checked.values | checked.entries

        self._names = dict.fromkeys(stored.names)
        self._check: Callable[[], dict[str, Symbol]] = cache(check)

    def __getitem__(self, name: str) -> Symbol:
        if name not in self:
            raise KeyError(name)
        return self._check()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
