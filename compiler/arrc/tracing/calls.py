"""Traced values as the language's typed data, and calls of the language's functions on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution, map_parts
from arrc.ir.types import BOOL, FALSE, I64, ONE, ZERO, Atom, Const, Scalar, Var
from arrc.stage import stage_function, trees
from arrc.stage.callbacks import Callback
from arrc.stage.signature import (
    ArrayOf,
    ComplexOf,
    Data,
    RecordOf,
    Staged,
    field_order,
    leaf_data,
)
from arrc.tracing import arrays
from arrc.tracing.graph import Graph, current
from arrc.tracing.scalars import Operand
from arrc.tracing.values import Complex, Traced, described, operand, operation, traced
from arrc.values.kinds import array_type, peel
from arrc.values.results import build_record

Spliceable = Callable[[Sequence[Any]], tuple[Staged, list[Any]]]


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return dict(zip(field_order(map(str, value)), trees.children(value) or ()))
    return {str(k): part for k, part in enumerate(value)} if isinstance(value, tuple) else None


def data_of(value: Any) -> Data:
    if (fields := _fields(value)) is not None:
        return RecordOf(tuple((name, data_of(part)) for name, part in fields.items()))
    value = traced(value)
    part = Scalar.of(value.real.dtype)
    return array_type(ComplexOf(part) if isinstance(value, Complex) else part, value.ndim)


def leaves_as(value: Any, data: Data, what: str, rank: int = 0) -> list[Atom]:
    """The leaves of `value` as a `data`. Numbers convert as they do when Python calls."""
    g, fields = current(), _fields(value)
    match data:
        case ArrayOf(element):
            return leaves_as(value, element, what, rank + 1)
        case RecordOf(()) if rank and fields is None:
            return leaves_as(value, BOOL, what, rank)
        case RecordOf() if fields is not None and list(fields) == [n for n, _ in data.fields]:
            parts = [leaves_as(fields[name], part, what, rank) for name, part in data.fields]
            return [leaf for part in parts for leaf in part] or [FALSE]
        case ComplexOf(part) if fields is None and traced(value).ndim == rank:
            pair = [arrays.converted(g, operand(x), part) for x in trees.leaves(traced(value))]

            def number(*index: Atom) -> list[Atom]:
                numbers = *(g.element(each, index) for each in pair), Const(part, 0)
                return [g.emit(ir.Literal(numbers[:2]))]

            return list(g.nest(pair[0].shape, number))
        case Scalar() if fields is None and not isinstance(value, Complex):
            atom = operand(value).atom
            same_kind = (atom.scalar is BOOL) == (data is BOOL)
            if same_kind and atom.scalar.is_float <= data.is_float and len(atom.shape) == rank:
                return [arrays.converted(g, Operand(atom, weak=True), data)]
    return g.fail(f"{what} must be {_type_text(array_type(data, rank))}, but is {described(value)}")


def _type_text(data: Data) -> str:
    names = ("[]" * rank + str(getattr(part, "dtype", part)) for part, rank in leaf_data(data))
    return trees.outline(_in_columns(data, names), str)


def _in_columns(data: Data, leaves: Iterator[Any]) -> Any:
    """The leaves in tuples and dicts, with no array of records. Bools stand for units in one."""
    element, rank = peel(data)
    if isinstance(element, Scalar | ComplexOf) or (rank and element == RecordOf(())):
        return next(leaves)
    if not isinstance(element, RecordOf):
        current().fail("sum types and abstract types cannot be traced")
    return build_record(element, leaves, _in_columns)


def value_of(data: Data, leaves: Iterable[Atom]) -> Any:
    def leaf(kind: tuple[Scalar | ComplexOf, int], atom: Atom) -> Any:
        if isinstance(kind[0], Scalar):
            return Traced(atom)
        return Complex(*(Traced(arrays.along_last(current(), atom, k)) for k in (ZERO, ONE)))

    return _in_columns(data, map(leaf, leaf_data(data), leaves))


def _type_of(g: Graph, arg: Any) -> Data | Callback:
    """A function is traced when staging knows the types of its arguments."""
    return Callback(functools.partial(g.memo["trace"], arg)) if callable(arg) else data_of(arg)


@operation
def call(spliceable: Spliceable, args: Sequence[Any]) -> Any:
    """Calls a function of the language. `spliceable` gives its IR for the arguments' types."""
    g = current()
    try:
        staged, captured = spliceable([_type_of(g, arg) for arg in args])
    except TypeError as error:
        g.fail(str(error))
    function, args = staged.function, [arg for arg in args if not callable(arg)]
    leaves = []
    for number, (arg, param) in enumerate(zip(args, staged.params), 1):
        what = f"argument {f'`{param.name}`' if param.name else number} of `{function.name}`"
        leaves += leaves_as(arg, param.data, what)
    leaves += [operand(np.asarray(leaf)).atom for leaf in captured]
    return value_of(staged.result, _call(g, function, leaves))


def call_library(name: str, *args: Any) -> Any:
    """Calls a function of the standard library, such as "sort" or "random.normal"."""
    return call(lambda types: (_staged(name, tuple(types)), []), args)


@functools.cache
def _staged(name: str, types: tuple[Data, ...]) -> Staged:
    from arrc.check.library import symbol

    return stage_function(symbol(name), types)


def _call(g: Graph, function: ir.Function, args: list[Atom]) -> Sequence[Var]:
    """A `Call` that also returns those of its results' sizes that only its body can tell."""
    body = function.body
    sizes = Substitution(dict(zip(body.params, args)))
    for k, param in enumerate(body.params):
        pairs = zip(param.shape, args[k].shape)
        shape = tuple(
            sizes.replacements.setdefault(n, m) if isinstance(n, Var) else n for n, m in pairs
        )
        message = f"an argument of `{function.name}` has the shape ", *arrays.shown(args[k].shape)
        fits = g.all(map(g.equal, shape, args[k].shape))
        args[k] = g.checked(args[k], fits, *message, ", not ", *arrays.shown(shape))
    hidden: dict[Var, Var] = {}
    for size in (n for result in body.results for n in result.shape):
        if not (isinstance(size, Const) or size in sizes.replacements):
            if (computed := _computed(g, body, size, sizes)) is None:
                computed = hidden[size] = Var(I64)
            sizes.replacements[size] = computed
    whole = ir.Body(body.params, body.statements, (*hidden, *body.results))
    results = [Var(sizes.type(result.type)) for result in body.results]
    g.add([*hidden.values(), *results], ir.Call(ir.Function(function.name, whole), tuple(args)))
    return results


def _computed(g: Graph, body: ir.Body, size: Var, sizes: Substitution) -> Atom | None:
    """A size that is arithmetic on the arguments, so that rows of that size are seen to agree."""
    scratch, known = Builder(), Substitution(sizes.replacements)
    shape = scratch.hoist_sizes(ir.Body((), body.statements, ()), [size])
    for statement in scratch.statements if shape else ():
        op = map_parts(statement.op, known.atom, known.body)
        known.replacements[statement.results[0]] = g.emit(op)
    return known.atom(shape[0]) if shape else None
