"""Runs cells one after another beside a Python namespace. It knows nothing of Jupyter."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arrc import check
from arrc.check.core import Foreign
from arrc.check.types import Symbol
from arrc.diagnostics import CompileError, Source
from arrc.ir.types import Scalar
from arrc.runtime.executable import Counts
from arrc.stage import is_first_order, is_polymorphic, stage_cell
from arrc.stage.signature import Abstract, ArrayOf, Data, RecordOf
from arrc.values.held import Held, held_by, settle, type_of
from arrc.values.kinds import peel
from arrc.values.results import build_value, take_leaves
from arrkernel.device import copy_leaf
from arrkernel.display import View, view_of
from arrkernel.flags import FlagError, Flags
from arrkernel.names import Names, PythonHost
from arrkernel.program import Captures, Compiled
from arrkernel.progress import Progress
from arrkernel.report import law_report, stats_table
from arrkernel.reuse import build_or_reuse
from arrkernel.routine import Routine, Target


@dataclass(slots=True)
class Outcome:
    """What a cell has to show. `value` is None if it has no final expression."""

    echo: list[str] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)
    value: Any = None


class Session:
    """Cells read Python's data from `namespace`, and export their definitions to it."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self.names = Names(namespace)
        self.scope: check.Scope | None = None

    def run(self, code: str, flags: Flags, local_names: Mapping[str, Any] = {}) -> Outcome:
        """Runs one cell. If that raises, the session and the namespace are as they were."""
        self.forget_rebound()
        target = Target.of(flags.backend, flags.disable)
        host = PythonHost(self.names, self.scope, local_names, flags.inputs, target.leaf_reader)
        cell = _Cell(Source("cell", code), self.scope, host, flags, target)
        outcome = cell.run()
        exports = {name: cell.python_value(cell.values[name]) for name in cell.exported}

        self.names.namespace.update(exports)
        self.scope = cell.checked.scope
        for name in (*cell.checked.modules, *cell.checked.values):
            self.names.claim(name, cell.shared_type(name) if name in exports else None)
        return outcome

    def forget_rebound(self) -> None:
        """Lets go of the cells' definitions whose names Python has rebound or deleted."""
        if (lost := self.names.release_rebound()) and self.scope:
            self.scope = self.scope.without(lost)


class _Cell:
    """One run of one cell. It changes only the symbols that the cell itself has made."""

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
        self.computed: set[Symbol] = set()
        self.functions: dict[Symbol, Compiled] = {}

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
            hints = [
                f"`{name}` is the prelude's here; for Python's, start with `%%arr -i {name}`."
                for name in sorted(host.passed_over & near.keys())
            ]
            raise type(error)(error.message, error.span, *error.hints, *hints) from None

    def _exported(self) -> list[str]:
        if self.flags.outputs is None:
            return [name for name in self.values if re.match("[a-zA-Z]", name)]
        for name in self.flags.outputs:
            if name not in self.values:
                raise FlagError(f"-o {name}: the cell defines no value or function of that name")
        return self.flags.outputs

    def run(self) -> Outcome:
        outcome = Outcome()
        bound, routine = self._stage()
        results, counts = self._compute(routine) if routine else ([], Counts())
        if self.flags.check:
            outcome.reports.append(law_report(routine))
        if self.flags.stats:
            outcome.reports.append(stats_table(self.target.backend, self.progress.seconds, counts))

        for symbol in self.checked.foreign:
            if isinstance(symbol.origin, Foreign) and isinstance(held := symbol.origin.value, Held):
                settle(symbol, _copied(held) if symbol in self.checked.retained else held)
        for symbol, held in zip(bound, results):
            settle(symbol, held)
        self.computed = set(bound)

        if result := self.checked.result:
            is_data = len(results) > len(bound)
            outcome.value = _built(results[-1]) if is_data else self.function(result)
        outcome.echo = [_echo(name, symbol) for name, symbol in self.values.items()]
        outcome.views = list(self._views(routine))
        return outcome

    def _stage(self) -> tuple[tuple[Symbol, ...], Routine | None]:
        """The cell's constants, and the code for them and its final expression if there are any."""
        captures = Captures()
        cell = self.progress.step(
            "translating the cell", lambda: stage_cell(self.checked, externals=captures.external)
        )
        if not (cell.bound or cell.has_result):
            return (), None
        leaves = captures.leaves(cell.staged)
        return cell.bound, Routine(cell.staged, self.target, leaves, build_or_reuse)

    def _compute(self, routine: Routine) -> tuple[list[Held], Counts]:
        leaves, counts = routine.compile(self.progress)(routine.captured, self.flags.stats)
        assert isinstance(routine.staged.result, RecordOf)
        rest, fields = iter(leaves), routine.staged.result.fields
        return [Held(data, take_leaves(data, rest)) for _, data in fields], counts

    def function(self, symbol: Symbol) -> Compiled:
        if symbol not in self.functions:
            self.functions[symbol] = Compiled(symbol, self.target)
        return self.functions[symbol]

    def python_value(self, symbol: Symbol) -> Any:
        """Python gets the cell's own arrays, unless something counts on their never changing."""
        if not isinstance(symbol.origin, Foreign):
            return self.function(symbol)
        held = held_by(symbol)
        unshared = symbol in self.computed and symbol not in self.checked.retained
        hidden = isinstance(peel(held.data)[0], Abstract)
        return _built(held if hidden or (unshared and _is_plain(held.data)) else _copied(held))

    def shared_type(self, name: str) -> Data | None:
        """The type of an export that later cells must read back, since Python can change it."""
        symbol = self.values[name]
        if not isinstance(symbol.origin, Foreign):
            return None
        data = held_by(symbol).data
        return data if _is_plain(data) and not isinstance(data, Scalar) else None

    def _views(self, routine: Routine | None) -> Iterator[View]:
        """Of what the cell computes, and of each function that it defines but does not use."""
        if not self.flags.show:
            return
        mentions = _words(self.source.text)
        functions = [
            self.function(symbol)
            for symbol in filter(None, [*self.values.values(), self.checked.result])
            if not isinstance(symbol.origin, Foreign)
            and is_first_order(symbol)
            and not is_polymorphic(symbol)
        ]
        unused = [f for f in functions if mentions[f.__name__] <= 1]
        routines = [f._routine_to_show() for f in (unused if routine else unused or functions)]
        if routine and (routine.staged.function.body.statements or not routines):
            routines.append(routine)
        if not routines:
            yield View("Nothing to show: the cell has no value, and no function of fixed types.")
        for each in routines:
            for view in self.flags.show:
                yield view_of(each.staged.function, self.target, view, self.flags.after)


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[\w']+", re.sub("--.*", "", text)))


def _is_plain(data: Data) -> bool:
    """Whether a Python value of this type says all that the type does."""
    if isinstance(data, RecordOf):
        return all(_is_plain(field) for _, field in data.fields)
    return _is_plain(data.element) if isinstance(data, ArrayOf) else isinstance(data, Scalar)


def _copied(held: Held) -> Held:
    return Held(held.data, tuple(map(copy_leaf, held.leaves)))


def _built(held: Held) -> Any:
    return build_value(held.data, iter(held.leaves))


def _echo(name: str, symbol: Symbol) -> str:
    """A value's sizes are shown as the numbers that they are."""
    if isinstance(symbol.origin, Foreign) and _is_plain((held := held_by(symbol)).data):
        return f"{name} : {check.show_type(type_of(held))}"
    return check.show_symbol(symbol)
