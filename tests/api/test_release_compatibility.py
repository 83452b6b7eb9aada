"""Import paths and pickles of release 0.1.0."""

import importlib
import pickle
from pathlib import Path

import pytest

import arrkernel
from arrkernel.api.renamed_modules import RENAMED


@pytest.mark.parametrize("old", RENAMED)
def test_an_old_path_is_the_renamed_module(old):
    assert importlib.import_module(old) is importlib.import_module(RENAMED[old])


def test_public_classes_are_where_they_were():
    from arrkernel.program import Program
    from arrkernel.traced import jit

    assert (Program, jit) == (arrkernel.Program, arrkernel.jit)


def test_pickles_of_the_release_still_run():
    """Release 0.1.0 pickled these for `interp`:

    - a program with an abstract type (`make`, `get`) and a `main` that adds the sum to each element
    - its `def twice x = [x, x]`
    - a cell's `def pick (i: i64) = table.a[i]`, where Python's `table` was `{"a": [5, 7]}`
    - `make 3`
    - `jit(operator.add)`
    """
    stored = Path(__file__).with_name("functions-0.1.0.pickle").read_bytes()
    program, twice, pick, opaque, add = pickle.loads(stored)
    assert program.main([1, 2]).tolist() == [4, 5]
    assert twice(0.5).tolist() == [0.5, 0.5]
    assert (pick(1), program.get(opaque), add(1, 2)) == (7, 3, 3)
