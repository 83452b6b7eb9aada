"""Runs the test blocks of a program, as `arr test` does."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from arrc.diagnostics import CompileError, Located, RunError
from arrc.driver import resolve_backend
from arrkernel.api.program import Program, load
from arrkernel.command.script import call, evaluate_script
from arrkernel.command.test_blocks import Case, read_tests

TOLERANCE = 0.002  # `futhark test`'s, relative to the largest expected value


@dataclass(slots=True)
class Report:
    """What became of one program's tests. `ran` is false if all of them were skipped."""

    failures: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    ran: bool = True


def run_tests(path: Path, backend: str = "auto", disable: Collection[str] = ()) -> Report:
    tests, backend = read_tests(path), resolve_backend(backend)
    excluded = {"disable", "notest", f"no_{backend}"}
    if tags := tests.tags & excluded:
        return Report(skipped=[f"it is tagged `{min(tags)}`"], ran=False)
    try:
        program = load(path, backend, disable)
    except CompileError as error:
        return Report(list(_unexpected(error, tests.rejection)))
    if tests.rejection is not None:
        return Report([f"it compiles, but should fail with: {tests.rejection}"])
    if backend == "interp":
        excluded.add("compiled")
    report = Report(skipped=[f"`{each}` is not supported" for each in tests.unsupported], ran=False)
    for case in tests.cases:
        name = f"{case.entry}, {case.name}"
        if tags := set(case.tags & excluded):
            report.skipped.append(f"{name}: it is tagged `{min(tags)}`")
        else:
            report.failures += (f"{name}: {problem}" for problem in _run_case(case, program, path))
            report.ran = True
    report.ran |= not report.skipped  # with no case, the test is that the program compiles
    return report


def failures(path: Path, backend: str = "auto", disable: Collection[str] = ()) -> list[str]:
    """What is wrong with the program at `path`: nothing, if no test fails."""
    return run_tests(path, backend, disable).failures


def flatten(result: Any) -> list[Any]:
    """The parts of a result, with tuples unpacked as test blocks write them."""
    if isinstance(result, tuple):
        return [leaf for part in result for leaf in flatten(part)]
    return [result]


def _run_case(case: Case, program: Program, path: Path) -> Iterator[str]:
    if case.entry not in program:
        yield "the program has no such function"
        return
    try:
        arguments, expected = _arguments(case, program), case.expected()
    except (Located, TypeError, ValueError, OSError) as error:
        yield str(error)  # a script that fails is not the failure that the case expects
        return
    try:
        results = flatten(call(program[case.entry], arguments))
    except RunError as error:
        yield from _unexpected(error, case.error)
        return
    except (TypeError, ValueError) as error:
        yield str(error)
        return
    if case.error is not None:
        yield f"it succeeds, but should fail with: {case.error}"
    if case.auto:
        expected = flatten(call(load(path, "interp")[case.entry], arguments))
    if expected is not None and len(results) != len(expected):
        yield f"got {len(results)} results, expected {len(expected)}"
    elif expected is not None:
        for got, wanted in zip(results, expected):
            yield from _differences(np.asarray(got), np.asarray(wanted))


def _arguments(case: Case, program: Program) -> list[Any]:
    if "script" in case.tags:
        return [evaluate_script(case.script(), program, case.folder)]
    return case.arguments()


def _unexpected(error: Located, pattern: str | None) -> Iterator[str]:
    if pattern is None:
        yield str(error)
    # The quoted source line is left out, or a pattern could match the program's own text.
    elif not re.search(pattern, "\n".join([f"{error.span}: {error.message}", *error.hints])):
        yield f"the error should match `{pattern}`, but is:\n{error}"


def _differences(got: Any, wanted: Any) -> Iterator[str]:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        yield f"got {got.dtype}{list(got.shape)}, expected {wanted.dtype}{list(wanted.shape)}"
        return
    same = got == wanted
    if wanted.dtype.kind == "f":
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
        same = np.isclose(got.astype("f8"), wanted, 0, TOLERANCE * scale, equal_nan=True)
    if not same.all():
        at = tuple(np.argwhere(~same)[0].tolist())
        yield f"got {got[at]!s}, expected {wanted[at]!s}" + (f" at {list(at)}" if at else "")
