"""The state that cells share: their scope and Python's namespace. It does not import Jupyter."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from arrc.check import Scope, check_cell
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import CellSource, Located, Source, Span
from arrc.weak import WeakValues
from arrkernel.api.routine import Target
from arrkernel.notebook.cell import Cell, Outcome
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.names import Names, PythonHost


class Session:
    """Cells read Python's data from `namespace`, and export their definitions to it."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self.names = Names(namespace)
        self.scope: Scope | None = None
        # A cell that is run again keeps its source, so the spans in cached code follow its number.
        self._sources = WeakValues[str, CellSource]()
        self._unnumbered = WeakValues[str, CellSource]()

    def run(self, code: str, flags: Flags, local_names: Mapping[str, Any] = {}) -> Outcome:
        """Runs one cell. If that raises, the session and the namespace are as they were."""
        self.forget_rebound()
        target = Target.of(flags.backend, flags.disable, flags.fast_math)
        host = PythonHost(self.names, self.scope, local_names, flags.inputs, target.leaf_reader)
        source = self._sources.setdefault(code, CellSource("cell", code))
        source.rename("cell")
        self._unnumbered.setdefault(code, source)
        cell = Cell(source, self.scope, host, flags, target)
        outcome = cell.run()

        self.names.namespace.update(outcome.exports)
        self.scope = cell.checked.scope
        for name in (*cell.checked.modules, *cell.checked.values):
            self.names.bind(name, cell.shared_type(name), cell.original(name))
        return outcome

    def number_cells(self, number: int) -> None:
        """Names the code that has run since the last call as the notebook does: `In[3]`."""
        for source in self._unnumbered.values():
            source.rename(f"In[{number}]")
        self._unnumbered = WeakValues()

    def check(self, code: str, mentions: list[tuple[Span, Symbol]] | None = None) -> bool:
        """Whether the cell passes the checker. Nothing runs; see `check_cell` for `mentions`."""
        host = PythonHost(self.names, self.scope)
        try:
            check_cell(Source("cell", code), self.scope, host, Path.cwd(), mentions)
        except Located:
            return False
        return True

    def forget_rebound(self) -> None:
        """Frees the cells' definitions whose names Python has rebound or deleted."""
        if (lost := self.names.drop_rebound()) and self.scope:
            self.scope = self.scope.without(lost)
