"""Takes Python values apart into the leaves that a function expects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, assert_never

import numpy as np

from arrc.ir.types import BOOL, Const, Scalar, Var
from arrc.stage.signature import Abstract, ArrayOf, ComplexOf, Data, RecordOf, SumOf, leaf_types
from arrc.values.complex import read_complex
from arrc.values.kinds import Opaque, Variant, peel
from arrc.values.leaves import is_table, read_leaf, refuse_mask
from arrc.values.sparse import csr_fields, is_sparse

# Reads a value as (element type, rank, its name in errors).
LeafReader: TypeAlias = Callable[[Any, Scalar, int, str], Any]


def plain_reader(data: Data, what: str, leaf: LeafReader) -> Callable[[Any], Any] | None:
    """For a scalar or an array of scalars, a reader that is quick when nothing needs converting."""
    element, rank = peel(data)
    if not isinstance(element, Scalar):
        return None
    dtype, ndarray, make = element.dtype, np.ndarray, element.dtype.type
    native = float if element.is_float else int if element.is_integer else bool
    high = float(np.finfo(dtype).max) if element.is_float else element.highest
    low = -high if element.is_float else element.lowest

    def read_array(value: Any) -> Any:
        if type(value) is ndarray and value.dtype is dtype and value.ndim == rank:
            flags = value.flags
            if flags.c_contiguous and flags.aligned:
                return value
        return leaf(value, element, rank, what)

    def read_scalar(value: Any) -> Any:
        if type(value) is native and low <= value <= high:
            return make(value)
        return value if type(value) is make else leaf(value, element, 0, what)

    return read_array if rank else read_scalar


def read_value(
    value: Any, data: Data, what: str, leaf: LeafReader = read_leaf, rank: int = 0
) -> list[Any]:
    """The leaves of `value`, a `data` or an array of `rank` dimensions of them.

    Those of constructors that are not in use are None, until `fill_unused` has seen all arguments.
    """
    match data:
        case Scalar():
            return [leaf(value, data, rank, what)]
        case ComplexOf():
            return [read_complex(value, data, rank, what)]
        case ArrayOf(element):
            return read_value(value, element, what, leaf, rank + 1)
        case RecordOf():
            return _read_record(value, data, what, leaf, rank)
        case SumOf():
            return _read_rows(value, data, what, rank) if rank else _read_variant(value, data, what)
        case Abstract():
            return _read_opaque(value, data, what, leaf, rank)
        case _:
            assert_never(data)


def fill_unused(leaves: Sequence[Any], params: Sequence[Var]) -> list[Any]:
    """Gives each missing leaf zeros, in a shape that agrees with the other arguments."""
    given = {param: leaf for param, leaf in zip(params, leaves) if leaf is not None}
    sizes = {dim: n for p, leaf in given.items() if p.shape for dim, n in zip(p.shape, leaf.shape)}

    def zeros(param: Var) -> Any:
        shape = [
            dim.value if isinstance(dim, Const) else max(0, given.get(dim, sizes.get(dim, 0)))
            for dim in param.shape
        ]
        return np.zeros(shape, param.scalar.dtype)[()]

    return [given[param] if param in given else zeros(param) for param in params]


def fields_of(value: Any) -> dict[str, Any] | None:
    """The named parts of anything that can stand for a record, or for an array of records."""
    if is_sparse(value):
        return csr_fields(value)
    if isinstance(value, Mapping) or is_table(value):
        return {str(name): part for name, part in value.items()}
    if isinstance(value, np.ndarray | np.void) and value.dtype.names is not None:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value))
    return None


def _read_record(value: Any, data: RecordOf, what: str, leaf: LeafReader, rank: int) -> list[Any]:
    refuse_mask(value, what)
    given = fields_of(tuple(value) if isinstance(value, list) and not rank else value)
    if given is None and rank:
        return _read_rows(value, data, what, rank)
    if given is None:
        wanted = "a tuple" if data.is_tuple else "a dict"
        raise TypeError(f"{what} must be {wanted}, not {_kind(value)}")
    if data.is_tuple and not isinstance(value, Mapping):
        given = {str(k): part for k, part in enumerate(given.values())}
    _check_fields(given, data, what, exact=data.is_tuple or isinstance(value, Mapping | tuple))
    if not data.fields:
        return [leaf(np.zeros(getattr(value, "shape", ()), bool), BOOL, rank, what)]
    columns = [
        read_value(given[name], field, f"field `{name}` of {what}", leaf, rank)
        for name, field in data.fields
    ]
    if len(shapes := dict.fromkeys(column[0].shape[:rank] for column in columns)) > 1:
        raise ValueError(f"the columns of {what} differ in shape: {', '.join(map(str, shapes))}")
    return [part for column in columns for part in column]


def _check_fields(given: Mapping[str, Any], data: RecordOf, what: str, exact: bool) -> None:
    """A table may have columns that the function does not need."""
    wanted = dict(data.fields).keys()
    if wanted == given.keys() or (wanted <= given.keys() and not exact):
        return
    if data.is_tuple:
        raise TypeError(f"{what} must have {len(wanted)} components, but has {len(given)}")
    found = ", ".join(given) or "none"
    raise TypeError(f"{what} must have the fields {', '.join(wanted)}, but has {found}")


def _read_variant(value: Any, data: SumOf, what: str) -> list[Any]:
    tags = [tag for tag, _ in data.constructors]
    choices = ", ".join(map(repr, tags))
    if not isinstance(value, Variant):
        raise TypeError(f"{what} must be an arrkernel.Variant ({choices}), not {_kind(value)}")
    if value.tag not in tags:
        raise ValueError(f"{what} has the tag {value.tag!r}, which is none of {choices}")
    leaves: list[Any] = [data.tag.dtype.type(tags.index(value.tag))]
    for tag, items in data.constructors:
        if tag != value.tag:
            leaves += [None for item in items for _ in leaf_types(item)]
            continue
        if len(items) != len(value.payload):
            found = len(value.payload)
            raise TypeError(f"#{tag} carries {len(items)} value(s), but in {what} it has {found}")
        for item, part in zip(items, value.payload):
            leaves += read_value(part, item, f"the payload of {what}")
    return leaves


def _read_opaque(value: Any, data: Abstract, what: str, leaf: LeafReader, rank: int) -> list[Any]:
    if rank and not isinstance(value, Opaque):
        return _read_rows(value, data, what, rank)
    if not isinstance(value, Opaque) or (value._type, value._rank) != (data, rank):
        raise TypeError(
            f"{what} must be a value of the abstract type {'[]' * rank}{data.name}, "
            f"as the program's functions return it, not {_kind(value)}"
        )
    return [leaf(part, *type, what) for part, type in zip(value._leaves, leaf_types(data, rank))]


def _read_rows(value: Any, element: Data, what: str, rank: int) -> list[Any]:
    """An array that is given one row at a time."""
    objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    if not (objects or isinstance(value, list | tuple)):
        forms = "a structured array, a DataFrame, a tuple or dict of columns, or "
        raise TypeError(
            f"{what} must be {forms * isinstance(element, RecordOf)}a list of its elements, "
            f"not {_kind(value)}"
        )
    types = list(leaf_types(element, rank))
    if len(value) == 0:
        shape = [*getattr(value, "shape", ()), *[0] * rank][:rank]
        first, *others = types
        return [np.zeros(shape + [0] * (first[1] - rank), first[0].dtype)] + [None for _ in others]
    rows = [read_value(row, element, f"an element of {what}", rank=rank - 1) for row in value]
    return [_stacked(column, what) for column in zip(*rows)]


def _stacked(rows: Sequence[Any], what: str) -> Any:
    used = [row for row in rows if row is not None]
    if len({row.shape for row in used}) > 1:
        raise ValueError(f"{what} is ragged: its elements differ in shape; pad them to one shape")
    if not used:
        return None
    blank = np.zeros_like(used[0])
    return np.array([blank if row is None else np.asarray(row) for row in rows])


def _kind(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return repr(value) if isinstance(value, Opaque) else f"a value of type {type(value).__name__}"
