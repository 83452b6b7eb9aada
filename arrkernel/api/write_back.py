"""Puts what a `jit` function has written to its arguments into the caller's arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrc import driver
from arrc.diagnostics import CompileError, Span
from arrc.runtime.borrowing import inspect, on_device
from arrc.runtime.object_layout import data_address
from arrc.tracing.arguments import Arguments


def _extent(array: Any, name: str) -> tuple[int, int]:
    """The addresses that a device array reaches."""
    layout = inspect(array, name)
    reach = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides)]
    low = layout.address + sum(min(step, 0) for step in reach)
    return low, low + (sum(map(abs, reach)) + layout.dtype.itemsize) * all(layout.shape)


def _overlap(a: Any, b: Any, name: str) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b) and np.shares_memory(a, b)
    if isinstance(a, list) or isinstance(b, list):
        rows, other = (a, b) if isinstance(a, list) else (b, a)
        return a is b or any(_overlap(row, other, name) for row in rows if np.ndim(row))
    if on_device(a) and on_device(b):
        (start, end), (first, last) = _extent(a, name), _extent(b, name)
        return start < last and first < end
    return False


def _problem(array: Any, name: str) -> str | None:
    if isinstance(array, np.ndarray):
        return None if array.flags.writeable else "it is read-only"
    if not on_device(array):
        return None if isinstance(array, list) else f"it is a {type(array).__name__}"
    if getattr(array, "__cuda_array_interface__", {"data": (0, False)})["data"][1]:
        return "it is read-only"
    return None if inspect(array, name).is_dense else "it is a device array with gaps"


def check_writable(
    arguments: Arguments, written: Sequence[int], captured: Sequence[Any], span: Span | None
) -> None:
    """The code was compiled for arrays that are apart, so it cannot serve any others."""
    others = [*zip(arguments.leaves, arguments.names), *((a, "") for a in captured)]
    for k in written:
        array, name = others[k]
        problem = _problem(array, name)
        for other, label in others[:k] + others[k + 1 :]:
            if _overlap(array, other, name):
                problem = f"it overlaps {f'`{label}`' if label else 'an array that it captures'}"
        if problem:
            hint = "Pass an array of its own, such as `np.array(...)` makes."
            raise CompileError(f"the function writes to `{name}`, but {problem}", span, hint)


def write_back(array: Any, contents: Any, backend: str) -> None:
    if isinstance(array, list):
        for k, row in enumerate(np.asarray(contents)):
            if isinstance(array[k], list | np.ndarray):
                write_back(array[k], row, backend)
            else:
                array[k] = row.item()
    elif on_device(array):
        device, layout = driver.device(backend), inspect(array, "an argument")
        dense: Any = contents if on_device(contents) else np.array(contents, order="C")
        source = dense.address if on_device(dense) else data_address(dense)
        with device.lock, device.active():
            device.copy(layout.address, source, math.prod(layout.shape) * layout.dtype.itemsize)
            device.drain()
    else:
        array[...] = contents
