"""The checker's entry points: whole files, and cells with their notebook's names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol, SupportsIndex

from arrc.check import core
from arrc.check.builtins import builtins
from arrc.check.definitions import Cell, check_definition, check_type, name_sizes
from arrc.check.library import library
from arrc.check.modules.declarations import ModuleChecker
from arrc.check.modules.imports import Files, Imported, Importer
from arrc.check.namespaces import Key, Kind, Member, Namespace
from arrc.check.sizes.formulas import size_of, value_of
from arrc.check.sizes.solver import KnownSizes, paired_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import map_sizes
from arrc.diagnostics import CompileError, Source, Span
from arrc.syntax import tree
from arrc.syntax.parser import parse_cell, parse_file, parse_specs


@dataclass(frozen=True, slots=True)
class Scope:
    """All that a file or the cells so far have declared. It never changes."""

    names: Namespace = field(default_factory=lambda: Namespace(library()))
    imports: Mapping[Path, Imported] = field(default_factory=dict)

    def without(self, names: Iterable[str]) -> Scope:
        """Forgets values and modules."""
        gone = {(Kind.VALUE, name) for name in names}
        members = {key: member for key, member in self.names.members.items() if key not in gone}
        return Scope(Namespace(library(), members), self.imports)


@dataclass(frozen=True, slots=True)
class Checked:
    """`values` are those that the text defines or opens, and `entries` its entry points.

    The rest is for cells. `constants` is the data that a cell defines, in order and with that of
    its `modules`; `result` is its final expression; `foreign` is what it took from Python; and
    `equalities` are the sizes that it took as equal because their values are. Functions, types and
    modules may need the data that is `retained` after the cell has run. A cell's `values` also have
    those that it imports or marks as `local`. `used` has all that its code refers to.
    """

    scope: Scope
    values: dict[str, ty.Symbol]
    entries: dict[str, ty.Symbol]
    constants: tuple[ty.Symbol, ...] = ()
    result: ty.Symbol | None = None
    foreign: tuple[ty.Symbol, ...] = ()
    equalities: tuple[tuple[ty.Size, ty.Size], ...] = ()
    modules: tuple[str, ...] = ()
    retained: frozenset[ty.Symbol] = frozenset()
    local: frozenset[str] = frozenset()
    used: frozenset[ty.Symbol] = frozenset()


class Host(Protocol):
    """What a cell knows of the notebook around it."""

    def lookup(
        self, name: str, hides: Literal["nothing", "prelude", "cell"]
    ) -> core.Foreign | ty.Symbol | None:
        """What a free name means, unless that is what it `hides`. Asked once for each name."""

    def integer(self, symbol: ty.Symbol) -> int | None:
        """The value of an earlier cell's i64 constant, or of a `SizeOf` such a constant."""

    def names(self) -> Iterable[str]:
        """Names to suggest in place of one that is unknown."""


def check_file(source: Source, directory: Path, texts: Mapping[Path, str] | None = None) -> Checked:
    """Checks a file whose imports are relative to `directory`. `texts` stand in for files."""
    declarations = [
        replace(each, entry=True)
        if isinstance(each, tree.Definition) and each.name.name == "main"
        else each
        for each in parse_file(source).declarations
    ]
    importer = Importer(texts=texts)
    checker, names = ModuleChecker(), Namespace(Files(importer, directory, builtins()))
    exported = checker.declarations(declarations, names)
    scope = Scope(Namespace(builtins(), names.members), importer.files)
    return Checked(scope, _values(exported), checker.entries)


def check_cell(
    source: Source,
    scope: Scope | None,
    host: Host,
    directory: Path,
    mentions: list[tuple[Span, ty.Symbol]] | None = None,
) -> Checked:
    """For editors, `mentions` gets each name that is bound or used, up to the first error."""
    program, scope = parse_cell(source), scope or Scope()
    importer = Importer(scope.imports)
    python = _Python(host, scope.names)
    cell = Cell(KnownSizes(python.integer), python.number, [] if mentions is None else mentions)
    checker, names = ModuleChecker(cell), Namespace(Files(importer, directory, python))
    exported = checker.declarations(program.declarations, names)
    result = None
    if body := program.result:
        text = tree.Definition(body.span, tree.Ident(body.span, "it"), (), (), None, body)
        result = check_definition(text, names, cell)
    bound = Namespace(None, names.members)
    values = _values(bound)
    extended = Namespace(library(), scope.names.members | names.members)
    return Checked(
        Scope(extended, {**scope.imports, **importer.files}),
        values,
        checker.entries,
        tuple(cell.constants),
        result,
        tuple(python.foreign),
        tuple(cell.facts.equalities),
        tuple(name for name in bound.names(Kind.VALUE) if name not in values),
        frozenset(cell.retained),
        frozenset(values.keys() - set(exported.names(Kind.VALUE))),
        frozenset(cell.used),
    )


