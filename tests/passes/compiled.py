"""Takes a program through the passes, and checks each time that its results stay the same."""

from pathlib import Path

import numpy as np

from arrc import driver
from arrc.check import check_file
from arrc.diagnostics import Source
from arrc.ir import nodes as ir
from arrc.ir.traverse import walk
from arrc.passes.pipeline import optimise
from arrc.runtime.interpreter import Interpreted
from arrc.stage import stage_function

VECTOR = np.array([5, 3, 8, 1, 9, 2, 7])
MATRIX = np.arange(12).reshape(3, 4) * 7 % 11
CUBE = np.arange(24).reshape(2, 3, 4) * 5 % 13


def staged(source):
    entry = check_file(Source("test.fut", source), Path()).entries["main"]
    return stage_function(entry, None).function


def assert_same(found, expected):
    for left, right in zip(found, expected, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


def optimised(source, *args, gpu=False, disable=(), after=None):
    """The IR after the passes, which the interpreter has run on `args`."""
    function = staged(source)
    result = optimise(function, gpu, disable, after)
    assert_same(Interpreted(result)(args)[0], Interpreted(function)(args)[0])
    return result


def runner(source, backend="cpu", disable=()):
    """A function that runs the compiled program, and gives its counts."""
    function = staged(source)
    reference, executable = Interpreted(function), driver.build(function, backend, disable)

    def run(*args):
        results, counts = executable(args)
        assert_same(results, reference(args)[0])
        return counts

    return run


def ops(block, kind):
    return [statement.op for statement in walk(block) if isinstance(statement.op, kind)]


def outline(function):
    """Each parallel operation, outermost first, as its outputs and its number of axes."""
    return [
        f"{'+'.join(type(output).__name__.lower() for output in op.outputs)}/{len(op.space)}"
        for op in ops(function.body, ir.Parallel)
    ]
