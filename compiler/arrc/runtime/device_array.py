"""Arrays in a device's memory, which other libraries can share without a copy.

An array is complete when a call returns it. Once shared, its buffer is reused only after its last
user has dropped it and all streams have finished (`Device.share`). `borrowing.py` is the reverse.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from arrc.runtime import dlpack


class _Device(Protocol):
    """What an array needs of its `device.Device`."""

    number: int

    def share(self, array: DeviceArray, owner: object) -> None: ...
    def duplicate(self, array: DeviceArray) -> DeviceArray: ...
    def to_host(self, array: DeviceArray) -> NDArray[Any]: ...


@dataclass(eq=False, repr=False)
class DeviceArray:
    """A dense array on the GPU, for CuPy, PyTorch, JAX or Numba; `np.asarray` fetches it."""

    _device: _Device
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _owner: object
    _is_constant: bool = False  # A program's own, which says nothing of where results are wanted.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def _shared(self, address: int) -> dict[str, Any]:
        self._device.share(self, self._owner)
        data = (address, False)
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._shared(self.address if self.size else 0)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._device.number

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The array is complete, so the consumer's `stream` has nothing to wait for."""
        if dl_device not in (None, self.__dlpack_device__()):
            if dl_device != (dlpack.CPU, 0) or copy is False:
                raise BufferError("this array can leave its GPU only by a copy to the CPU")
            return np.asarray(self).__dlpack__()
        array = self._device.duplicate(self) if copy else self
        return dlpack.export(array._shared(array.address), self._device.number, array)

    def __jax_array__(self) -> Any:
        """JAX tries this before `__cuda_array_interface__`, of which it would keep no owner."""
        import jax

        on_gpu = jax.default_backend() == "gpu"
        return jax.numpy.from_dlpack(self) if on_gpu else jax.numpy.asarray(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the GPU reaches NumPy only by a copy")
        return self._device.to_host(self).astype(dtype or self.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"
