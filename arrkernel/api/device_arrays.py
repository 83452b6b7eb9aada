"""Reads arguments that are already on the GPU, without fetching them."""

from __future__ import annotations

import functools
from typing import Any

from arrc import driver
from arrc.diagnostics import RunError
from arrc.ir import prims
from arrc.ir.builder import Builder
from arrc.ir.nodes import Function
from arrc.ir.types import I64, Array, Atom, Const, Scalar, Var
from arrc.runtime.borrowing import borrow, inspect, on_device
from arrc.runtime.device_array import DeviceArray
from arrc.runtime.executable import Executable
from arrc.values.leaves import check_conversion, check_rank, element_type, read_leaf

_DOES_NOT_FIT = "the value "


def read_device_leaf(value: Any, element: Scalar, rank: int, what: str, copy: bool = False) -> Any:
    """As `read_leaf`. A device array is used in place if it is dense and of the right type."""
    if not on_device(value):
        return read_leaf(value, element, rank, what)
    device = driver.device("cuda")
    array = borrow(value, device, what)
    shape, source = array.shape, element_type(array.dtype, what)
    check_conversion(source, element, what)
    check_rank(shape, element, rank, what)
    if array.dtype != source.dtype or any(n % source.size for n in (array.address, *array.strides)):
        raise TypeError(f"{what} is a byte-swapped or unaligned device array; copy it")
    if rank and source is element and array.is_dense and not copy:
        return DeviceArray(device, array.address, shape, array.dtype, array.owner)
    # The gather's argument is all the memory that the strides reach, as one flat array.
    steps = [stride // source.size for stride in array.strides]
    first = sum(max(0, -step * (n - 1)) for n, step in zip(shape, steps))
    length = 1 + sum(abs(step) * (n - 1) for n, step in zip(shape, steps)) if all(shape) else 0
    flat = DeviceArray(device, array.address - first * source.size, (length,), array.dtype, array)
    try:
        results, _ = _gather(source, element, rank)([flat, first, *shape, *steps])
    except RunError as error:
        if not error.message.startswith(_DOES_NOT_FIT):
            raise
        raise ValueError(f"{what}: {error.message}") from None
    return results[0]


def copy_leaf(leaf: Any) -> Any:
    """A copy of a scalar or an array, made where it is."""
    if not on_device(leaf):
        return leaf.copy()
    array = inspect(leaf, "an array")
    return read_device_leaf(leaf, Scalar.of(array.dtype), len(array.shape), "an array", copy=True)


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
            code.require(fits, _DOES_NOT_FIT, value, f" does not fit in {target}")
    return result
