"""Cells find the library last, files import it, and nothing is loaded before it is used."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import arrkernel
from arrc.check.library import symbol
from arrc.ir.types import BOOL, F32
from arrc.stage import stage_function
from arrc.stage.signature import ArrayOf
from notebook.test_session import Notebook


@pytest.fixture
def nb():
    notebook = Notebook("interp")
    notebook["xs"] = np.float32([3, 1, 2, 8])
    return notebook


def test_definitions_and_data_hide_the_library(nb):
    assert nb("(mean xs, argmax xs)") == (3.5, 3)
    nb["mean"] = 7
    nb("def argmax (_: []f32) = -1")
    assert nb("(mean, argmax xs, stdlib.mean xs)") == (7, -1, 3.5)
    with pytest.raises(arrkernel.CompileError, match=r"still `stdlib\.mean`"):
        nb("mean xs")
    del nb["mean"]
    assert nb("mean xs") == 3.5


def test_modules_and_functions_of_python_hide_nothing(nb):
    nb.update(random=random, sort=np.sort, linalg=np.linalg)
    assert nb("sort xs") == [1, 2, 3, 8]
    assert nb("(random.seed 1, linalg.det [[2]])") == (1, 2)


def test_a_result_has_the_precision_of_its_use_or_else_of_its_argument(nb):
    types = [type(each) for each in nb("(median xs, median xs + 1f64, median [1], std [mean xs])")]
    assert types == [np.float32, np.float64, np.float64, np.float32]
    assert nb.outcome("let zs = fft xs").echo == ["zs : [4](complex f32)"]


def test_complex_arrays_and_sparse_matrices_pass_between_cells_and_python(nb):
    nb.update(w=2j, a=scipy.sparse.diags_array(np.float32([1, 2, 3, 4])))
    nb("let zs = map (\\x -> complex.make (f64.f32 x) 0 * w) xs\ndef turned k = zs[k] * w")
    nb["zs"][0] = 5
    assert nb("zs[:2]") == [5, 2j]
    assert pickle.loads(pickle.dumps(nb["turned"]))(0) == -12
    assert nb("sparse.matvec a xs") == [3, 2, 6, 32]


def test_a_file_must_import_the_library():
    with pytest.raises(arrkernel.CompileError, match='add `import "/stdlib"`'):
        arrkernel.compile("def f = sort [1]")
    with pytest.raises(arrkernel.CompileError, match="unknown name `sort`"):
        arrkernel.compile('import "/stdlib/linalg" def f = (det [[1]], sort [1])')
    program = arrkernel.compile('module s = import "/stdlib" def sort = s.sort [2, 1]', "interp")
    assert list(program) == ["sort"] and program.sort().tolist() == [1, 2]


def test_a_users_type_parameter_is_not_constrained_by_its_name():
    assert arrkernel.compile("def f 'float (x: float) = x", "interp").f(True)


def test_a_caller_that_gives_the_types_is_held_to_the_constraints():
    assert stage_function(symbol("median"), [ArrayOf(F32)]).result is F32
    with pytest.raises(TypeError, match="`median` needs real values, not bool"):
        stage_function(symbol("median"), [ArrayOf(BOOL)])


def test_only_the_sources_that_a_cell_needs_are_parsed():
    script = """if True:
        from arrc import prelude
        from arrkernel.notebook.flags import parse_flags
        from arrkernel.notebook.session import Session
        for code in ("i32.sum [1, 2]", "argmax [1, 2]"):
            Session({}).run(code, parse_flags("", "interp"))
            print(prelude.library_source.cache_info().currsize)"""
    found = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert found.stdout.split() == ["0", "2"]  # `order`, and `support`
