"""The names that users give are those of the pipeline."""

import pytest

from arrc.passes.names import NAMES, OPTIONAL
from arrc.passes.pipeline import passes


@pytest.mark.parametrize("gpu", [False, True])
def test_the_names_are_those_of_the_pipeline_in_order(gpu):
    assert tuple(dict.fromkeys(each.name for each in passes(gpu))) == NAMES
    assert tuple(dict.fromkeys(each.name for each in passes(gpu) if each.instead)) == OPTIONAL
