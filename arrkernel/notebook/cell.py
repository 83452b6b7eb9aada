"""One run of one cell: check it, compute its data, and make Python values of its definitions."""

from __future__ import annotations

import builtins
import functools
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arrc import check, driver
from arrc.check.core import Foreign
from arrc.check.definitions import is_data
from arrc.check.types.nodes import Arrow, Symbol
from arrc.diagnostics import CompileError, Source
from arrc.ir.types import Scalar
from arrc.stage import is_first_order, is_polymorphic, stage_any_use
from arrc.stage.signature import Abstract, ArrayOf, ComplexOf, Data, RecordOf
from arrc.values.held import Held, held_by, settle, type_of
from arrc.values.kinds import peel
from arrc.values.results import build_value
from arrkernel.api.device_arrays import copy_leaf
from arrkernel.api.display import View, view_of
from arrkernel.api.program import Captures, Compiled
from arrkernel.api.progress import Progress
from arrkernel.api.routine import Routine, Target
from arrkernel.notebook.evaluate import evaluate, evaluate_constants
from arrkernel.notebook.flags import FlagError, Flags
from arrkernel.notebook.names import PythonHost
from arrkernel.notebook.report import NOTHING_RAN, law_report, stats_table

if TYPE_CHECKING:
    from arrkernel.api.profile import Profile


@dataclass(slots=True)
class Outcome:
    """What a cell exports and displays. `value` is None if it has no final expression.

    `result` is the same value with its type, or the symbol of a function. `rerun` runs the cell's
    compiled code again, on the same data.
    """

    exports: dict[str, Any] = field(default_factory=dict)
    value: Any = None
    echo: list[str] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    profile: Profile | None = None
    reports: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: Held | Symbol | None = None
    rerun: Callable[[], object] | None = None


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
        self.values: dict[str, Symbol] = {}  # defined or opened
        self.imported: dict[str, Symbol] = {}
        for name, symbol in self.checked.values.items():
            # `open f32` should not replace Python's `max` and `abs`.
            if symbol.span is None or symbol.span.source.library:
                continue
            if name not in self.checked.local:
                self.values[name] = symbol
            elif symbol.span.source is not source:
                self.imported[name] = symbol
        self._builtins = {name for name in vars(builtins) if not host.has(name)}
        self.exported = self._exported()
        self._file_constants: dict[Symbol, Held] = {}
        self._routine: Routine | None = None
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
        names, bound = self.flags.outputs, self.imported | self.values
        if names is None:
            kept = self._builtins & self.imported.keys()
            names = [name for name in bound if name[0].isalpha() and name not in kept]
        for name in names:
            if name not in bound:
                raise FlagError(f"-o {name}: the cell defines no value or function of that name")
        return {name: bound[name] for name in names}

    def run(self) -> Outcome:
        self.progress.step("translating the cell's functions", self._try_functions)
        evaluated = evaluate(
            self.checked, self.target, self.progress, self.flags.stats, self.flags.profile
        )
        self._routine = evaluated.routine
        outcome = Outcome()
        if self.flags.check:
            outcome.reports.append(law_report(self._routine))
        if self.flags.stats:
            table = stats_table(self.target.backend, self.progress.seconds, evaluated.counts)
            outcome.reports.append(table if self._routine else f"stats: {NOTHING_RAN}")
        if self.flags.profile:
            from arrkernel.api.profile import profile_of

            if self._routine:
                outcome.profile = profile_of(self.target.backend, evaluated.measured)
            else:
                outcome.reports.append(f"profile: {NOTHING_RAN}")
        self._store(evaluated.values)
        outcome.warnings = self._compute_file_constants()
        outcome.exports = {name: self._python_value(each) for name, each in self.exported.items()}
        if result := self.checked.result:
            outcome.value, outcome.result = self._python_value(result), self._held(result) or result
        if self._routine:
            executable = self._routine.profiler() if self.flags.profile else self._routine.compile()
            outcome.rerun = functools.partial(executable, self._routine.captured)
        if self.imported:
            names = textwrap.shorten(", ".join(self.imported), 200, placeholder=" …")
            outcome.echo.append(f"imported {names}")
        outcome.echo += [self._echo(name, symbol) for name, symbol in self.values.items()]
        outcome.warnings += [
            f"`{name}` now hides Python's built-in `{name}` in Python cells.\n"
            f"To get that back, rename yours and run `del {name}` in Python."
            for name in self.exported
            if name in self._builtins
        ]
        outcome.views = list(self._views()) if self.flags.show else []
        return outcome

    def _try_functions(self) -> None:
        """What cannot be compiled is reported here, and not by the first call."""
        for symbol in self.values.values():
            if symbol.span and symbol.span.source is self.source and isinstance(symbol.type, Arrow):
                driver.check_support(stage_any_use(symbol, Captures().external))

    def _compute_file_constants(self) -> list[str]:
        """Computes them for Python alone, and returns a warning for each that fails.

        Their symbols keep their definitions, which the optimiser can fold into the file's code.
        """
        symbols = dict.fromkeys(
            symbol
            for symbol in self.exported.values()
            if is_data(symbol) and not isinstance(symbol.origin, Foreign)
        )
        warnings = []
        for symbol, value in evaluate_constants(self.checked, list(symbols), self.target):
            if isinstance(value, Held):
                self._file_constants[symbol] = value
            else:
                warnings.append(f"`{symbol.name}` fails, so Python gets a function:\n{value}")
        return warnings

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

    def _held(self, symbol: Symbol) -> Held | None:
        """The value of a symbol that is data."""
        if isinstance(symbol.origin, Foreign):
            return held_by(symbol)
        return self._file_constants.get(symbol)

    def original(self, name: str) -> Held | None:
        """The value of an export that is a file's constant."""
        return self._file_constants.get(self.exported[name]) if name in self.exported else None

    def shared_type(self, name: str) -> Data | None:
        """The type of an export that later cells must read back, since Python can change it."""
        held = self._held(self.exported[name]) if name in self.exported else None
        mutable = held is not None and not isinstance(held.data, Scalar | ComplexOf)
        return held.data if held and mutable and _is_plain(held.data) else None

    def _echo(self, name: str, symbol: Symbol) -> str:
        """`name : type`, with an array's actual lengths as its sizes."""
        if (held := self._held(symbol)) and _is_plain(held.data):
            return f"{name} : {check.show_type(type_of(held))}"
        return check.show_symbol(symbol)

    def _python_value(self, symbol: Symbol) -> Any:
        if (held := self._held(symbol)) is None:
            return Compiled(symbol, self.target)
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
        unused = [symbol for symbol in symbols if symbol not in self.checked.used]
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
    if isinstance(data, ArrayOf):
        return _is_plain(data.element)
    return isinstance(data, Scalar | ComplexOf)
