"""One run of one cell: check it, compute its data, and make Python values of its definitions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from arrc import check
from arrc.check.core import Foreign
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import CompileError, Source
from arrc.ir.nodes import Body
from arrc.ir.types import Scalar
from arrc.runtime.executable import Counts
from arrc.stage import is_first_order, is_polymorphic, stage_cell
from arrc.stage.signature import Abstract, ArrayOf, Data, RecordOf, take_leaves
from arrc.values.held import Held, held_by, settle, type_of
from arrc.values.kinds import peel
from arrc.values.results import build_value
from arrkernel.api.compile_cache import build_or_reuse
from arrkernel.api.device_arrays import copy_leaf
from arrkernel.api.display import View, view_of
from arrkernel.api.program import Captures, Compiled
from arrkernel.api.progress import Progress
from arrkernel.api.routine import Routine, Target
from arrkernel.notebook.flags import FlagError, Flags
from arrkernel.notebook.names import PythonHost
from arrkernel.notebook.report import law_report, stats_table


@dataclass(slots=True)
class Outcome:
    """What a cell exports and displays. `value` is None if it has no final expression."""

    exports: dict[str, Any] = field(default_factory=dict)
    value: Any = None
    echo: list[str] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)


class Cell:
    """A checked cell. Running it mutates only its own symbols, so a failure needs no rollback."""

    def __init__(
        self,
        source: Source,
        scope: check.Scope | None,
        host: PythonHost,
        flags: Flags,
        target: Target,
    ) -> None:
        self.source, self.flags, self.target = source, flags, target
        self.progress = Progress()
        self.checked = self._check(scope, host)
        # `open f32` should not replace Python's `max` and `abs`.
        self.values = {
            name: symbol
            for name, symbol in self.checked.values.items()
            if symbol.span and not symbol.span.source.library
        }
        self.exported = self._exported()
        self._routine: Routine | None = None
        self._counts = Counts()
        self._movable: set[int] = set()  # ids of arrays that only Python will use: no copy needed

    def _check(self, scope: check.Scope | None, host: PythonHost) -> check.Checked:
        for name in self.flags.inputs:
            if not host.has(name):
                raise FlagError(f"-i {name}: Python has no variable of that name")
        try:
            return self.progress.step(
                "checking the cell", lambda: check.check_cell(self.source, scope, host, Path.cwd())
            )
        except CompileError as error:
            near = _words(error.span.excerpt()) if error.span else Counter()
            hints = [hint for word, hint in host.hints.items() if word in near]
            raise type(error)(error.message, error.span, *error.hints, *hints) from None

    def _exported(self) -> dict[str, Symbol]:
        names = self.flags.outputs
        if names is None:
            names = [name for name in self.values if name[0].isalpha()]
        for name in names:
            if name not in self.values:
                raise FlagError(f"-o {name}: the cell defines no value or function of that name")
        return {name: self.values[name] for name in names}

    def run(self) -> Outcome:
        computed = self._compute()
        outcome = Outcome()
        if self.flags.check:
            outcome.reports.append(law_report(self._routine))
        if self.flags.stats:
            seconds = self.progress.seconds
            outcome.reports.append(stats_table(self.target.backend, seconds, self._counts))
        self._store(computed)
        outcome.exports = {name: self._python_value(each) for name, each in self.exported.items()}
        outcome.value = self.checked.result and self._python_value(self.checked.result)
        outcome.echo = [_echo(name, symbol) for name, symbol in self.values.items()]
        outcome.views = list(self._views()) if self.flags.show else []
        return outcome

    def _compute(self) -> dict[Symbol, Held]:
        """Compiles and runs one function that returns all the cell's constants and its result."""
        captures = Captures()
        cell = self.progress.step(
            "translating the cell", lambda: stage_cell(self.checked, captures.external)
        )
        if not (cell.bound or cell.has_result):
            return {}
        # An array with several names, as in any top-level pattern, is returned once.
        function, body = cell.staged.function, cell.staged.function.body
        distinct = tuple(dict.fromkeys(body.results))
        function = replace(function, body=Body(body.params, body.statements, distinct))
        staged = replace(cell.staged, function=function)
        self._routine = Routine(staged, self.target, captures.leaves(staged), build_or_reuse)
        executable = self._routine.compile(self.progress)
        results, self._counts = executable(self._routine.captured, self.flags.stats)

        leaves = map(dict(zip(distinct, results)).get, body.results)
        symbols = filter(None, [*cell.bound, self.checked.result])
        assert isinstance(staged.result, RecordOf)
        return {
            symbol: Held(data, take_leaves(data, leaves))
            for symbol, (_, data) in zip(symbols, staged.result.fields)
        }

    def _store(self, computed: dict[Symbol, Held]) -> None:
        """Stores values in the symbols. Closures get copies, so Python's writes miss them."""
        retained = self.checked.retained
        for symbol in self.checked.foreign:
            if isinstance(symbol.origin, Foreign) and isinstance(held := symbol.origin.value, Held):
                if symbol in retained:
                    held = Held(held.data, tuple(map(copy_leaf, held.leaves)))
                settle(symbol, held)
        for symbol, held in computed.items():
            settle(symbol, held)
            self._movable.update(map(id, held.leaves))
        shared = {self.exported[name] for name in self.exported if self.shared_type(name)}
        for symbol, held in computed.items():
            nameless = symbol is self.checked.result or symbol.name == "_"
            if symbol in retained or not (nameless or symbol in shared):
                self._movable.difference_update(map(id, held.leaves))

    def shared_type(self, name: str) -> Data | None:
        """The type of an export that later cells must read back, since Python can change it."""
        symbol = self.exported.get(name)
        if symbol is None or not isinstance(symbol.origin, Foreign):
            return None
        data = held_by(symbol).data
        return data if _is_plain(data) and not isinstance(data, Scalar) else None

    def _python_value(self, symbol: Symbol) -> Any:
        if not isinstance(symbol.origin, Foreign):
            return Compiled(symbol, self.target)
        held = held_by(symbol)
        opaque = isinstance(peel(held.data)[0], Abstract)
        return build_value(
            held.data, iter(held.leaves) if opaque else map(self._move_or_copy, held.leaves)
        )

    def _move_or_copy(self, leaf: Any) -> Any:
        if id(leaf) not in self._movable:
            return copy_leaf(leaf)
        self._movable.remove(id(leaf))
        return leaf

    def _views(self) -> Iterator[View]:
        """Views of each function that the cell defines but does not call, and of its own code."""
        symbols = [
            symbol
            for symbol in filter(None, [*self.values.values(), self.checked.result])
            if not isinstance(symbol.origin, Foreign)
            and is_first_order(symbol)
            and not is_polymorphic(symbol)
        ]
        own = self._routine.staged.function if self._routine else None
        works = own is not None and bool(own.body.statements)
        mentions = _words(self.source.text)
        unused = [symbol for symbol in symbols if mentions[symbol.name] <= 1]
        functions = [
            Compiled(symbol, self.target)._routine_to_show().staged.function
            for symbol in (unused if unused or works else symbols)
        ]
        if own and (works or not functions):
            functions.append(own)
        if not functions:
            yield View("Nothing to show: the cell has no value, and no function of fixed types.")
        for function in functions:
            for view in self.flags.show:
                yield view_of(function, self.target, view, self.flags.after)


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[\w']+", re.sub("--.*", "", text)))


def _is_plain(data: Data) -> bool:
    """Whether the type can be read back from a Python value: it has no sum or abstract type."""
    if isinstance(data, RecordOf):
        return all(_is_plain(field) for _, field in data.fields)
    return _is_plain(data.element) if isinstance(data, ArrayOf) else isinstance(data, Scalar)


def _echo(name: str, symbol: Symbol) -> str:
    """`name : type`, with an array's actual lengths as its sizes."""
    if isinstance(symbol.origin, Foreign) and _is_plain((held := held_by(symbol)).data):
        return f"{name} : {check.show_type(type_of(held))}"
    return check.show_symbol(symbol)
