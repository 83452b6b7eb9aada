"""`jit`: a Python function, traced and compiled once for each set of argument types."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrc.check.core import Foreign
from arrc.check.types.nodes import Type
from arrc.runtime.executable import Counts
from arrc.runtime.locks import ProcessLock
from arrc.stage import trees
from arrc.stage.signature import Data, Parameter, Staged
from arrc.tracing.cell_types import arrow_of
from arrc.tracing.ops.stencils import Boundary
from arrc.tracing.source_spans import SpanFinder
from arrc.tracing.trace import Options, Trace, trace
from arrc.values.arguments import read_value
from arrc.values.describe import describe
from arrkernel.api.display import VIEWS, View
from arrkernel.api.function import Function
from arrkernel.api.routine import Routine, Target

_REMEMBERED_CALLS = 256


@dataclass(frozen=True, repr=False)
class SharingView(View):
    """It also counts the `operations` that tracing left, and how many of them are `shared`."""

    operations: int = 0
    shared: int = 0


class _TracedRoutine(Routine):
    """It takes the arguments that are data, and returns the containers that the function did."""

    def __init__(self, traced: Trace, target: Target, has_static: bool) -> None:
        super().__init__(traced.staged, target)
        self.trace, self._has_static = traced, has_static

    def run(self, args: Sequence[Any]) -> tuple[Any, Counts]:
        if self._has_static:
            args = [arg for arg in args if not _is_static(arg)]
        result, counts = super().run(args)
        if isinstance(result, tuple | dict):
            result = trees.rebuild(self.trace.result, trees.leaves(result))
        return result, counts


def _is_static(arg: object) -> bool:
    """Whether an argument is no data, so that the function gets it as it is."""
    return arg is None or isinstance(arg, str | Boundary | np.dtype) or callable(arg)


def _kind(arg: Any) -> Hashable:
    """What matters of an argument besides its type in the language."""
    if isinstance(arg, dict | tuple):
        keys = tuple(arg) if isinstance(arg, dict) else type(arg)
        return keys, *map(_kind, arg.values() if isinstance(arg, dict) else arg)
    return (arg,) if _is_static(arg) else type(arg) in (int, float)


def _cache_key(arg: Any) -> object:
    """All that a routine's choice depends on, for the common arguments; else None."""
    kind = type(arg)
    if kind is np.ndarray:
        return None if arg.dtype.hasobject else (arg.dtype, arg.shape)
    if kind is int or isinstance(arg, np.integer):
        return kind, int(arg)
    return kind if kind is float or kind is bool or isinstance(arg, np.floating) else None


