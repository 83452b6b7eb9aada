"""The state that cells share: their scope and Python's namespace. It does not import Jupyter."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any

from arrc.check import Scope
from arrc.diagnostics import Source
from arrkernel.api.routine import Target
from arrkernel.notebook.cell import Cell, Outcome
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.names import Names, PythonHost


class Session:
    """Cells read Python's data from `namespace`, and export their definitions to it."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self.names = Names(namespace)
        self.scope: Scope | None = None

    def run(self, code: str, flags: Flags, local_names: Mapping[str, Any] = {}) -> Outcome:
        """Runs one cell. If that raises, the session and the namespace are as they were."""
        self.forget_rebound()
        target = Target.of(flags.backend, flags.disable)
        host = PythonHost(self.names, self.scope, local_names, flags.inputs, target.leaf_reader)
        cell = Cell(Source("cell", code), self.scope, host, flags, target)
        outcome = cell.run()

        self.names.namespace.update(outcome.exports)
        self.scope = cell.checked.scope
        for name in (*cell.checked.modules, *cell.checked.values):
            self.names.bind(name, cell.shared_type(name))
        return outcome

    def forget_rebound(self) -> None:
        """Frees the cells' definitions whose names Python has rebound or deleted."""
        if (lost := self.names.drop_rebound()) and self.scope:
            self.scope = self.scope.without(lost)
