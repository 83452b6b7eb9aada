"""The library's tests run at one type each, or with `pytest tests/library --all-types` at all."""

import pytest

import arrkernel


def pytest_addoption(parser):
    parser.addoption("--all-types", action="store_true", help="test the library at every type")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "types(*names): the element types, of which the first is usual"
    )


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("types"):
        every = metafunc.config.getoption("--all-types", default=False)
        metafunc.parametrize("t", marker.args if every else marker.args[:1])


@pytest.fixture
def build(compiled_backend):
    """Compiles one function from its parameters and body."""

    def build(params, body):
        return arrkernel.compile(f'import "/stdlib" entry f {params} = {body}', compiled_backend).f

    return build
