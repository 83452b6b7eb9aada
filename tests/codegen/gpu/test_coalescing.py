"""Warps ask for few memory sectors, as counted on the emulator."""

import ctypes
import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest

from arrc import driver
from arrc.codegen.gpu.emulator import machine as emulated
from arrc.codegen.gpu.tuning import WARP
from arrc.codegen.llvm import POINTER, VOID, WORD, bits, split
from arrc.runtime.pool import address_of
from codegen.gpu.staged import KERNELS, YARDSTICK, entries

SECTOR = 32


def sectors_moved(function, args, monkeypatch):
    """The 32-byte sectors of device memory that the warps' loads and stores ask for, in all."""
    pool, sites = driver.build(function, "cuda-emu").device.pool, itertools.count()
    turns, requests = Counter(), defaultdict(set)

    @ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
    def note(site, block, thread, address, size):
        if any(0 <= address - start < size for start, size in buffers):
            turns[site, block, thread] += 1
            request = site, block, thread // WARP, turns[site, block, thread]
            requests[request].update({address // SECTOR, (address + size - 1) // SECTOR})

    class Counting(emulated.Emulated):
        def __init__(self, module, name):
            super().__init__(module, name)
            load, store = self.code.load, self.code.store
            self.code.load = lambda t, p, *a, **k: load(t, self.noted(t, p), *a, **k)
            self.code.store = lambda v, p, *a, **k: store(
                v, self.noted(getattr(v, "type", WORD), p), *a, **k
            )

        def noted(self, type, pointer):
            code, who = self.code, (emulated.Fibre.BLOCK, emulated.Fibre.THREAD)
            indices = [code.emit(WORD, f"load i64, {self._fibre.at(word)}") for word in who]
            size = bits(type) * split(type)[1] // 8
            callback = code.cast("inttoptr", code.word(address_of(note)), POINTER)
            code.call(callback, VOID, next(sites), *indices, pointer, size)
            return pointer

    def take_and_note(size, take=pool.take):
        lease = take(size)
        buffers.append((lease.buffer.address, size))
        return lease

    buffers = []
    monkeypatch.setattr(pool, "take", take_and_note)
    monkeypatch.setattr(emulated, "Emulated", Counting)
    driver.build(function, "cuda-emu")(args)
    return sum(map(len, requests.values()))


@pytest.mark.parametrize(
    "path, name, shape, passes",
    [
        (KERNELS, "sums", (16_384,), 2),
        (KERNELS, "row_sums", (40, 256), 1),
        (KERNELS, "column_sums", (4, 4096), 1.25),
        (KERNELS, "row_scans", (40, 256), 2),
        (YARDSTICK, "softmax", (16, 512), 5),
    ],
)
def test_accesses_are_coalesced(path, name, shape, passes, monkeypatch):
    """No more sectors are asked for than so many passes over the array would take."""
    function = entries(path)[name]
    data = np.ones(shape, function.body.params[0].scalar.dtype)
    least = data.nbytes // SECTOR
    assert least <= sectors_moved(function, [data], monkeypatch) <= 1.1 * passes * least