def parse_type(text: str, scope: Scope | None = None) -> ty.Type:
    """A type on its own, in which only a function's result may leave out sizes."""
    specs = parse_specs(Source("type", f"val it : {text}"))
    if len(specs) != 1 or not isinstance(specs[0], tree.ValueSpec):
        raise CompileError("this is more than a type", specs[-1].span)
    type, reader = check_type(specs[0].type, (scope or Scope()).names, None)
    if reader.unbound or reader.loose:
        raise CompileError("only a function's result may leave out a size here", specs[0].type.span)
    return type


def _values(module: Namespace) -> dict[str, ty.Symbol]:
    found = {name: module.find((Kind.VALUE, name)) for name in module.names(Kind.VALUE)}
    return {name: member for name, member in found.items() if isinstance(member, ty.Symbol)}


class _Python(Namespace):
    """Asks the host about each name before the earlier cells, the prelude and the library."""

    def __init__(self, host: Host, outer: Namespace) -> None:
        super().__init__(outer)
        self.host = host
        self.foreign: list[ty.Symbol] = []
        self._asked: set[str] = set()
        self._integers: dict[ty.Symbol, int | None] = {}
        self._numbers: dict[tuple[ty.Symbol, ty.Type], ty.Symbol] = {}

    def find(self, key: Key, span: Span | None = None) -> Member | None:
        kind, name = key
        if kind is Kind.VALUE and name not in self._asked:
            self._asked.add(name)
            try:
                found = self.host.lookup(name, self._hidden(key))
            except CompileError as error:
                # `import random` and `from numpy import mean` bind no data, so they hide nothing.
                if key in library().members and self._hidden(key) == "nothing":
                    return super().find(key, span)
                raise CompileError(error.message, error.span or span, *error.hints) from None
            if isinstance(found, core.Foreign):
                found = self._symbol(name, found, span)
            if found:
                self.members[key] = found
        return super().find(key, span)

    def names(self, kind: Kind) -> Iterator[str]:
        yield from super().names(kind)
        if kind is Kind.VALUE:
            yield from self.host.names()

    def _hidden(self, key: Key) -> Literal["nothing", "prelude", "cell"]:
        if self.outer and key in self.outer.members:
            return "cell"
        return "prelude" if key in builtins().members else "nothing"

    def _symbol(self, name: str, foreign: core.Foreign, span: Span | None) -> ty.Symbol:
        symbol = ty.Symbol(name, span, foreign.type or ty.UNIT, (), foreign)
        if foreign.type is None:
            return symbol
        self.foreign.append(symbol)
        if not foreign.type.contents & ty.HAS_FUNCTION:
            sizes: list[ty.Symbol] = []

            def named(_: ty.Size) -> ty.Size:
                sizes.append(ty.size_symbol(f"{name}_{len(sizes)}", span))
                return sizes[-1]

            symbol.type = map_sizes(foreign.type, named)
            name_sizes(symbol, sizes)
        return symbol

    def number(self, symbol: ty.Symbol, type: ty.Type) -> ty.Symbol:
        assert isinstance(symbol.origin, core.Foreign)
        if (symbol, type) not in self._numbers:
            origin = core.Foreign(symbol.origin.value, type)
            self._numbers[symbol, type] = ty.Symbol(symbol.name, symbol.span, type, (), origin)
            self.foreign.append(self._numbers[symbol, type])
        return self._numbers[symbol, type]

    def integer(self, symbol: ty.Symbol) -> int | None:
        if symbol not in self._integers:
            self._integers[symbol] = self._integer(symbol)
        return self._integers[symbol]

    def _integer(self, symbol: ty.Symbol) -> int | None:
        match symbol.origin:
            case core.Defined(body) if (
                number := value_of(size_of(body), self.integer)
            ) is not None:
                return number
            case core.Foreign(value=SupportsIndex() as value) if symbol.type is ty.I64:
                return int(value)
            case core.SizeOf(ty.Symbol(origin=core.Foreign(type=actual)) as value) if actual:
                lengths = dict(paired_sizes(value.type, actual))
                return length if isinstance(length := lengths.get(symbol), int) else None
        return self.host.integer(symbol) if symbol.origin and symbol.type is ty.I64 else None
