"""`jit`: a Python function, traced and compiled once for each set of argument types."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from arrc.check.core import Foreign
from arrc.check.types.nodes import Type
from arrc.runtime.executable import Counts
from arrc.runtime.locks import ProcessLock
from arrc.stage.signature import Data, Parameter, Staged
from arrc.tracing.arguments import Arguments, Build, TracedCall, assign
from arrc.tracing.cell_types import arrow_of
from arrc.tracing.draws import GENERATORS, replay
from arrc.tracing.python.hooks import callee
from arrc.tracing.source_spans import SpanFinder
from arrc.tracing.trace import Options, Trace, trace
from arrc.tracing.values import NeedsList
from arrc.values.arguments import read_value
from arrc.values.describe import describe
from arrkernel.api.display import VIEWS, View
from arrkernel.api.function import Function
from arrkernel.api.routine import Routine, Target
from arrkernel.api.write_back import check_writable, write_back

_REMEMBERED_CALLS = 256


@dataclass(frozen=True, repr=False)
class SharingView(View):
    """It also counts the `operations` that tracing left, and how many of them are `shared`."""

    operations: int = 0
    shared: int = 0


class _TracedRoutine(Routine):
    """It takes the Python function's own arguments, and does to them what that function would."""

    def __init__(self, traced: Trace, owner: Jitted, call: TracedCall, build: Build) -> None:
        super().__init__(traced.staged, owner._target)
        self.trace, self._build_value = traced, build
        self._flatten = partial(owner._flatten, lists=owner._lists)
        self._writes, self._assignments = call.writes, call.assignments
        self._count = len(call.results)
        self._plain = call.is_flat and call.returns_one and not (call.writes or traced.draws)
        self._statics = call.statics

    def run(self, args: Sequence[Any]) -> tuple[Any, Counts]:
        if self._plain:
            return super().run(args)
        arguments = self._flatten(args)
        if self._writes:
            others = [array for array, _ in self.trace.captured.arrays]
            check_writable(
                arguments, [k for k, _ in self._writes], others, self.staged.function.span
            )
        leaves = arguments.leaves
        if self.trace.draws:
            pairs = zip(self._statics, arguments.statics)
            generators = {old: new for old, new in pairs if isinstance(old, GENERATORS)}
            leaves = leaves + replay(self.trace.draws, generators)
        results, counts = super().run(leaves)
        results = (results,) if self._count == 1 else results
        for k, build in self._writes:
            write_back(arguments.leaves[k], build(results, arguments), self.target.backend)
        assign(
            arguments, [(k, key, build(results, arguments)) for k, key, build in self._assignments]
        )
        return self._build_value(results, arguments), counts


def _cache_key(arg: Any) -> object:
    """All that a routine's choice depends on, for the common arguments; else None."""
    kind = type(arg)
    if kind is np.ndarray:
        return None if arg.dtype.hasobject else (arg.dtype, arg.shape, arg.flags.c_contiguous)
    if kind is int or kind is bool or kind is str or arg is None or isinstance(arg, np.integer):
        return kind, arg
    return kind if kind is float or isinstance(arg, np.floating) else None


