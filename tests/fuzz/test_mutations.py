"""A slip of the hand in a valid program gives a result or a located error, and nothing else."""

import contextlib
import itertools
import random
import re
from pathlib import Path

import pytest

from arrc.check import check_file
from arrc.diagnostics import Located, Source
from arrc.passes.pipeline import optimise
from arrc.runtime.interpreter import Interpreted
from arrc.stage import stage_function

pytest.importorskip("hypothesis")
from fuzz.campaign import cpu_time_limit, generate

PROGRAMS = sorted((Path(__file__).parents[1] / "programs").glob("*/*.fut"))
TOKEN = re.compile(r"\s*(?:\w[\w']*|[-+*/%=!<>&|^:]+|\S)")
STRAYS = [
    "0",
    "-1",
    "1e99",
    "9223372036854775807",
    "()",
    "[]",
    "_",
    "???",
    "#a",
    "*",
    "'",
    '"',
    "é",
]


def mutate(source, chooser):
    """Deletes, repeats, swaps or replaces a token, mostly by one that the parser takes as well."""
    tokens = TOKEN.findall(source)
    k = chooser.randrange(len(tokens) - 1)
    alike = [token for token in tokens if _kind(token) == _kind(tokens[k])]
    replacements = [[], [tokens[k]] * 2, [" " + chooser.choice(STRAYS)]]
    replacements += [[" " + chooser.choice(alike).strip()]] * 8
    if chooser.random() < 0.1:
        tokens[k : k + 2] = tokens[k + 1], tokens[k]
    else:
        tokens[k : k + 1] = chooser.choice(replacements)
    return "".join(tokens)


def _kind(token):
    first = token.strip()[0]
    return "name" if first.isalpha() else "number" if first.isdigit() else first in "()[]{},"


def survives(source, folder, chooser, arguments=None):
    """Whether it gets past the checker. One entry goes through all the passes, and perhaps runs."""
    try:
        entries = list(check_file(Source("mutant.fut", source), folder).entries.values())
        staged = [stage_function(entry, None).function for entry in entries]
        for function in chooser.sample(staged, min(len(staged), 1)):
            optimised = optimise(function, gpu=chooser.random() < 0.5)
            if arguments is not None:
                # A mutant may well loop for ever.
                with contextlib.suppress(TimeoutError), cpu_time_limit(0.2):
                    Interpreted(optimised)(arguments)
    except Located as error:
        assert error.span and not error.span.source.library, f"{error}\n{source}"
        assert f":{error.span.line}:" in str(error)
        return False
    except Exception as error:
        error.add_note(source)
        raise
    return True


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_mutants_of_written_programs(path, count=25):
    chooser, source = random.Random(f"{path.stem}{count}"), re.sub("--.*", "", path.read_text())
    outcomes = [survives(mutate(source, chooser), path.parent, chooser) for _ in range(count)]
    assert not all(outcomes)


def test_mutants_of_generated_programs(count=12):
    chooser, outcomes = random.Random(count), []
    for case in itertools.islice(generate(count), count):
        head, equals, body = case.source.partition(" =\n")
        arguments = case.arguments(case.calls[1])
        mutants = [head + equals + mutate(body, chooser) for _ in range(10)]
        outcomes += [survives(mutant, Path(), chooser, arguments) for mutant in mutants]
    assert 0 < sum(outcomes) < len(outcomes)
