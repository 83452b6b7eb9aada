"""Finds the type of a Python value that no signature describes."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrc.ir.types import F32, F64, I64
from arrc.runtime.borrowing import inspect, on_device
from arrc.stage.signature import ComplexOf, Data, RecordOf, field_order
from arrc.values.arguments import fields_of
from arrc.values.kinds import Opaque, Variant, array_type, peel
from arrc.values.leaves import as_array, element_type, is_table, refuse_mask
from arrc.values.sparse import is_sparse


def describe(value: Any, what: str) -> Data:
    """The type that `value` has as it stands; a TypeError or ValueError if it has none."""
    if type(value) in (int, float):
        return I64 if type(value) is int else F64
    if isinstance(value, Opaque):
        return array_type(value._type, value._rank)
    if isinstance(value, Variant):
        if value._type is None:
            raise TypeError(
                f"{what} is a Variant made in Python, which does not say what other tags its type "
                "has; pass it to a function whose parameter states the type"
            )
        return value._type
    if on_device(value):
        layout = inspect(value, what)
        return array_type(element_type(layout.dtype, what), len(layout.shape))
    refuse_mask(value, what)
    if (fields := fields_of(value)) is not None:
        return _describe_record(value, fields, what)
    if isinstance(value, list) and value and isinstance(value[0], dict | Variant | Opaque):
        return array_type(describe(value[0], f"an element of {what}"), 1)
    array = as_array(value, what)
    if array.dtype == object and array.size and isinstance(array.flat[0], Variant | Opaque):
        return array_type(describe(array.flat[0], f"an element of {what}"), array.ndim)
    if array.dtype.kind == "c":
        return array_type(ComplexOf(F32 if array.itemsize == 8 else F64), array.ndim)
    return array_type(element_type(array.dtype, what), array.ndim)


def looks_like_data(value: object) -> bool:
    """A guess at whether `describe` would succeed, which converts nothing."""
    if isinstance(value, list | tuple | dict):
        first = next(iter(value), None)
        return isinstance(first, str) if isinstance(value, dict) else looks_like_data(first)
    interfaces = ("__array__", "__cuda_array_interface__", "__dlpack__", "tocsr")
    known = isinstance(value, int | float | complex | bytes | range | Variant | Opaque)
    return known or any(hasattr(type(value), name) for name in interfaces)


def _describe_record(value: Any, fields: dict[str, Any], what: str) -> Data:
    """A table is an array of records, and so is a structured array; a dict is one record."""
    rank = 1 if is_table(value) else 0 if is_sparse(value) else getattr(value, "ndim", 0)
    if isinstance(value, np.ndarray | np.void) and list(fields) == [
        f"f{k}" for k in range(len(fields))
    ]:
        fields = {name[1:]: part for name, part in fields.items()}
    described = []
    for name in field_order(fields):
        element, depth = peel(describe(fields[name], f"field `{name}` of {what}"))
        described.append((name, array_type(element, depth - rank)))
    return array_type(RecordOf(tuple(described)), rank)
