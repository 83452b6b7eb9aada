"""What the checker's tests have in common."""

from pathlib import Path

import pytest

from arrc.check import check_file, show_symbol
from arrc.diagnostics import CompileError, Source


def check(text, directory="."):
    return check_file(Source("test.fut", text), Path(directory))


def signature(text):
    """That of the last value that the text defines, without its name."""
    symbol = list(check(text).values.values())[-1]
    return show_symbol(symbol).removeprefix(symbol.name).strip()


def refusal(text, directory="."):
    with pytest.raises(CompileError) as caught:
        check(text, directory)
    assert caught.value.span
    return caught.value


def assert_refused(text, *phrases):
    error = refusal(text)
    said = "\n".join([error.message, *error.hints])
    for phrase in phrases:
        assert phrase in said
