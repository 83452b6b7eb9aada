import pytest

import arrkernel


@pytest.fixture
def threads():
    """Sets the number of threads for one test."""
    former = arrkernel.set_threads(3)
    yield arrkernel.set_threads
    arrkernel.set_threads(former)
