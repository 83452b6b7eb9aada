"""Finds, reads and checks imported files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from arrc.check import library
from arrc.check.builtins import builtins
from arrc.check.errors import suggest
from arrc.check.modules.declarations import PRELUDE_PATH, ModuleChecker
from arrc.check.namespaces import Key, Kind, Member, Namespace
from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax.files import read_text
from arrc.syntax.parser import parse_file


@dataclass(frozen=True, slots=True)
class Imported:
    text: str
    module: Namespace
    imports: Mapping[Path, Namespace]


class Importer:
    """Each file is checked once, so that all who import it share its abstract types.

    The files that `earlier` cells imported are read again, and checked again if they have changed.
    Those in `texts` are not read.
    """

    def __init__(
        self,
        earlier: Mapping[Path, Imported] | None = None,
        texts: Mapping[Path, str] | None = None,
    ) -> None:
        self.earlier, self.texts = earlier or {}, texts or {}
        self.files: dict[Path, Imported] = {}
        self._open: list[Path] = []

    def load(self, path: Path, span: Span | None) -> Namespace:
        if path in self._open:
            cycle = " -> ".join(each.name for each in (*self._open[self._open.index(path) :], path))
            raise CompileError("these files import each other", span, cycle)
        if path not in self.files:
            self._open.append(path)
            text = self.texts[path] if path in self.texts else _read(path, span)
            self.files[path] = self._check(path, text, span)
            self._open.pop()
        return self.files[path].module

    def _check(self, path: Path, text: str, span: Span | None) -> Imported:
        old = self.earlier.get(path)
        if (
            old
            and old.text == text
            and all(self.load(p, span) is m for p, m in old.imports.items())
        ):
            return old
        program = parse_file(Source(str(path), text))
        names = Files(self, path.parent, builtins())
        module = ModuleChecker().declarations(program.declarations, Namespace(names))
        module.doc = program.doc
        return Imported(text, module, names.imported)


class Files(Namespace):
    """Adds to a namespace the files that can be imported from a directory."""

    def __init__(self, importer: Importer, directory: Path, outer: Namespace) -> None:
        super().__init__(outer)
        self.importer, self.directory = importer, directory
        self.imported: dict[Path, Namespace] = {}

    def find(self, key: Key, span: Span | None = None) -> Member | None:
        kind, name = key
        if kind is not Kind.FILE:
            return super().find(key, span)
        if name.startswith(PRELUDE_PATH):
            return builtins()
        if standard := library.imported(name):
            return standard
        path = Path(os.path.abspath(self.directory / f"{name}.fut"))
        self.imported[path] = self.importer.load(path, span)
        return self.imported[path]

    def why_missing(self, key: Key) -> str | None:
        if key in library.library().members:
            return f'It is in the standard library: add `import "{library.PATH}"`.'
        return None


def _read(path: Path, span: Span | None) -> str:
    try:
        return read_text(path)
    except FileNotFoundError:
        hints = suggest(path.stem, (other.stem for other in path.parent.glob("*.fut")))
        if path.stem.endswith(".fut"):
            hints = ["Leave out the `.fut`."]
        raise CompileError(f"there is no file {path}", span, *hints) from None
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read {str(path)!r}: {error}", span) from None
