"""One specialisation of a function: converts Python's arguments, calls it, converts the result."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from arrc import driver
from arrc.ir.nodes import Function
from arrc.passes.names import STRICT_MATH, check_names
from arrc.runtime.executable import Counts, Executable
from arrc.runtime.locks import ProcessLock
from arrc.stage.signature import Staged
from arrc.values.arguments import LeafReader, fill_unused, plain_reader, read_value
from arrc.values.leaves import read_leaf
from arrc.values.results import result_builder
from arrkernel.api.device_arrays import read_device_leaf
from arrkernel.api.progress import Progress

if TYPE_CHECKING:
    from arrc.runtime.profiler import Measured, Profiler

Build: TypeAlias = Callable[[Function, str, tuple[str, ...]], Executable]


@dataclass(frozen=True, slots=True)
class Target:
    """A back end and what is disabled. A pickle keeps `requested`, so `auto` is resolved anew."""

    requested: str
    backend: str
    disable: tuple[str, ...]

    @staticmethod
    def of(
        backend: str = "auto", disable: str | Iterable[str] = (), fastmath: bool = False
    ) -> Target:
        if fastmath not in (True, False):
            raise TypeError(f"`fastmath` must be True or False, not {fastmath!r}")
        names = disable.replace(",", " ").split() if isinstance(disable, str) else list(disable)
        names += [STRICT_MATH] if fastmath else []
        check_names(names)
        return Target(backend, driver.resolve_backend(backend), tuple(sorted(set(names))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Target.of, (self.requested, self.disable)

    @property
    def leaf_reader(self) -> LeafReader:
        return read_device_leaf if self.backend == "cuda" else read_leaf


class Routine:
    """A function at fixed types, compiled on first use.

    `captured` is the data that it closes over: the leaves of `staged.captured`, which the IR takes
    as extra parameters after the function's own.
    """

    def __init__(
        self,
        staged: Staged,
        target: Target,
        captured: Sequence[Any] = (),
        build: Build | None = None,
    ) -> None:
        self.staged, self.target, self._build = staged, target, build or driver.build
        params = staged.function.body.params
        # A cell on another back end may have left its results on the device.
        self.captured = [
            target.leaf_reader(leaf, param.scalar, len(param.shape), f"`{param.name}`")
            for leaf, param in zip(captured, params[len(params) - len(captured) :])
        ]
        self._executable: Executable | None = None
        self._profiler: Profiler | None = None
        self._lock = ProcessLock()
        self._names = [
            f"argument {f'`{param.name}`' if param.name else number} of `{staged.function.name}`"
            for number, param in enumerate(staged.params, 1)
        ]
        readers = [
            reader
            for param, what in zip(staged.params, self._names)
            if (reader := plain_reader(param.data, what, target.leaf_reader))
        ]
        self._plain_readers = readers if len(readers) == len(staged.params) else None
        self._build_result = result_builder(staged.result)

    def compile(self, progress: Progress | None = None) -> Executable:
        function, backend, disable = self.staged.function, self.target.backend, self.target.disable
        with self._lock():
            if self._executable is None:
                self._executable = (progress or Progress()).step(
                    f"compiling `{function.name}` for {backend}",
                    lambda: self._build(function, backend, disable),
                )
            return self._executable

    def profiler(self, progress: Progress | None = None) -> Profiler:
        """A second compilation, so that other calls pay nothing for its probes."""
        function, backend, disable = self.staged.function, self.target.backend, self.target.disable
        with self._lock():
            if self._profiler is None:
                self._profiler = (progress or Progress()).step(
                    f"compiling `{function.name}` for a profile on {backend}",
                    lambda: driver.build_profiled(function, backend, disable),
                )
            return self._profiler

    def measuring(self, into: Measured) -> Routine:
        """This routine, as one whose calls are profiled."""
        twin = copy.copy(self)
        twin._executable = partial(self.profiler(), into=into)
        return twin

    def run(self, args: Sequence[Any]) -> tuple[Any, Counts]:
        """Calls the function with one Python value for each parameter."""
        if self._plain_readers is None:
            leaves = self._read(args)
        else:
            leaves = [*map(operator.call, self._plain_readers, args), *self.captured]
        results, counts = (self._executable or self.compile())(leaves)
        return self._build_result(results), counts

    def run_instead(self, function: Function) -> None:
        """Runs a variant of a function that has no parameters, on the same captured data."""
        self._build(function, self.target.backend, self.target.disable)(self.captured)

    def _read(self, args: Sequence[Any]) -> list[Any]:
        leaves = []
        for arg, param, what in zip(args, self.staged.params, self._names):
            leaves += read_value(arg, param.data, what, self.target.leaf_reader)
        return fill_unused(leaves + self.captured, self.staged.function.body.params)
