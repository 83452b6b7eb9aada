"""Reads arguments that are already on the GPU, without fetching them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrc import driver
from arrc.diagnostics import RunError
from arrc.ir import prims
from arrc.ir.builder import Builder
from arrc.ir.nodes import Function
from arrc.ir.types import I64, Array, Atom, Const, Scalar, Var
from arrc.runtime.executable import Executable
from arrc.values.leaves import check_conversion, check_rank, element_type, on_device, read_leaf


def read_device_leaf(value: Any, element: Scalar, rank: int, what: str, copy: bool = False) -> Any:
    """As `read_leaf`. A device array is used in place if it is dense and of the right type."""
    if not on_device(value):
        return read_leaf(value, element, rank, what)
    interface = value.__cuda_array_interface__
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    source = element_type(dtype, what)
    check_conversion(source, element, what)
    check_rank(shape, element, rank, what)
    dense = [dtype.itemsize * math.prod(shape[k + 1 :]) for k in range(rank)]
    strides = interface.get("strides") or dense
    if interface.get("mask") or dtype != source.dtype or any(s % source.size for s in strides):
        raise TypeError(f"{what} is a masked, byte-swapped or unaligned device array; copy it")
    in_order = all(n == 1 or a == b for n, a, b in zip(shape, strides, dense)) or 0 in shape
    if rank and source is element and in_order and not copy:
        return value
    steps = [stride // source.size for stride in strides]
    first = sum(max(0, -step * (n - 1)) for n, step in zip(shape, steps))
    length = 1 + sum(abs(step) * (n - 1) for n, step in zip(shape, steps)) if all(shape) else 0
    address = interface["data"][0] - first * source.size
    flat = {**interface, "shape": (length,), "strides": None, "data": (address, True)}
    try:
        results, _ = _gather(source, element, rank)(
            [_Extent(flat, (length,), dtype, value), first, *shape, *steps]
        )
    except RunError as error:
        raise ValueError(f"{what}: {error.message}") from None
    return results[0]


def copy_leaf(leaf: Any) -> Any:
    """A copy of a scalar or an array, made where it is."""
    if not on_device(leaf):
        return leaf.copy()
    interface = leaf.__cuda_array_interface__
    element = Scalar.of(np.dtype(interface["typestr"]))
    return read_device_leaf(leaf, element, len(interface["shape"]), "an array", copy=True)


@dataclass(frozen=True)
class _Extent:
    """All the memory that a strided device array reaches, as one flat array."""

    __cuda_array_interface__: dict[str, Any]
    shape: tuple[int]
    dtype: np.dtype[Any]
    owner: object


@functools.cache
def _gather(source: Scalar, target: Scalar, rank: int) -> Executable:
    return driver.build(gather_function(source, target, rank), "cuda")


def gather_function(source: Scalar, target: Scalar, rank: int) -> Function:
    """From a flat array, an offset, a shape and strides, to that view, dense and as `target`."""
    flat, first = Var(Array(source, (Var(I64),))), Var(I64)
    shape, steps = ([Var(I64) for _ in range(rank)] for _ in range(2))
    code = Builder()

    def rows(at: Atom, axis: int) -> Atom:
        if axis == rank:
            return _converted(code, code.index(flat, at), target)

        def row(i: Atom) -> list[Atom]:
            offset = code.apply(prims.MUL, i, steps[axis])
            return [rows(code.apply(prims.ADD, at, offset), axis + 1)]

        return code.tabulate([shape[axis]], row)[0]

    return Function("gather", code.body([flat, first, *shape, *steps], lambda *_: [rows(first, 0)]))


def _converted(code: Builder, value: Atom, target: Scalar) -> Atom:
    result = code.convert(value, target)
    if value.scalar.is_integer and value.scalar is not target:
        signs = [code.apply(prims.LT, atom, Const(atom.scalar, 0)) for atom in (value, result)]
        for pair in (signs, (code.convert(result, value.scalar), value)):
            fits = code.apply(prims.EQ, *pair)
            code.require(fits, "the value ", value, f" does not fit in {target}")
    return result
