"""What the fast paths assume of CPython's and NumPy's binary interfaces, and a check that it holds.

If it does not, as under a later NumPy, `data_address` asks NumPy and `direct.py` steps aside.
"""

from __future__ import annotations

import ctypes
import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.ir.types import Scalar

# Word numbers in Python's objects. `PAYLOAD` is a NumPy scalar's value, or the address of the
# elements of a NumPy or ctypes array.
PAYLOAD = object.__basicsize__ // 8
TYPE, SHAPE = PAYLOAD - 1, PAYLOAD + 2

# Slots in NumPy's table of C functions. They, and an array's fields, are fixed for an ABI version.
_ABI_VERSION = 0x02000000
_GET_ABI_VERSION, NUMPY_SCALAR, NUMPY_EMPTY = 0, 60, 184


def python_api(name: str, result: Any, *params: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


def numpy_api(slot: int) -> int:
    """The address of one of NumPy's C functions."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.POINTER(ctypes.c_int64)
    unwrap = python_api("PyCapsule_GetPointer", table, ctypes.py_object, ctypes.c_void_p)
    return int(unwrap(capsule, None)[slot])


def is_as_assumed() -> bool:
    """Checks NumPy's ABI version, and compares sample objects' words with what Python says."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != 8:
        return False
    try:
        version = ctypes.PYFUNCTYPE(ctypes.c_uint)(numpy_api(_GET_ABI_VERSION))()
    except (ImportError, AttributeError, ValueError):
        return False
    array, record = np.zeros((3, 5)), (ctypes.c_int64 * 40)()
    scalars = [t.dtype.type(37) for t in Scalar]
    return (
        version == _ABI_VERSION
        and all(_word(each, TYPE) == id(type(each)) for each in (array, *scalars))
        and all(ctypes.string_at(id(x) + 8 * PAYLOAD, x.nbytes) == x.tobytes() for x in scalars)
        and _word(record, PAYLOAD) == ctypes.addressof(record)
        and _word(array, PAYLOAD) == array.ctypes.data
        and _word(array, SHAPE - 1) % 2**32 == array.ndim  # So the next word is safe to follow.
        and (ctypes.c_int64 * 2).from_address(_word(array, SHAPE))[:] == [3, 5]
    )


def _word(value: object, number: int) -> int:
    return ctypes.c_size_t.from_address(id(value) + 8 * number).value


AS_ASSUMED = is_as_assumed()


def data_address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, a microsecond sooner."""
    return _word(array, PAYLOAD) if AS_ASSUMED else array.ctypes.data
