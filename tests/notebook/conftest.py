import pytest

from arrc import driver
from arrkernel import command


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