def _title(filename: str) -> str:
    """A notebook's cell is called `In[3]`, not by the file that IPython makes up for it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    named = shell and getattr(shell.compile, "format_code_name", None)  # not in IPython 7
    label = named and named(filename)
    return str(label[1]) if label else filename


class Jitted(Function):
    """A function that is written with `ops`."""

    def __init__(self, function: Callable[..., Any], target: Target, options: Options) -> None:
        name = getattr(function, "__name__", type(function).__name__).strip("<>")
        super().__init__(name, inspect.signature(function), function.__doc__, target)
        self.__wrapped__: Callable[..., Any] = function
        self._options = options
        kinds = [param.kind for param in self.__signature__.parameters.values()]
        if any(kind > inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds):
            self._arity = -1  # so that every call's arguments are bound by name
        self._by_types: dict[Hashable, list[_TracedRoutine]] = {}
        self._by_key: dict[Hashable, _TracedRoutine] = {}
        self._for_cells: dict[Hashable, Staged] = {}
        self._lock = ProcessLock()

    def _routine_for(self, args: Sequence[Any]) -> Routine:
        key = tuple(map(_cache_key, args))
        if (routine := self._by_key.get(key)) is None:
            with self._lock():
                routine = self._find_or_trace(args)
                if len(self._by_key) >= _REMEMBERED_CALLS:
                    self._by_key.clear()
                if None not in key:
                    self._by_key[key] = routine
        return routine

    def _find_or_trace(self, args: Sequence[Any]) -> _TracedRoutine:
        params, examples, leaves = [], [], []
        for name, arg in zip(self.__signature__.parameters, args):
            if not _is_static(arg):
                what = f"argument `{name}` of `{self.__name__}`"
                params.append(Parameter(name, describe(arg, what)))
                examples.append(arg)
                leaves += read_value(arg, params[-1].data, what, self._target.leaf_reader)
        routines = self._by_types.setdefault((*params, *map(_kind, args)), [])
        for routine in routines:
            if routine.trace.guard.admits(leaves):
                return routine

        def with_static(*data: Any) -> Any:
            supply = iter(data)
            return self._inline([arg if _is_static(arg) else next(supply) for arg in args])

        traced = self._trace(with_static, params, examples, leaves)
        routines.append(_TracedRoutine(traced, self._target, len(params) < len(args)))
        return routines[-1]

    def _trace(self, body: Callable[..., Any], params: list[Parameter], *example: Any) -> Trace:
        places = SpanFinder(_title)
        span = places.definition(self.__wrapped__)
        return trace(body, self.__name__, span, params, self._options, places, *example)

    def _inline(self, args: Sequence[Any]) -> Any:
        named: Any = dict(zip(self.__signature__.parameters, args))
        bound = inspect.BoundArguments(self.__signature__, named)
        return self.__wrapped__(*bound.args, **bound.kwargs)

    # Calls from cells, which give the parameters that have no default

    @property
    def _cell_parameters(self) -> list[str]:
        params = self.__signature__.parameters.values()
        return [
            p.name for p in params if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
        ]

    @property
    def _cell_arity(self) -> int:
        return max(1, len(self._cell_parameters))

    def _foreign(self) -> Foreign:
        return Foreign(self)

    def _type_at(self, params: Sequence[Type]) -> Type:
        return arrow_of(params, lambda arguments: self._spliceable(arguments)[0])

    def _spliceable(self, arguments: Sequence[Data]) -> tuple[Staged, list[Any]]:
        key, names = tuple(arguments), self._cell_parameters
        if key not in self._for_cells:
            params = list(map(Parameter, names or ["_"], arguments))
            body = self.__wrapped__ if names else lambda _: self.__wrapped__()
            self._for_cells[key] = self._trace(body, params).staged
        return self._for_cells[key], []

    def show(self, view: str = "ir", after: str | None = None) -> View:
        """The last call's code: `sharing`, or any view that a compiled function has."""
        if view in VIEWS:
            return super().show(view, after)
        if view != "sharing":
            raise ValueError(f"unknown view {view!r}; choose from sharing, {', '.join(VIEWS)}")
        if after is not None:
            raise ValueError("sharing is recovered before any pass, so this view takes no `after`")
        from arrc.pictures.dot import to_dot
        from arrc.pictures.sharing import SharingPicture

        routine = self._routine_to_show()
        assert isinstance(routine, _TracedRoutine)
        picture = SharingPicture(
            routine.trace.placed, routine.trace.repeated, routine.trace.floated
        )
        counts = picture.operations, picture.shared
        return SharingView(picture.text(), lambda: to_dot(picture.diagram()), *counts)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Under a decorator the name stands for this object, so pickle cannot find the function.
        module = getattr(self.__wrapped__, "__module__", "__main__")
        if getattr(sys.modules.get(module), self.__name__, None) is self:
            if module != "__main__":
                return _imported, (module, self.__name__)
            # Another process may have another `__main__`, to which cloudpickle sends the code.
            self.__wrapped__.__qualname__ = f"{self.__name__}.__wrapped__"
        return Jitted, (self.__wrapped__, self._target, self._options)

    def __repr__(self) -> str:
        return f"<jit {self.__name__}({', '.join(self.__signature__.parameters)})>"


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def jit(
    function: Callable[..., Any] | None = None,
    backend: str = "auto",
    disable: str | Iterable[str] = (),
    *,
    array_sharing: bool = True,
    scalar_sharing: bool = True,
    floating: bool = True,
) -> Any:
    """Compiles a function that is written with `ops`, when it is first called with new types.

    `backend` and `disable` are those of `compile`. The other options switch off the sharing of
    values that are used twice, and the floating of array work out of lambdas.
    """
    target, options = Target.of(backend, disable), Options(array_sharing, scalar_sharing, floating)

    def decorate(function: Callable[..., Any]) -> Jitted:
        if not callable(function):
            raise TypeError(f"`jit` takes a function, not a {type(function).__name__}")
        plain = function.__wrapped__ if isinstance(function, Jitted) else function
        return Jitted(plain, target, options)

    return decorate if function is None else decorate(function)
