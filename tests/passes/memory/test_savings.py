"""On the project's own programs, no pass makes worse what it is there to improve."""

from functools import cache
from pathlib import Path

import pytest

from arrc.check import check_file
from arrc.diagnostics import Source
from arrc.ir.printer import show
from arrc.passes.pipeline import optimise
from arrc.stage import stage_function
from arrkernel.api.routine import Routine, Target
from arrkernel.command.test_blocks import read_tests

ROOT = Path(__file__).parents[2] / "programs"


@cache
def entries():
    """Each staged entry point that has test cases, with the arguments of those that succeed."""
    found = {}
    for path in sorted(ROOT.rglob("*.fut")):
        cases = [case for case in read_tests(path).cases if case.error is None]
        if cases:
            checked = check_file(Source(str(path), path.read_text("utf-8")), path.parent)
            for name, entry in checked.entries.items():
                if calls := [case.arguments() for case in cases if case.entry == name]:
                    found[f"{path.name}:{name}"] = stage_function(entry), calls
    return found


@pytest.mark.parametrize(
    ("name", "backend", "measure"),
    [
        ("migrate", "cuda-emu", "device_reads"),
        ("reuse-memory", "cuda-emu", "allocations"),
        ("lower-allocations", "cpu", "peak_bytes"),
    ],
)
def test_a_pass_never_raises_its_measure(name, backend, measure):
    savings = {}
    for entry, (staged, calls) in entries().items():
        settings = (), (name,)
        if len({show(optimise(staged.function, backend != "cpu", off)) for off in settings}) == 1:
            continue
        routines = [Routine(staged, Target.of(backend, off)) for off in settings]
        for number, arguments in enumerate(calls):
            on, off = (getattr(routine.run(arguments)[1], measure) for routine in routines)
            savings[entry, number] = off - on
    assert {call: saving for call, saving in savings.items() if saving < 0} == {}
    assert max(savings.values()) > 0
