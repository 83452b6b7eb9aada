"""Futhark programs and their functions, as Python calls them."""

from __future__ import annotations

import functools
import inspect
import keyword
import os
import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from arrc import driver
from arrc.check import check_file, show_symbol
from arrc.check.core import Foreign, size_constraints
from arrc.check.types.nodes import Record, Symbol
from arrc.diagnostics import CompileError, Located, Source, Span
from arrc.stage import is_first_order, is_polymorphic, parameters_of, stage_function
from arrc.stage.signature import Data, Staged, take_leaves
from arrc.syntax.files import read_text
from arrc.values.generic import deciding_types, parameter_types
from arrc.values.held import held_by
from arrkernel.api import program_cache
from arrkernel.api.compile_cache import build_or_reuse
from arrkernel.api.function import Function
from arrkernel.api.pickling import pack, unpack
from arrkernel.api.progress import Progress
from arrkernel.api.routine import Build, Routine, Target


class Captures:
    """Collects the data that staged code closes over, from cells and inlined `jit` functions."""

    def __init__(self) -> None:
        self._inlined: dict[Hashable, tuple[Any, ...]] = {}

    def external(self, symbol: Symbol, arguments: Sequence[Data]) -> Staged:
        assert isinstance(symbol.origin, Foreign) and isinstance(symbol.origin.value, Function)
        staged, leaves = symbol.origin.value._spliceable(arguments)
        rest = iter(leaves)
        self._inlined |= {each.binding: take_leaves(each.data, rest) for each in staged.captured}
        return staged

    def leaves(self, staged: Staged) -> list[Any]:
        keys = [each.binding for each in staged.captured]
        found = (held_by(k).leaves if isinstance(k, Symbol) else self._inlined[k] for k in keys)
        return [leaf for leaves in found for leaf in leaves]


class Compiled(Function):
    """A top-level function of a file or a cell. It is compiled once for each set of types."""

    _polymorphic = _higher_order = False

    def __init__(self, symbol: Symbol, target: Target, build: Build = build_or_reuse) -> None:
        doc = "\n\n".join(filter(None, [show_symbol(symbol), symbol.doc]))
        super().__init__(symbol.name, _signature(symbol), doc, target)
        self._symbol, self._build = symbol, build
        self._polymorphic, self._higher_order = is_polymorphic(symbol), not is_first_order(symbol)
        self._routines: dict[object, Routine] = {}

    def _routine_for(self, args: Sequence[Any]) -> Routine:
        if self._higher_order:
            return self._traced._routine_for(args)
        if not self._polymorphic:
            return self._latest or self._routine(None)
        # Inferring a value's type is slow, so plain arrays and numbers get a cheaper cache key.
        key = tuple([(a.dtype, a.ndim) if type(a) is np.ndarray else type(a) for a in args])
        if (routine := self._routines.get(key)) is None:
            routine = self._routine(deciding_types(self._symbol, args))
            if all(map(_is_simple, args)):
                self._routines[key] = routine
        return routine

    @functools.cached_property
    def _traced(self) -> Function:
        """Python's functions are passed by tracing a call."""
        from arrkernel.api.jit import jit

        def call(*args: Any) -> Any:
            return self._inline(args)

        call.__name__, vars(call)["__signature__"] = self.__name__, self.__signature__
        traced: Function = jit(call, self._target.backend, self._target.disable)
        return traced

    def _routine(self, arguments: tuple[Data | None, ...] | None) -> Routine:
        if arguments not in self._routines:
            staged, captured = Progress().step(
                f"translating `{self.__name__}`", lambda: self._spliceable(arguments)
            )
            routine = Routine(staged, self._target, captured, self._build)
            self._routines.setdefault(arguments, routine)
        return self._routines[arguments]

    def _size_hints(self) -> Sequence[str]:
        return size_constraints(self._symbol)

    def _routine_to_show(self) -> Routine:
        return (
            self._routine(None)
            if not (self._polymorphic or self._higher_order)
            else super()._routine_to_show()
        )

    def _spliceable(self, arguments: Sequence[Data | None] | None) -> tuple[Staged, list[Any]]:
        captures = Captures()
        arguments = arguments if self._polymorphic or self._higher_order else None
        staged = stage_function(self._symbol, arguments, externals=captures.external)
        return staged, captures.leaves(staged)

    def _foreign(self) -> Symbol:
        return self._symbol

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_function, (*pack([self._symbol]), self._target)

    def __repr__(self) -> str:
        return f"<{show_symbol(self._symbol)}>"


class _Restored(Compiled):
    """An entry point from the disk cache. Its file is checked only if its `symbol` is needed."""

    def __init__(
        self, entry: program_cache.Entry, symbol: Callable[[], Symbol], target: Target
    ) -> None:
        Function.__init__(self, entry.staged.function.name, entry.signature, entry.doc, target)
        self._find_symbol, self._build = symbol, driver.build
        self._routines = {None: Routine(entry.staged, target)}

    @cached_property
    def _symbol(self) -> Symbol:  # type: ignore[override]
        return self._find_symbol()


