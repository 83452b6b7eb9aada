"""NVIDIA's driver library: whether there is one, and which of our CUDA extras suits it.

This needs no package, so it can say what to install.
"""

from __future__ import annotations

import ctypes
from contextlib import suppress

OLDEST_CAPABILITY, _OLDEST_FOR_CUDA_13 = 70, 75
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # Members of `CUdevice_attribute`.


def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def cuda_version(driver: ctypes.CDLL) -> int:
    """The newest major version of CUDA that the driver can run."""
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def needed_extra(driver: ctypes.CDLL) -> str:
    """`cuda13`, unless the driver or the card is too old, or the environment holds CUDA 12."""
    too_old = cuda_version(driver) < 13 or 0 < _capability(driver) < _OLDEST_FOR_CUDA_13
    return "cuda12" if too_old or _installed_cuda() == 12 else "cuda13"


def _capability(driver: ctypes.CDLL) -> int:
    """The first card's compute capability, such as 75 for 7.5; 0 if there is no card."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, 0)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, 0)
    return 10 * major.value + minor.value


def _installed_cuda() -> int | None:
    """The major version of CUDA that PyTorch, JAX or one of our extras has brought."""
    from importlib import metadata

    for package in ("cuda-bindings", "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12"):
        with suppress(metadata.PackageNotFoundError):
            return int(metadata.version(package).partition(".")[0])
    return None
