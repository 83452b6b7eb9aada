"""Runs a case on a back end and on the interpreter, and says how they differ."""

import os
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from arrc import driver
from arrc.check import check_file
from arrc.diagnostics import CompileError, RunError, Source, Unsupported
from arrc.passes.differentiate import differentiate
from arrc.passes.pipeline import passes
from arrc.runtime.interpreter import Interpreted
from arrc.stage import stage_function
from fuzz.functions import without_calls
from fuzz.nests import eager_versions

WARP_ORDERS = 3

# These stand for a back end's passes alone, with the interpreter run on the result of each.
PASSES_OF = {"cpu": "cpu-passes", "cuda-emu": "gpu-passes", "cuda": "gpu-passes"}


class Fault(NamedTuple):
    """Faults with the same `subject` and `kind` are taken for the same bug."""

    subject: str
    kind: str
    detail: str


class Outcome(NamedTuple):
    fault: Fault | None = None
    failing_calls: int = 0
    refused: bool = False


def compare(case, subjects):
    """`subjects` are back ends, or their passes."""
    with (
        mock.patch.dict(os.environ, ARR_VERIFY="1"),
        eager_versions() if case.eager else nullcontext(),
    ):
        try:
            function = _staged(case.source)
            plain = without_calls(case.source)
            reference = driver.build(function if plain == case.source else _staged(plain), "interp")
            expected = [_call(reference, case.arguments(sizes)) for sizes in case.calls]
        except Exception as error:
            return Outcome(_internal("interp", error))
        outcome = Outcome(failing_calls=sum(isinstance(each, RunError) for each in expected))
        for subject in subjects:
            try:
                if fault := _fault_of(case, function, subject, expected):
                    return outcome._replace(fault=fault)
            except Unsupported:
                outcome = outcome._replace(refused=True)
            except Exception as error:
                return outcome._replace(fault=_internal(subject, error))
        return outcome


def _staged(source):
    return stage_function(check_file(Source("fuzz.fut", source), Path()).entries["main"]).function


def _fault_of(case, function, subject, expected):
    if subject not in PASSES_OF.values():
        return _run(case, driver.build(function, subject, case.disable), subject, expected)
    stages = {}
    for number, each in enumerate(passes(gpu=subject == "gpu-passes"), 1):
        # The interpreter cannot run the stubs that `foreign` leaves.
        function = (each.instead if each.name in (*case.disable, "foreign") else each.run)(function)
        stages[f"after pass {number}, {each.name}"] = function
    if _run(case, Interpreted(function, differentiate), subject, expected):
        for stage, function in stages.items():
            if fault := _run(case, Interpreted(function, differentiate), subject, expected):
                return fault._replace(kind=f"{fault.kind} {stage}")
    return None


def _run(case, executable, subject, expected):
    for sizes, wanted in zip(case.calls, expected):
        for order in range(WARP_ORDERS if subject == "cuda-emu" else 1):
            os.environ["ARR_EMU_SEED"] = seed = str(case.seed + order)
            arguments = case.arguments(sizes)
            try:
                difference = _difference(wanted, _call(executable, arguments))
            except Exception as error:
                difference = _internal(subject, error)[1:]
            if not all(map(np.array_equal, arguments, case.arguments(sizes))):
                difference = "an argument changed", ""
            if difference:
                kind, detail = difference
                return Fault(subject, kind, f"{sizes}, ARR_EMU_SEED={seed}: {detail}")
    return None


def _call(executable, arguments):
    try:
        return executable(arguments)[0]
    except RunError as error:
        return error


def _difference(wanted, found):
    """Of several failures, any may be the one that is reported."""
    if isinstance(wanted, RunError):
        if not isinstance(found, RunError):
            return "a missed failure", str(wanted)
        return None if found.span else ("a failure without a place", str(found))
    if isinstance(found, RunError):
        return "a false failure", str(found)
    for number, (right, given) in enumerate(zip(wanted, found, strict=True)):
        if right.dtype != given.dtype or not np.array_equal(right, given):
            first = np.argwhere(right != given)[:1].tolist() if right.shape == given.shape else ""
            with np.printoptions(threshold=40):
                return "a wrong result", f"result {number}{first} is\n{given!r}, not\n{right!r}"
    return None


def _internal(subject, error):
    if isinstance(error, CompileError):
        return Fault(subject, "rejected", str(error))
    frames = traceback.extract_tb(error.__traceback__)
    kind = f"{type(error).__name__} in {Path(frames[-1].filename).name}:{frames[-1].name}"
    trail = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames[:-9:-1]) + "\n"
    kind = "a hang" if isinstance(error, TimeoutError) else kind
    return Fault(subject, kind, trail + str(error)[:1500])
