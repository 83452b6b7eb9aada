"""Borrowing another library's GPU array, by DLPack or else by `__cuda_array_interface__`.

The library may still be writing the array on a stream of its own, so our stream must wait for that
one. PyTorch and JAX name no stream in the interface, which is why DLPack comes first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from arrc.runtime import dlpack
from arrc.runtime.device_array import DeviceArray

if TYPE_CHECKING:
    from arrc.runtime.device import Device


@dataclass(frozen=True, slots=True)
class Borrowed:
    """Any library's GPU array, valid while `owner` lives. `strides` are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, _dense_strides(self.shape, self.dtype))
        return 0 in self.shape or all(size == 1 or found == dense for size, found, dense in axes)


def on_device(value: Any) -> bool:
    """Whether a value is an array in a CUDA device's memory."""
    if type(value) is np.ndarray:
        return False
    try:
        return _dlpack_device(value) is not None or hasattr(value, "__cuda_array_interface__")
    except (BufferError, TypeError):  # DLPack cannot describe it, but NumPy may be able to read it.
        return False


def inspect(value: Any, what: str) -> Borrowed:
    """The layout of an array that is `on_device`. To read its elements, `borrow` it."""
    if isinstance(value, DeviceArray):
        strides = _dense_strides(value.shape, value.dtype)
        return Borrowed(value.address, value.shape, strides, value.dtype, value)
    if _dlpack_device(value):
        return _from_dlpack(value, what)
    return _from_interface(value.__cuda_array_interface__, value, what)


def borrow(value: Any, device: Device, what: str) -> Borrowed:
    """As `inspect`, but checks that the array is on `device`, whose next work will wait for it."""
    if place := _dlpack_device(value):
        if place[0] == dlpack.CUDA:
            _check_gpu(place[1], device, what)
        return inspect(value, what)
    interface = value.__cuda_array_interface__
    array = _from_interface(interface, value, what)
    with device.active():
        if all(array.shape):
            _check_gpu(device.locate(array.address), device, what)
        if interface["version"] < 3:  # It cannot say which stream is writing the array.
            device.drain_all()
        elif (stream := interface.get("stream")) not in (None, dlpack.LEGACY_STREAM):
            device.drain(stream)
    return array


def _dlpack_device(value: Any) -> tuple[int, int] | None:
    """The kind and the number of the value's device, if DLPack says that it is one of CUDA's."""
    if not hasattr(type(value), "__dlpack_device__"):
        return None
    kind, number = value.__dlpack_device__()
    return (kind, number) if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None


def _check_gpu(number: int | None, device: Device, what: str) -> None:
    if number is None:
        raise ValueError(f"{what} is not in a GPU's memory, though it claims to be; was it freed?")
    if number != device.number:
        raise ValueError(
            f"{what} is on GPU {number}, but arrkernel is using GPU {device.number}; move the "
            "array there, or choose a GPU with CUDA_VISIBLE_DEVICES before starting Python"
        )


def _from_dlpack(value: Any, what: str) -> Borrowed:
    try:
        tensor = dlpack.tensor_in(capsule := dlpack.request(value))
    except BufferError as error:
        raise ValueError(f"{what} cannot be read where it is: {error}") from None
    if tensor.type_name not in np.sctypeDict or tensor.type_name == "bfloat16":
        raise TypeError(f"{what} holds {tensor.type_name}, which the language lacks; convert it")
    shape, dtype = tuple(tensor.shape[: tensor.rank]), np.dtype(tensor.type_name)
    steps = tensor.strides[: tensor.rank] if tensor.strides else []
    strides = tuple(step * dtype.itemsize for step in steps) or _dense_strides(shape, dtype)
    return Borrowed(tensor.data + tensor.byte_offset, shape, strides, dtype, capsule)


def _from_interface(interface: dict[str, Any], owner: object, what: str) -> Borrowed:
    if interface.get("mask") is not None:
        raise TypeError(f"{what} is a masked array, and the language has no masks")
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    strides = tuple(interface.get("strides") or _dense_strides(shape, dtype))
    return Borrowed(interface["data"][0], shape, strides, dtype, owner)


def _dense_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
