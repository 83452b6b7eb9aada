import pytest

from arrc import driver


@pytest.fixture
def builds(monkeypatch):
    """The names of the functions that are compiled during a test."""
    names, build = [], driver.build
    monkeypatch.setattr(driver, "build", lambda f, *rest: names.append(f.name) or build(f, *rest))
    return names
