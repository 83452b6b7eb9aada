"""NumPy's complex numbers as leaves: floats with a last dimension of 2, in the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.runtime.borrowing import on_device
from arrc.stage.signature import ComplexOf
from arrc.values.leaves import as_array, check_conversion, check_rank, element_type


def dtype_of(data: ComplexOf) -> np.dtype[Any]:
    return np.dtype(f"c{2 * data.part.size}")


def as_parts(array: NDArray[Any]) -> NDArray[Any]:
    return array[..., None].view(array.real.dtype)


def from_parts(leaf: Any) -> Any:
    """A complex scalar or array. One that is on the GPU is fetched."""
    parts = np.ascontiguousarray(leaf)
    return parts.view(f"c{2 * parts.itemsize}").reshape(parts.shape[:-1])[()]


def read_complex(value: Any, data: ComplexOf, rank: int, what: str) -> NDArray[Any]:
    """The leaf for a complex scalar or array. Real numbers convert."""
    if on_device(value):
        raise TypeError(f"{what} is complex and on the GPU; pass its `.real` and `.imag` apart")
    array = as_array(value, what)
    if array.dtype.kind != "c":
        check_conversion(element_type(array.dtype, what), data.part, what)
    check_rank(array.shape, data, rank, what)
    return as_parts(np.require(array, dtype_of(data), ["C", "A"]))
