"""Both modes are right on random programs. `python tests/fuzz --derivatives` runs many more."""

import math

import pytest

from arrc.ir.derivatives import ON_FLOATS
from arrc.ir.prims import COS
from arrc.passes.differentiate.tape import Recorder
from fuzz.derivatives import run
from fuzz.sabotage import SABOTAGES


@pytest.mark.parametrize(
    ("seed", "backends", "programs"),
    [
        (1, ["cpu-passes", "gpu-passes"], 20),
        (2, ["cpu", "cuda-emu"], 6),
        pytest.param(3, ["cuda"], 40, marks=pytest.mark.gpu),
    ],
)
def test_random_derivatives(seed, backends, programs):
    reports = []
    counts = run(seed, backends, programs, math.inf, reports.append)
    assert not reports, "\n".join(reports)
    assert counts["agree"] >= 0.9 * programs


@pytest.mark.parametrize(
    ("name", "mode"),
    [("derivative", "forward mode is wrong"), ("adjoint", "reverse mode is wrong")],
)
def test_a_planted_mistake_is_found(name, mode, monkeypatch):
    monkeypatch.setitem(ON_FLOATS, COS, ON_FLOATS[COS])
    monkeypatch.setattr(Recorder, "_restoring", Recorder._restoring)
    reports = []
    run(1, ["interp"], 300, math.inf, reports.append, SABOTAGES[name])
    assert mode in reports[0]
