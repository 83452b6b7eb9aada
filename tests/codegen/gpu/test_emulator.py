"""The emulator shows the faults that a GPU would: a missing barrier, and a deadlock."""

import numpy as np
import pytest

import arrkernel
from arrc import driver
from arrc.codegen.gpu.emulator import machine as emulated
from codegen.gpu.staged import KERNELS, entries


def total_with(machine, monkeypatch):
    monkeypatch.setattr(emulated, "Emulated", machine)
    (total,), _ = driver.build(entries(KERNELS)["total"], "cuda-emu")([np.ones(50_000, "f4")])
    return total


def test_a_missing_barrier_shows(monkeypatch):
    class Careless(emulated.Emulated):
        def barrier(self):
            pass

    assert total_with(emulated.Emulated, monkeypatch) == 50_000
    assert total_with(Careless, monkeypatch) != 50_000


def test_a_shuffle_that_some_lanes_skip_is_an_error(monkeypatch):
    class Divergent(emulated.Emulated):
        def shuffle(self, mask, word, lane):
            with self.code.when(self.thread_index() > 0):
                super().shuffle(mask, word, lane)
            return word

    with pytest.raises(arrkernel.RunError, match="wait for each other in vain"):
        total_with(Divergent, monkeypatch)
