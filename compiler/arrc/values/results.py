"""Builds Python values from the leaves that a function returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from arrc.ir.types import Scalar
from arrc.runtime.borrowing import on_device
from arrc.stage.signature import Abstract, ArrayOf, ComplexOf, Data, RecordOf, SumOf, take_leaves
from arrc.values.complex import from_parts
from arrc.values.kinds import Opaque, Variant, peel


def result_builder(data: Data) -> Callable[[list[Any]], Any]:
    """As `build_value`, but quick for a leaf and for a tuple of leaves."""
    if _is_leaf(data):
        return itemgetter(0)
    parts = (
        [part for _, part in data.fields] if isinstance(data, RecordOf) and data.is_tuple else []
    )
    if parts and all(map(_is_leaf, parts)):
        return tuple
    return lambda leaves: build_value(data, iter(leaves))


def _is_leaf(data: Data) -> bool:
    return isinstance(peel(data)[0], Scalar)


def build_value(data: Data, leaves: Iterator[Any], rank: int = 0) -> Any:
    """The value of type `data`, or an array of `rank` dimensions of them, from the next leaves."""
    match data:
        case Scalar():
            return next(leaves)
        case ComplexOf():
            return from_parts(next(leaves))
        case ArrayOf(element):
            return build_value(element, leaves, rank + 1)
        case Abstract():
            return Opaque(data, rank, take_leaves(data, leaves))
        case RecordOf() if rank == 0:
            return build_record(data, leaves, build_value)
        case RecordOf():
            own = take_leaves(data, leaves)
            if on_device(own[0]):  # interleaving the columns would fetch them
                return build_record(data, iter(own), partial(build_value, rank=rank))
            return _interleaved(data, own, rank)
        case SumOf() if rank == 0:
            return _variant(data, leaves)
        case SumOf():
            return _interleaved(data, take_leaves(data, leaves), rank)
        case _:
            assert_never(data)


def build_record(data: RecordOf, leaves: Iterator[Any], build: Callable[..., Any]) -> Any:
    """A tuple or a dict of `build(field, leaves)`."""
    if not data.fields:
        next(leaves)
    fields = {name: build(field, leaves) for name, field in data.fields}
    return tuple(fields.values()) if data.is_tuple else fields


def _variant(data: SumOf, leaves: Iterator[Any]) -> Variant:
    tag = int(next(leaves))
    payloads = [[take_leaves(item, leaves) for item in items] for _, items in data.constructors]
    name, items = data.constructors[tag]
    variant = Variant(name, *map(build_value, items, map(iter, payloads[tag])))
    variant._type = data
    return variant


def _interleaved(data: Data, leaves: Sequence[Any], rank: int) -> NDArray[Any]:
    """One ndarray, structured for records and of objects for sums and abstract types."""
    leaves = [np.asarray(leaf) for leaf in leaves]
    shape = leaves[0].shape[:rank]
    match data:
        case Scalar():
            return np.asarray(leaves[0])
        case ComplexOf():
            return np.asarray(from_parts(leaves[0]))
        case ArrayOf(element):
            return _interleaved(element, leaves, rank + 1)
        case RecordOf(fields):
            rest = iter(leaves)
            columns = {
                "f" * data.is_tuple + name: _interleaved(field, take_leaves(field, rest), rank)
                for name, field in fields
            }
            array = np.empty(
                shape, [(name, c.dtype, c.shape[rank:]) for name, c in columns.items()]
            )
            for name, column in columns.items():
                array[name] = column
            return array
        case SumOf() | Abstract():
            array = np.empty(shape, object)
            for index in np.ndindex(shape):
                array[index] = build_value(data, (leaf[index] for leaf in leaves))
            return array
        case _:
            assert_never(data)
