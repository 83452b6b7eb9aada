"""Runs the test blocks of every program under tests/programs on every back end."""

from pathlib import Path

import pytest

from arrkernel.command.test_blocks import read_tests
from arrkernel.command.test_runner import failures

ROOT = Path(__file__).with_name("programs")
PROGRAMS = {path.relative_to(ROOT).as_posix(): path for path in sorted(ROOT.rglob("*.fut"))}
ILL_FORMED = [name for name, path in PROGRAMS.items() if read_tests(path).rejection is not None]


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in ILL_FORMED])
def test_program(name, backend):
    problems = failures(PROGRAMS[name], backend)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("name", ILL_FORMED)
def test_ill_formed_program(name):
    problems = failures(PROGRAMS[name], "interp")
    assert not problems, "\n".join(problems)
