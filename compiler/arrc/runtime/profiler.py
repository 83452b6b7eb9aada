"""Calls a function that was compiled with probes, and collects their tallies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrc.codegen.probes import Probe, Tally
from arrc.runtime.executable import Counts, Executable
from arrc.runtime.locks import ProcessLock

Measured: TypeAlias = list[tuple[Probe, NDArray[np.int64]]]


class Profiler:
    """An `Executable`. Calls take turns, since they share the probes."""

    def __init__(self, executable: Executable, probes: Sequence[Probe]) -> None:
        self._executable, self._probes, self._lock = executable, probes, ProcessLock()

    def __call__(
        self, args: Sequence[Any], detailed: bool = False, into: Measured | None = None
    ) -> tuple[list[Any], Counts]:
        """Appends the tallies of each kernel that was launched to `into`."""
        with self._lock():
            for probe in self._probes:
                probe.clear()
            outcome = self._executable(args, detailed)
            if into is not None:
                launched = (each for each in self._probes if each.tallies[0, Tally.LAUNCHES])
                into += [(probe, probe.tallies.copy()) for probe in launched]
        return outcome
