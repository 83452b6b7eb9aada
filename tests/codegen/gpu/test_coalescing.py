"""Warps ask for few memory sectors, by the emulator's profile."""

import numpy as np
import pytest

from codegen.gpu.staged import KERNELS, YARDSTICK, program


@pytest.mark.parametrize(
    "path, name, shape, dtype, passes",
    [
        (KERNELS, "sums", (16_384,), "i4", 2),
        (KERNELS, "row_sums", (40, 256), "i4", 1),
        (KERNELS, "column_sums", (4, 4096), "i4", 1.25),
        (KERNELS, "row_scans", (40, 256), "i4", 2),
        (KERNELS, "transposed", (96, 160), "i4", 2),
        (YARDSTICK, "softmax", (16, 512), "f4", 5),
    ],
)
def test_accesses_are_coalesced(path, name, shape, dtype, passes):
    """No more sectors are asked for than so many passes over the array would take."""
    data = np.ones(shape, dtype)
    asked = program(path, "cuda-emu")[name].profile(data).bytes_asked
    assert data.nbytes <= asked <= 1.1 * passes * data.nbytes
