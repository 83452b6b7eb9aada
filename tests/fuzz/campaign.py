"""Generates cases from a seed, compares each in a process that may crash, and shrinks failures."""

import faulthandler
import itertools
import multiprocessing
import re
import signal
import time
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import hypothesis

from arrc.passes.names import OPTIONAL, STRICT_MATH
from fuzz.compare import PASSES_OF, Fault, Outcome, compare
from fuzz.marks import shrink
from fuzz.programs import cases

PATIENCE = 30  # Seconds of CPU time for one case, past which it hangs.
BATCH = 200


def generate(seed, library=False, nested=False):
    """Cases without end, but for the near repeats that Hypothesis is fond of trying."""
    seen = set()
    for number in itertools.count():
        for case in _batch(seed * 2**32 + number, library, nested):
            skeleton = re.sub(r"[a-z]?\d+|bool", "", case.source)
            lines = {line for line in skeleton.splitlines()[1:-1] if len(line) > 40}
            if 2 * len(lines - seen) > max(len(lines), 2):
                seen |= lines
                yield case


def _batch(seed, library, nested):
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=BATCH,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        database=None,
        deadline=None,
    )
    @hypothesis.given(cases((*OPTIONAL, STRICT_MATH), library=library, nested=nested))
    def collect(case):
        batch.append(case)

    batch = []
    collect()
    return batch


class Sandbox:
    """Compares in a child process, so that a crash or a hang is a fault like any other."""

    def __init__(self, sabotage=None):
        self.child, self.sabotage = None, sabotage

    def compare(self, case, subjects, patience=PATIENCE):
        context = multiprocessing.get_context("spawn")
        self.child = self.child or ProcessPoolExecutor(1, context, self.sabotage)
        try:
            return self.child.submit(_compare_in_time, case, subjects, patience).result()
        except BrokenExecutor:
            self.close()
        if len(subjects) > 1:
            for subject in subjects:
                if (outcome := self.compare(case, [subject], patience)).fault:
                    return outcome
        return Outcome(Fault(", ".join(subjects), "a crash or a hang", ""))

    def close(self):
        if self.child:
            self.child.shutdown()
        self.child = None


@contextmanager
def cpu_time_limit(seconds):
    """Raises TimeoutError in Python code that runs for longer."""

    def stop(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _compare_in_time(case, subjects, patience):
    # Native code takes no notice of the first limit.
    faulthandler.dump_traceback_later(20 + 3 * patience, exit=True)
    try:
        with cpu_time_limit(patience):
            return compare(case, subjects)
    finally:
        faulthandler.cancel_dump_traceback_later()


def blame(sandbox, case, fault):
    """The fault in the first pass that goes wrong, if one does; otherwise it is the back end's."""
    if fault.subject in PASSES_OF and not fault.kind.startswith(("MalformedIR", "a hang")):
        return sandbox.compare(case, [PASSES_OF[fault.subject]]).fault or fault
    return fault


def report(sandbox, case, fault, seconds):
    """Describes a case that is as small as could be found in that time, and has this fault."""
    deadline = time.monotonic() + seconds
    subjects = [] if fault.subject == "interp" else fault.subject.split(", ")

    patience = 1 if fault.kind == "a hang" else PATIENCE

    def attempt(**changes):
        nonlocal case, fault
        if time.monotonic() > deadline or fault.kind == "rejected":
            return False
        found = sandbox.compare(candidate := replace(case, **changes), subjects, patience).fault
        if same := found is not None and found[:2] == fault[:2]:
            case, fault = candidate, found
        return same

    attempt(disable=())
    any(attempt(calls=(sizes,)) for sizes in reversed(case.calls))
    shrink(case.marked, lambda marked: attempt(marked=marked))
    disabled = f", without {', '.join(case.disable)}" if case.disable else ""
    return f"{fault.subject}{disabled}: {fault.kind}\n{case.source}{fault.detail}\n"


def run(
    seed,
    backends,
    programs,
    seconds,
    shrink_seconds=60,
    show=print,
    sabotage=None,
    library=False,
    nested=False,
):
    """Stops after `programs` or `seconds`, and shows the first fault of each kind. Gives counts.

    A `sabotage` breaks the compiler first, and then the first fault ends the run.
    """
    deadline, counts, known = time.monotonic() + seconds, Counter(), set()
    sandbox = Sandbox(sabotage)
    try:
        for case in generate(seed, library, nested):
            if (
                counts["programs"] >= programs
                or time.monotonic() > deadline
                or (sabotage and known)
            ):
                break
            fault, failing_calls, refused = sandbox.compare(case, backends)
            counts.update(
                {
                    "programs": 1,
                    "faulty": int(fault is not None),
                    "with a call that must fail": int(failing_calls > 0),
                    "refused as not implemented": int(refused),
                }
            )
            if fault and (fault := blame(sandbox, case, fault))[:2] not in known:
                known.add(fault[:2])
                allowed = min(shrink_seconds, deadline - time.monotonic())
                text = report(sandbox, case, fault, allowed)
                show(f"seed {seed}, program {counts['programs']}, {text}")
    finally:
        sandbox.close()
    return counts
