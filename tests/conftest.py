import os
import tempfile

import pytest

from arrc import driver
from arrkernel import command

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
    """`.ci/gpu` sets ARR_REQUIRE_GPU, since tests say more of a failed self-test than skips do."""
    may_skip = item.get_closest_marker("gpu") and not os.environ.get("ARR_REQUIRE_GPU")
    if may_skip and (problem := driver.backend_problem("cuda")):
        pytest.skip(problem)


@pytest.fixture
def builds(monkeypatch):
    """The names of the functions that are compiled during a test."""
    names, build = [], driver.build
    monkeypatch.setattr(driver, "build", lambda f, *rest: names.append(f.name) or build(f, *rest))
    return names


@pytest.fixture(scope="session")
def jupyter_home(tmp_path_factory):
    """Gives Jupyter empty settings, and the `arr` kernel as `arr install-kernel` registers it."""
    pytest.importorskip("jupyter_client")
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(home / "share" / "jupyter"))
        for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(name, str(home / name.lower()))
        assert command.main(["install-kernel", "--prefix", str(home)]) == 0
        yield home
