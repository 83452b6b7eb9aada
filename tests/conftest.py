import os
import tempfile

import pytest

from arrc.driver import backend_problem

os.environ["ARR_VERIFY"] = "1"
os.environ.pop("ARR_BACKEND", None)
_cache = tempfile.TemporaryDirectory(prefix="arr-cache-")
os.environ["ARR_CACHE_DIR"] = _cache.name

ON_A_GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["interp", "cpu", "cuda-emu", ON_A_GPU])
def backend(request):
    return request.param


@pytest.fixture(params=["cpu", "cuda-emu", ON_A_GPU])
def compiled_backend(request):
    return request.param


@pytest.fixture(params=["cuda-emu", ON_A_GPU])
def gpu_backend(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := backend_problem("cuda")):
        pytest.skip(problem)