def _title(filename: str) -> str:
    """A notebook's cell is called `In[3]`, not by the file that IPython makes up for it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    named = shell and getattr(shell.compile, "format_code_name", None)  # not in IPython 7
    label = named and named(filename)
    return str(label[1]) if label else filename


class Jitted(Function):
    """A Python function that is compiled when it is called. In a class, it is a method."""

    traces_in_place = True

    def __init__(
        self,
        function: Callable[..., Any],
        target: Target,
        options: Options,
        static: tuple[str, ...] = (),
    ) -> None:
        name = getattr(function, "__name__", type(function).__name__).strip("<>")
        super().__init__(name, inspect.signature(function), function.__doc__, target)
        self.__wrapped__: Callable[..., Any] = function
        self._options, self._static = options, static
        for each in set(static) - self.__signature__.parameters.keys():
            raise ValueError(f"`static_argnames` has {each!r}, which is no parameter of `{name}`")
        kinds = [param.kind for param in self.__signature__.parameters.values()]
        if any(kind > inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds):
            self._arity = -1  # so that every call's arguments are bound by name
        self._lists: frozenset[str] = frozenset()
        self._by_types: dict[Hashable, list[_TracedRoutine]] = {}
        self._by_key: dict[Hashable, _TracedRoutine] = {}
        self._for_cells: dict[Hashable, Trace] = {}
        self._lock = ProcessLock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _flatten(self, args: Sequence[Any], lists: frozenset[str]) -> Arguments:
        return Arguments(dict(zip(self.__signature__.parameters, args)), self._static, lists=lists)

    def _routine_for(self, args: Sequence[Any]) -> Routine:
        key = tuple(map(_cache_key, args))
        routine = self._by_key.get(key)
        if routine is None or not routine.trace.captured.is_current():
            with self._lock():
                routine = self._find_with_lists(args)
                if len(self._by_key) >= _REMEMBERED_CALLS:
                    self._by_key.clear()
                if None not in key and routine.trace.guard.integral and not self._static:
                    self._by_key[key] = routine
        return routine

    def _find_with_lists(self, args: Sequence[Any]) -> _TracedRoutine:
        while True:
            try:
                return self._find_or_trace(self._flatten(args, self._lists))
            except NeedsList as needed:
                self._lists |= set(needed.args)

    def _find_or_trace(self, arguments: Arguments) -> _TracedRoutine:
        params, leaves = [], []
        for name, arg in zip(arguments.names, arguments.leaves):
            what = f"argument `{name}` of `{self.__name__}`"
            params.append(Parameter(name, describe(arg, what)))
            leaves += read_value(arg, params[-1].data, what, self._target.leaf_reader)
        routines = self._by_types.setdefault((*params, arguments.outline), [])
        routines[:] = [routine for routine in routines if routine.trace.captured.is_current()]
        for routine in routines:
            if routine.trace.guard.admits(leaves):
                return routine
        latest: Any = None

        def flat(*data: Any) -> Any:
            nonlocal latest
            call = TracedCall(arguments, data)
            latest = call, call.finish(self._inline(call.args))
            return call.results[0] if len(call.results) == 1 else tuple(call.results)

        traced = self._trace(flat, params, arguments.statics, leaves)
        routines.append(_TracedRoutine(traced, self, *latest))
        return routines[-1]

    def _trace(
        self,
        body: Callable[..., Any],
        params: list[Parameter],
        statics: Sequence[Any] = (),
        leaves: Sequence[Any] | None = None,
    ) -> Trace:
        places, roots = SpanFinder(_title), [self.__wrapped__, *statics]
        span = places.definition(self.__wrapped__)
        return trace(body, self.__name__, span, params, self._options, places, roots, leaves)

    def _inline(self, args: Sequence[Any]) -> Any:
        named: Any = dict(zip(self.__signature__.parameters, args))
        bound = inspect.BoundArguments(self.__signature__, named)
        return callee(self.__wrapped__)(*bound.args, **bound.kwargs)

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
        if key not in self._for_cells or not self._for_cells[key].captured.is_current():
            params = list(map(Parameter, names or ["_"], arguments))
            body = self.__wrapped__ if names else lambda _: callee(self.__wrapped__)()
            self._for_cells[key] = self._trace(body, params)
        return self._for_cells[key].staged, []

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
        return type(self), (self.__wrapped__, self._target, self._options, self._static)

    def __repr__(self) -> str:
        return f"<jit {self.__name__}({', '.join(self.__signature__.parameters)})>"


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def jit(
    function: Callable[..., Any] | None = None,
    backend: str = "auto",
    disable: str | Iterable[str] = (),
    static_argnames: str | Iterable[str] = (),
    *,
    fastmath: bool = False,
    array_sharing: bool = True,
    scalar_sharing: bool = True,
    floating: bool = True,
) -> Any:
    """Compiles a function that is written with NumPy or `ops`, when it is called with new types.

    `backend`, `disable` and `fastmath` are those of `compile`. The parameters in `static_argnames`
    reach the function as they are, and each of their values gets code of its own. The other options
    switch off the sharing of values that are used twice, and the floating of array work out of
    lambdas.
    """
    static = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    target = Target.of(backend, disable, fastmath)
    options = Options(array_sharing, scalar_sharing, floating)

    def decorate(function: Callable[..., Any]) -> Jitted:
        if not callable(function):
            raise TypeError(f"`jit` takes a function, not a {type(function).__name__}")
        if isinstance(function, Jitted):
            return type(function)(function.__wrapped__, target, options, static)
        return Jitted(function, target, options, static)

    return decorate if function is None else decorate(function)
