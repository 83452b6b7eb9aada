"""Finishing a cell that is still being typed."""

import pytest

from arrc.syntax.unfinished import finish_cell


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("1 + 2", ""),
        ("f [(1 + x", ") ]"),
        ("def f s = match s", "case _ -> ???"),
        ("def f x =\n  let y = x -- why", "in ???"),
        ("map (\\x -> if x", "then ??? else ??? )"),
    ],
)
def test_what_is_open_is_closed(text, ending):
    assert finish_cell(text).removeprefix(text).split() == ending.split()


def test_a_mistake_is_not_mended():
    assert finish_cell("1 + )") is None
