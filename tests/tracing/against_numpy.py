"""Runs a function under NumPy and under `jit`, and compares results and arguments."""

import copy

import numpy as np

from arrkernel import jit


def assert_same(found, wanted, where="the result"):
    if isinstance(wanted, tuple | list | dict) or hasattr(wanted, "__dict__"):
        assert type(found) is type(wanted), where
        found, wanted = (getattr(value, "__dict__", value) for value in (found, wanted))
        assert len(found) == len(wanted), where
        for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
            assert_same(found[key], wanted[key], f"{where}[{key!r}]")
    elif wanted is None or isinstance(wanted, str):
        assert found == wanted, where
    else:
        wanted = np.asarray(wanted)
        rounding = 30 * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
        if rounding:
            np.testing.assert_allclose(
                found, wanted, rounding, rounding, err_msg=where, strict=True
            )
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=where, strict=True)


def agree(f, *calls, backend="interp", **options):
    """Each call is a tuple of arguments. Returns the compiled function."""
    compiled = jit(f, backend=backend, **options)
    for args in calls:
        mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
        with np.errstate(all="ignore"):
            wanted = f(*theirs)
        assert_same(compiled(*mine), wanted)
        assert_same(mine, theirs, "the arguments")
    return compiled


def cases():
    """A list, and a decorator that adds a function with its calls to it."""
    found = []

    def case(*calls):
        return lambda f: found.append((f, calls)) or f

    return found, case
