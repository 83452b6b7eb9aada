"""By default the library's property tests run at one element type, and only some on the emulator.

`pytest tests/library --thorough` runs them at every type: on `cpu` with and without NumPy's
routines, and on the emulator. It also runs the costly ones.
"""

import pytest

import arrkernel

ON_A_GPU = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="test the library in every variant")


def pytest_configure(config):
    config.addinivalue_line("markers", "types(*names): the element types; the first is the usual")
    config.addinivalue_line("markers", "emulated: on the emulator even without --thorough")
    config.addinivalue_line("markers", "costly: only with --thorough")


def pytest_runtest_setup(item):
    if item.get_closest_marker("costly") and not item.config.getoption("--thorough", False):
        pytest.skip("needs --thorough")


def pytest_generate_tests(metafunc):
    thorough = metafunc.config.getoption("--thorough", False)
    marker = metafunc.definition.get_closest_marker
    if "build" in metafunc.fixturenames:
        others = ["cpu-own", "cuda-emu"] if thorough else ["cuda-emu"] if marker("emulated") else []
        metafunc.parametrize("build", ["cpu", *others, ON_A_GPU], indirect=True)
    if types := marker("types"):
        metafunc.parametrize("t", types.args if thorough else types.args[:1])


@pytest.fixture
def build(request):
    """Compiles one function from its parameters and body."""
    backend, disable = ("cpu", "foreign") if request.param == "cpu-own" else (request.param, ())

    def build(params, body):
        return arrkernel.compile(f'import "/stdlib" entry f {params} = {body}', backend, disable).f

    return build
