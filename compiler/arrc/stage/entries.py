"""Stages what Python can run: a top-level function, or a cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from arrc.check.types import nodes as t
from arrc.check.types.printer import show_type
from arrc.check.types.unify import default_float
from arrc.ir import nodes as ir
from arrc.ir.types import Scalar
from arrc.stage.boundary import Boundary, Externals, arrows
from arrc.stage.callbacks import Callback, staged_callback
from arrc.stage.frames import Deferred, Frame
from arrc.stage.signature import Data, RecordOf, Staged
from arrc.stage.typed import data_of, instantiate, is_data, unfold
from arrc.stage.values import call, tuple_of

if TYPE_CHECKING:
    from arrc.check import Checked


@dataclass(frozen=True, slots=True)
class StagedCell:
    """The result is a record: fields "0", "1", ... for `bound`, then one if `has_result`."""

    staged: Staged
    bound: tuple[t.Symbol, ...]
    has_result: bool


def parameters_of(symbol: t.Symbol) -> tuple[str | None, ...]:
    """A name for each parameter, or None where the program gives it none."""
    binders = (arrow.binder for arrow in arrows(symbol.type))
    return tuple(b.name if b and b.name and not b.unknown else None for b in binders)


def is_polymorphic(symbol: t.Symbol) -> bool:
    return any(isinstance(param, t.TypeName) for param in symbol.params)


def is_first_order(symbol: t.Symbol) -> bool:
    params = [arrow.param for arrow in arrows(symbol.type)]
    return all(map(is_data, [*params, _result_type(symbol)]))


def stage_function(
    symbol: t.Symbol,
    arguments: Sequence[Data | Callback | None] | None = None,
    externals: Externals | None = None,
) -> Staged:
    """A first-order function or a constant. Of `arguments`, only type parameters take notice.

    A parameter that is a function needs a `Callback`, and is then no parameter of the result. It is
    a TypeError if the function gives a function, or if a type parameter is left open.
    """
    given = dict(enumerate(arguments or ()))
    callbacks = {k: each for k, each in given.items() if isinstance(each, Callback)}
    types = [arrow.param for arrow in arrows(symbol.type)]
    if not all(
        k in callbacks or is_data(type) for k, type in enumerate([*types, _result_type(symbol)])
    ):
        raise TypeError(
            f"`{symbol.name}` takes or gives a function; pass a Python function for each"
        )
    boundary, frame = Boundary(symbol.span, externals), Frame()
    for type, data in zip(types, arguments or ()):
        if data is not None and not isinstance(data, Callback):
            instantiate(type, data, frame)
    functions = {k: staged_callback(boundary, f, types[k], frame) for k, f in callbacks.items()}
    _decide_types(symbol, frame)
    boundary.evaluator.start(symbol)
    with boundary.located():
        args = []
        for k, (arrow, name) in enumerate(zip(arrows(symbol.type), parameters_of(symbol))):
            args.append(functions.get(k) or boundary.parameter(name, arrow.param, frame))
            if arrow.binder:
                frame.bound[arrow.binder] = args[-1]
        boundary.check_sizes()
        own = [t.Named(p) if isinstance(p, t.TypeName) else p for p in symbol.params]
        result = call(boundary.evaluator.symbol(symbol, own, frame), *args)
        return boundary.finish(symbol.name, result, data_of(_result_type(symbol), frame))


def stage_any_use(symbol: t.Symbol, externals: Externals | None = None) -> ir.Function:
    """A function at arbitrary types and arguments, to find what in it cannot be compiled."""
    boundary, frame = Boundary(symbol.span, externals), Frame()
    boundary.evaluator.start(symbol)
    with boundary.located():
        for param in symbol.params:
            if isinstance(param, t.TypeName):
                allowed = (s for s in reversed(Scalar) if not param.scalars or s in param.scalars)
                scalar = next(allowed)
                frame.bound[param] = Deferred(t.PRIMS[scalar], frame)
            else:
                boundary.parameter(None, t.Array(param, t.BOOL), frame)
        args = []
        for arrow in arrows(symbol.type):
            if is_data(arrow.param):
                args.append(boundary.parameter(None, arrow.param, frame))
            else:
                args.append(boundary.evaluator.zeros(arrow.param, frame))
            if arrow.binder:
                frame.bound[arrow.binder] = args[-1]
        own = [t.as_argument(param) for param in symbol.params]
        call(boundary.evaluator.symbol(symbol, own, frame), *args)
        return boundary.finish(symbol.name, tuple_of([]), RecordOf(())).function


def stage_cell(cell: Checked, externals: Externals | None = None) -> StagedCell:
    """Code for all the data that a cell binds, and for its final expression if that is data."""
    bound = tuple(symbol for symbol in cell.constants if is_data(symbol.type))
    final = cell.result
    symbols = (*bound, final) if final and not final.params and is_data(final.type) else bound
    boundary = Boundary(symbols[0].span if symbols else None, externals)
    for sizes in cell.equalities:
        boundary.equate(*sizes)
    with boundary.located():
        values = [boundary.evaluator.symbol(symbol, (), Frame()) for symbol in symbols]
        datas = [data_of(symbol.type, Frame()) for symbol in symbols]
        result = RecordOf(tuple((str(k), data) for k, data in enumerate(datas)))
        staged = boundary.finish("cell", tuple_of(values), result)
    return StagedCell(staged, bound, len(symbols) > len(bound))


def _decide_types(symbol: t.Symbol, frame: Frame) -> None:
    """Checks the type arguments in `frame`, and adds the float type of a library result."""
    first = None
    for param in (param for param in symbol.params if isinstance(param, t.TypeName)):
        if param not in frame.bound:
            if not (first and param.scalars):
                name = param.name
                raise TypeError(f"the arguments do not decide the type `{name}` in `{symbol.name}`")
            frame.bound[param] = Deferred(default_float(param.scalars, first), frame)
        if param.scalars:
            type = unfold(t.Named(param), frame)[0]
            if not ((scalars := t.scalars_of(type)) and scalars <= param.scalars):
                raise TypeError(f"`{symbol.name}` needs {param.name} values, not {show_type(type)}")
            first = first or type


def _result_type(symbol: t.Symbol) -> t.Type:
    return arrows(symbol.type)[-1].result if isinstance(symbol.type, t.Arrow) else symbol.type
