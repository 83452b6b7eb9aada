"""DLPack, the protocol by which array libraries share memory: reads its capsules, and makes them.

A capsule holds a C struct that describes an array, and a function that releases it. The structs
here follow `dlpack.h`, version 1.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from types import SimpleNamespace
from typing import Any

import numpy as np

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # Kinds of device.
LEGACY_STREAM = 1  # CUDA's default stream, in DLPack and in `__cuda_array_interface__`.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_VERSIONED = b"dltensor_versioned"


class Tensor(ctypes.Structure):
    """`DLTensor`. Strides count elements, and are null for a dense array."""

    _fields_ = (
        ("data", c_uint64),
        ("device_kind", c_int32),
        ("device_number", c_int32),
        ("rank", c_int32),
        ("type_kind", c_uint8),
        ("type_bits", c_uint8),
        ("type_lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    @property
    def type_name(self) -> str:
        """The element type, in NumPy's words if it has any."""
        if self.type_kind not in _KINDS or self.type_lanes != 1:
            return f"elements of DLPack's type {self.type_kind, self.type_bits, self.type_lanes}"
        name = f"{_KINDS[self.type_kind]}{self.type_bits}"
        return "bool" if name == "bool8" else name


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`. The older `DLManagedTensor` just starts with its `Tensor`."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context_deleter_and_flags", c_uint64 * 3),
        ("tensor", Tensor),
    )


_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def request(producer: Any) -> object:
    """A GPU array's capsule. The default stream then waits for the array's pending work."""
    try:
        return producer.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
    except TypeError:  # The standard's way to meet a producer from before version 1.
        return producer.__dlpack__(stream=LEGACY_STREAM)


def tensor_in(capsule: object) -> Tensor:
    """A view of the capsule's struct. The capsule still owns the array, so it must be kept."""
    name = _name(capsule)
    if name != _VERSIONED:
        return Tensor.from_address(_pointer(capsule, b"dltensor"))
    managed = _Versioned.from_address(_pointer(capsule, name))
    if managed.major != 1:
        raise BufferError(f"it uses version {managed.major} of DLPack, not version 1")
    tensor: Tensor = managed.tensor
    return tensor


def export(interface: dict[str, Any], gpu: int, owner: object) -> object:
    """A capsule for the GPU array that `interface` describes, which keeps `owner` until released.

    NumPy makes it, for an array that it takes to be on the CPU and never reads. Its release
    function is in C, so unlike a ctypes callback it is safe in any thread, during an exception and
    at exit. The capsule is unversioned, which every consumer accepts.
    """
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__()
    tensor = tensor_in(capsule)
    tensor.device_kind, tensor.device_number = CUDA, gpu
    return capsule
