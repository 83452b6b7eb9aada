"""The pool that recycles buffers between calls."""

import gc
import itertools
import sys
import weakref

import pytest

from arrc.runtime.pool import Buffer, Pool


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
    cycle = [pool.take(1024)]
    address = cycle[0].buffer.address
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert driver.freed == ([] if spare_limit else [address])
    assert (pool.take(1024).buffer.address == address) == bool(spare_limit)


def test_no_python_code_runs_when_a_lease_dies():
    """A signal's handler would run in it, and Python would drop the handler's exception."""
    pool, events = Pool(lambda size: Buffer(size, size, None), 4096), []
    leases = [pool.take(size) for size in (1024, 1024, 4096, 4096, 2**20)]
    sys.setprofile(lambda frame, event, _: events.append(event))
    del leases
    sys.setprofile(None)
    assert "call" not in events
    assert pool.leases() == []


def test_buffers_beyond_the_limit_are_freed_as_soon_as_they_are_dropped():
    driver = Driver()
    pool = Pool(driver.allocate, 8192)
    leases = [pool.take(size) for size in [1024] * 20 + [10_000]]
    del leases
    assert len(driver.freed) >= 21 - 8


def test_spare_buffers_make_way_when_memory_runs_out():
    driver = Driver()

    def allocate_only_one(size):
        if size > 1024 and not driver.freed:
            raise MemoryError
        return driver.allocate(size)

    pool = Pool(allocate_only_one, 8192)
    pool.take(1024)
    assert (pool.take(2048).buffer.size, driver.freed) == (2048, [4096])
