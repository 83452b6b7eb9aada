"""Checks both modes of differentiation on random programs.

Forward mode is compared with central differences. Reverse mode is compared with forward mode by the
dot-product identity: ȳ · (J ẋ) = (Jᵀ ȳ) · ẋ.
"""

import itertools
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from arrc import driver
from arrc.check import check_file
from arrc.diagnostics import Source
from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import check_consumption
from arrc.ir.builder import Builder
from arrc.ir.traverse import renamed
from arrc.ir.types import Var
from arrc.ir.verify import verify
from arrc.passes.pipeline import optimise
from arrc.runtime.interpreter import Interpreted
from arrc.stage import splice, stage_function
from fuzz.smooth import HEAD, Generator

STEP = 1e-6
SIZES = [(3, 2), (4, 3), (2, 5), (5, 1), (3, 3), (0, 2), (2, 0)]


def with_both_modes(function, seed_like):
    """A function of the arguments, their tangents and the result's adjoint: y, ẏ and the x̄."""
    b, point = Builder(function.span), renamed(ir.Body(function.body.params, (), ())).params
    tangents, adjoint = [Var(x.type) for x in point], Var(seed_like(point).type)

    def body():
        return b.body([Var(x.type) for x in point], lambda *xs: splice(b, function, xs))

    value, tangent = b.derivative(body(), point, tangents, reverse=False)
    again, adjoints = b.derivative(body(), point, [adjoint], reverse=True)
    results = (*value, *again, *tangent, *adjoints)
    return ir.Function("both", ir.Body((*point, *tangents, adjoint), tuple(b.statements), results))


def executable(function, subject):
    """`cpu-passes` and `gpu-passes` interpret the IR once its accumulators are lowered."""
    if not subject.endswith("-passes"):
        return driver.build(function, subject)
    function = optimise(function, gpu=subject == "gpu-passes", stop_after="accumulate")
    verify(function)
    check_consumption(function)
    return Interpreted(function)


def check(source, subject, seed, sizes=None):
    """`"agree"`, `"at a kink"`, or what is wrong."""
    random = np.random.default_rng(seed)
    n, m = sizes or SIZES[random.integers(len(SIZES))]
    function = stage_function(check_file(Source("f.fut", source), Path()).entries["main"]).function
    plain = driver.build(function, "interp")
    point, tangents = ([random.uniform(-1, 1, s)[()] for s in ((), n, m, (n, m))] for _ in "xd")

    def at(step):
        return plain([x + step * dx for x, dx in zip(point, tangents)])[0][0]

    before, value, after = at(-STEP), at(0), at(STEP)
    adjoint = random.uniform(-1, 1, value.shape)[()]
    shapes = [np.shape(x) for x in point]
    both = with_both_modes(function, lambda params: params[shapes.index(value.shape)])
    *values, tangent, dp, dxs, dys, dxss = executable(both, subject)([*point, *tangents, adjoint])[
        0
    ]
    size = 1 + np.abs(value).max(initial=0) + np.abs(after - before).max(initial=0) / STEP
    if not size < 1e5 or np.abs(before - 2 * value + after).max(initial=0) > 2e-4 * STEP * size:
        return "at a kink"
    if not all(np.allclose(each, value, rtol=0, atol=1e-9 * size) for each in values):
        return f"a wrong value: {values}, not {value}"
    if not np.allclose(tangent, slope := (after - before) / (2 * STEP), rtol=0, atol=2e-4 * size):
        return f"forward mode is wrong: {tangent}, not {slope}"
    forward = np.sum(adjoint * tangent)
    reverse = sum(np.sum(a * b) for a, b in zip((dp, dxs, dys, dxss), tangents))
    if not abs(forward - reverse) <= 1e-9 * size * (1 + value.size):
        return f"reverse mode is wrong: {reverse}, not {forward}"
    return "agree"


def run(seed, backends, programs, seconds, show=print, sabotage=None, **_):
    """Each program goes to the next of the `backends`. With a `sabotage`, a fault ends the run."""
    if sabotage:
        sabotage()
    deadline, counts = time.monotonic() + seconds, Counter(programs=0, faulty=0)
    for number, subject in zip(
        range(seed << 32, (seed << 32) + programs), itertools.cycle(backends)
    ):
        if time.monotonic() > deadline or (sabotage and counts["faulty"]):
            break
        source = Generator(number).program()
        try:
            verdict = check(source, subject, number)
        except Exception:
            verdict = traceback.format_exc(-3)[:1500]
        is_fine = verdict in ("agree", "at a kink")
        counts.update(["programs", verdict if is_fine else "faulty"])
        if not is_fine:
            show(f"program {number} on {subject}: {verdict}\n{source.removeprefix(HEAD)}")
    return counts
