"""Random programs give the same results on every back end. `python tests/fuzz` runs many more."""

import math

import pytest

from fuzz.marks import mark, plain, shrink
from fuzz.sabotage import SABOTAGES

pytest.importorskip("hypothesis")
from fuzz.campaign import run


@pytest.mark.parametrize(
    ("seed", "backends", "programs"),
    [
        (1, ["cpu", "cuda-emu"], 20),
        (2, ["cpu", "cuda-emu"], 20),
        pytest.param(3, ["cuda"], 40, marks=pytest.mark.gpu),
    ],
)
def test_back_ends_agree_with_the_interpreter(seed, backends, programs):
    reports = []
    counts = run(seed, backends, programs, math.inf, shrink_seconds=20, show=reports.append)
    assert not reports, "\n".join(reports)
    assert counts["programs"] == programs > 4 * counts["refused as not implemented"]


@pytest.mark.parametrize(
    ("name", "backend"), [("fusion", "cpu"), ("interference", "cpu"), ("barrier", "cuda-emu")]
)
def test_a_broken_compiler_is_found_out(name, backend):
    reports = []
    run(1, [backend], 500, math.inf, 0, reports.append, SABOTAGES[name])
    assert "a wrong result" in reports[0] or "MalformedIR" in reports[0]  # The verifier is sooner.


def test_shrinking_keeps_only_what_the_failure_needs():
    total = mark(f"({mark('fine', '0')} + {mark('bug', '0')})", "0")
    marked = f"({mark('let a = 1 ')}in {total})"
    assert plain(shrink(marked, lambda text: "bug" in text)) == "(bug)"


def test_programs_that_call_the_library_agree_too():
    reports = []
    run(1, ["cpu", "cuda-emu"], 3, math.inf, 20, reports.append, library=True)
    assert not reports, "\n".join(reports)


def test_tiled_and_flattened_nests_agree_too():
    reports = []
    run(1, ["cuda-emu"], 3, math.inf, 20, reports.append, nested=True)
    assert not reports, "\n".join(reports)
