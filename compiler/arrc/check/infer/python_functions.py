"""Types a traced Python function at each use in a cell.

A use starts with fresh type variables. Once inference has fixed its arguments, the function is
traced at those types, which gives the type of its result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from arrc.check import core
from arrc.check.errors import Mismatch
from arrc.check.infer import deferred
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter, show_unsized
from arrc.check.types.substitution import map_sizes, resolve_types
from arrc.check.types.unify import Unifier, default_numbers
from arrc.diagnostics import CompileError


@runtime_checkable
class Traced(Protocol):
    """A Python function that has a type once the types of its arguments are known."""

    @property
    def _cell_arity(self) -> int: ...

    def _type_at(self, params: Sequence[ty.Type]) -> ty.Type:
        """The whole function's type. The result's sizes are hidden, or those of `params`."""


def open_type(function: Traced, use: core.Use, types: Unifier) -> ty.Type:
    """The type of one use of a traced function, until `trace_uses` finds the real one."""
    type: ty.Type = types.fresh(use.span)
    for _ in range(function._cell_arity):
        type = ty.Arrow(types.fresh(use.span), type)
    return type


def trace_uses(uses: Sequence[tuple[Traced, core.Use]], types: Unifier) -> None:
    """Gives each use a symbol of its own. One function's result may be another's argument."""
    waiting = list(uses)
    while waiting:
        ready = [
            each for each in waiting if not ty.tuple_type(_params(*each)).contents & ty.HAS_VARIABLE
        ]
        for function, use in ready or waiting[-1:]:
            waiting.remove((function, use))
            _trace(function, use, types)


def _params(function: Traced, use: core.Use) -> list[ty.Type]:
    params, type = list[ty.Type](), use.type
    while isinstance(type, ty.Arrow) and len(params) < function._cell_arity:
        params.append(resolve_types(type.param))
        type = type.result
    return params


def _trace(function: Traced, use: core.Use, types: Unifier) -> None:
    name, sizes = use.symbol.name, list[ty.Symbol]()
    for param in _params(function, use):
        default_numbers(param)
    params = _params(function, use)
    if not deferred.is_plain(ty.tuple_type(params)):
        raise CompileError(
            f"the Python function `{name}` needs arguments that are data of known types",
            use.span,
            f"Here its type is: {show_unsized(use.type)}",
            "Add a type annotation to the argument.",
        )

    def named(_: ty.Size) -> ty.Size:
        sizes.append(ty.size_symbol("n", use.span))
        return sizes[-1]

    try:
        type = function._type_at([map_sizes(param, named) for param in params])
        types.unify(use.type, type)
    except TypeError as error:
        raise CompileError(str(error), use.span) from None
    except Mismatch as mismatch:
        message = f"the Python function `{name}` does not have the type that is needed here"
        raise mismatch.error(message, use.span, use.type, type, TypePrinter(False)) from None
    use.symbol = ty.Symbol(name, use.span, type, tuple(sizes), core.Foreign(function, type))
