"""A compiled function as Python sees it: a callable with `stats`, `show` and `profile`."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from traceback import walk_tb
from typing import TYPE_CHECKING, Any

from arrc.check.core import Foreign
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import Located, ShapeError
from arrc.runtime.executable import Counts
from arrc.stage.signature import Data, Staged
from arrc.tracing import being_traced
from arrkernel.api.display import View, view_of
from arrkernel.api.routine import Routine, Target

if TYPE_CHECKING:
    from arrc.runtime.profiler import Measured
    from arrkernel.api.profile import Profile


@dataclass(frozen=True, eq=False)
class Stats(Mapping[str, int]):
    """What one call did. Read it by attribute or by key."""

    kernels: int
    device_reads: int
    allocations: int
    peak_bytes: int

    def __getitem__(self, name: str) -> int:
        return int(vars(self)[name])

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def _is_about_arguments(error: Exception) -> bool:
    """Whether the conversion of arguments raised it, with no code of the user's on the way."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    ours = all(name.startswith(("arrc.", "arrkernel.")) for name in modules)
    return ours and modules[-1].startswith(("arrc.values.", "arrc.stage.entries", "arrkernel."))


class Function(ABC):
    """A compiled function. It may be called from several threads at once, and pickled.

    A subclass picks the `Routine` for given arguments, and how it is pickled.
    """

    def __init__(
        self, name: str, signature: inspect.Signature, doc: str | None, target: Target
    ) -> None:
        self.__name__ = self.__qualname__ = name
        self.__signature__, self.__doc__ = signature, doc
        self._target = target
        self._arity = len(signature.parameters)
        self._latest: Routine | None = None
        self._counts = Counts()

    @abstractmethod
    def _routine_for(self, args: Sequence[Any]) -> Routine:
        """The specialisation for these arguments' types. There is one argument per parameter."""

    @abstractmethod
    def _foreign(self) -> Foreign | Symbol:
        """What the function's name means in a cell."""

    @abstractmethod
    def _spliceable(self, arguments: Sequence[Data]) -> tuple[Staged, list[Any]]:
        """IR to inline at a call with these argument types, and the data that it captures."""

    def _routine_to_show(self) -> Routine:
        if self._latest is None:
            raise TypeError(
                f"the code of `{self.__name__}` depends on its arguments' types; call it first"
            )
        return self._latest

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs or len(args) != self._arity:
                args = self._bind(args, kwargs)
            if being_traced(args):
                return self._inline(args)
            self._latest = routine = self._routine_for(args)
            result, self._counts = routine.run(args)
        except (Located, TypeError, ValueError) as error:
            self._explain(error)
            raise
        return result

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Calls the function once, and measures each of its kernels. `.result` has the result.

        `cpu` and `cuda` give times. `cuda-emu` gives memory traffic, lanes at work and atomics.
        """
        from arrkernel.api.profile import profile_of

        measured: Measured = []
        try:
            args = self._bind(args, kwargs)
            self._latest = routine = self._routine_for(args)
            result, self._counts = routine.measuring(measured).run(args)
        except (Located, TypeError, ValueError) as error:
            self._explain(error)
            raise
        return profile_of(self.backend, measured, result)

    def _explain(self, error: Exception) -> None:
        if isinstance(error, ShapeError):
            error.hints += tuple(self._size_hints())
            error.args = (error.message, error.span, *error.hints)
        if isinstance(error, Located) or _is_about_arguments(error):
            # The message says where; a bare `raise` adds no frame of ours.
            error.__traceback__, error.__suppress_context__ = None, True

    def _size_hints(self) -> Sequence[str]:
        """Why the function demands the sizes that it does."""
        return ()

    def _inline(self, args: Sequence[Any]) -> Any:
        """A call from a `jit` function, which becomes part of that function's code."""
        from arrc.tracing.calls import call

        return call(self._spliceable, args)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self.__signature__.parameters)
            raise TypeError(f"{self.__name__}({names}): {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    @property
    def backend(self) -> str:
        """The back end that the function runs on; never `auto`."""
        return self._target.backend

    @property
    def stats(self) -> Stats:
        """Kernels started, blocking device reads, allocations and peak bytes of the last call."""
        counts = self._counts
        return Stats(counts.kernels, counts.device_reads, counts.allocations, counts.peak_bytes)

    def show(self, view: str = "ir", after: str | None = None) -> View:
        """The code as `ir`, `passes`, `migration`, `memory`, `llvm` or `ptx`, `after` a pass."""
        return view_of(self._routine_to_show().staged.function, self._target, view, after)
