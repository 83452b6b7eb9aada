"""Every function of the library has help with an example that holds, and the page is current."""

import math

import numpy as np
import pytest
import scipy.sparse

import arrkernel
from arrc import prelude
from library.reference import EXAMPLE, PAGE, documented, page


def assert_shows(value, shown):
    if isinstance(shown, tuple):
        assert len(value) == len(shown)
        for pair in zip(value, shown):
            assert_shows(*pair)
    else:
        kinds = {np.asarray(each).dtype.kind.replace("u", "i") for each in (value, shown)}
        assert len(kinds) == 1 and np.shape(value) == np.shape(shown)
        np.testing.assert_allclose(value, shown, rtol=0, atol=1e-4)


@pytest.mark.parametrize("source", prelude.LIBRARY)
def test_examples(source, subtests):
    for name, help in documented(source):
        examples = EXAMPLE.findall(help.doc)
        assert examples or help.kind == "type", name
        for text, shown in examples:
            with subtests.test(text):
                program = arrkernel.compile(f'import "/stdlib" def it = {text}', backend="interp")
                assert_shows(program.it(), eval(shown, {"nan": math.nan}))


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run python tests/library/reference.py"


def test_the_guide():
    guide = PAGE.with_name("library.md").read_text(encoding="utf-8")
    program = arrkernel.compile(guide.split("```futhark")[1].split("```")[0], "interp")
    assert program.standardise([1, 5]).tolist() == [-1, 1]
    assert program.walks(2, 3).shape == (2, 3)
    assert (program.escapes(1j), program.escapes(1)) == (100, 2)
    assert program.residual(scipy.sparse.eye_array(2), [3, 4], [0, 0]) == 5
