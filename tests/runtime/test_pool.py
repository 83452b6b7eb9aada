"""The pool that recycles buffers between calls."""

import gc
import itertools
import weakref

import pytest

from arrc.runtime.pool import Buffer, Lease, Pool


class Driver:
    """Frees memory as Numba CUDA does, by a weak reference to its owner."""

    class Memory:
        pass

    def __init__(self):
        self.freed, self.addresses = [], itertools.count(4096, 4096)

    def allocate(self, size):
        address, owner = next(self.addresses), self.Memory()
        weakref.finalize(owner, self.freed.append, address)
        return Buffer(address, size, owner)


@pytest.mark.parametrize("spare_limit", [0, 4096])
def test_a_lease_that_dies_in_a_cycle_is_freed_or_reused_but_not_both(spare_limit):
    driver = Driver()
    pool = Pool(driver.allocate, spare_limit)
    address = pool.take(1024)
    cycle = [Lease(pool, address)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert driver.freed == ([] if spare_limit else [address])
    assert (pool.take(1024) == address) == bool(spare_limit)