def _is_simple(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "biuf"
    return type(value) in (bool, int, float) or isinstance(value, np.number | np.bool_)


def _signature(symbol: Symbol) -> inspect.Signature:
    """Python's spelling of the parameters. Trailing ones of type `()` may be left out."""
    names: list[str] = []
    for number, given in enumerate(parameters_of(symbol), 1):
        name = (given or f"arg{number}").replace("'", "_")
        name = name if name.isidentifier() else f"arg{number}"
        while keyword.iskeyword(name) or name in names:
            name += "_"
        names.append(name)
    types = parameter_types(symbol)
    while types and isinstance(types[-1], Record) and not types[-1].fields:
        types.pop()
    kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(name, kind, default=required if k < len(types) else ())
            for k, name in enumerate(names)
        ]
    )


def _unpickle_function(code: bytes, values: list[object], target: Target) -> Compiled:
    return Compiled(unpack(code, values)[0], target)


class Program:
    """A checked file. Its top-level functions are attributes and items: `p.main`, `p["main"]`.

    A top-level value is a function of no arguments. Iterating gives the names.
    """

    def __init__(self, symbols: Mapping[str, Symbol], target: Target, build: Build) -> None:
        self.__symbols, self.__target, self.__build = symbols, target, build

    def __getitem__(self, name: str) -> Compiled:
        made = cast(dict[str, Compiled], vars(self))
        if name in self and name in made:
            return made[name]
        return made.setdefault(name, Compiled(self.__symbols[name], self.__target, self.__build))

    def __getattr__(self, name: str) -> Compiled:
        if name not in self:
            raise AttributeError(f"the program has no `{name}`; it defines {', '.join(self)}")
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.__symbols

    def __iter__(self) -> Iterator[str]:
        return iter(self.__symbols)

    def __dir__(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_program, (list(self), *pack([*self.__symbols.values()]), self.__target)

    def __repr__(self) -> str:
        lines = [f"<program on {self.__target.backend}", *map(show_symbol, self.__symbols.values())]
        return "\n  ".join(lines) + ">"


def _unpickle_program(
    names: list[str], code: bytes, values: list[object], target: Target
) -> Program:
    return Program(dict(zip(names, unpack(code, values))), target, build_or_reuse)


def compile(
    source: str, backend: str = "auto", disable: str | Iterable[str] = (), *, fastmath: bool = False
) -> Program:
    """Checks Futhark source and compiles its entry points. Imports start at the current folder.

    `backend` is `auto`, `cuda`, `cpu`, `cuda-emu` or `interp`; `disable` names passes to leave out.
    `fastmath` trades the last digits of floats for speed, as in Numba.
    """
    if not isinstance(source, str):
        raise TypeError(
            f"the source must be a str, not {type(source).__name__}; `load` reads files"
        )
    return _program(Source("<source>", source), Path.cwd(), Target.of(backend, disable, fastmath))


def load(
    path: str | os.PathLike[str],
    backend: str = "auto",
    disable: str | Iterable[str] = (),
    *,
    fastmath: bool = False,
) -> Program:
    """As `compile`, for a `.fut` file. Imports start at its folder.

    `NAME=VALUE` lines in a `.fut.tuning` file beside it set its `#[param(NAME)]` expressions.
    """
    file = Path(path).expanduser()
    source = Source(str(file), read_text(file), tuning=tuple(_tuning(Path(f"{file}.tuning"))))
    return _program(source, file.parent, Target.of(backend, disable, fastmath))


def _tuning(file: Path) -> Iterator[tuple[str, int]]:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    for line in re.finditer(r"\S.*", text):
        setting = re.fullmatch(r"([^\s=]+)\s*=\s*([0-9]{1,18})\s*", line[0])
        if setting is None:
            span = Span(Source(str(file), text), *line.span())
            raise CompileError("expected `NAME=VALUE`, with a number of up to 18 digits", span)
        yield setting[1], int(setting[2])


def _checked_program(source: Source, folder: Path, target: Target) -> tuple[Program, list[str]]:
    """The program, with its entry points staged, and their names."""
    start = time.perf_counter()
    checked = Progress().step("checking the program", lambda: check_file(source, folder))
    program = Program(checked.values | checked.entries, target, driver.build)
    entries = {
        name: program_cache.Entry(each._routine(None).staged, each.__signature__, each.__doc__)
        for name, each in zip(checked.entries, map(program.__getitem__, checked.entries))
    }
    if entries and time.perf_counter() - start > program_cache.WORTHWHILE_SECONDS:
        imported = {path: file.text for path, file in checked.scope.imports.items()}
        program_cache.store(source, folder, program_cache.Stored([*program], entries, imported))
    return program, [*entries]


def _program(source: Source, folder: Path, target: Target) -> Program:
    try:
        if stored := program_cache.restore(source, folder):
            symbols = program_cache.LazySymbols(source, folder, stored)
            program = Program(symbols, target, driver.build)
            for name, entry in stored.entries.items():
                vars(program)[name] = _Restored(entry, partial(symbols.__getitem__, name), target)
            entries = list(stored.entries)
        else:
            program, entries = _checked_program(source, folder, target)
        for name in entries:
            program[name]._routine(None).compile()
    except Located as error:
        raise error.with_traceback(None) from None  # the message shows the program's line
    return program
