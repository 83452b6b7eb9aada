from functools import cache
from pathlib import Path

import arrkernel
from arrc.check import check_file
from arrc.diagnostics import Source
from arrc.stage import stage_function

YARDSTICK = Path(__file__).parents[2] / "yardstick" / "programs.fut"
KERNELS = Path(__file__).with_name("kernels.fut")


@cache
def entries(path):
    """The IR of a file's entry points, by name."""
    checked = check_file(Source(path.name, path.read_text()), path.parent)
    return {name: stage_function(entry).function for name, entry in checked.entries.items()}


@cache
def program(path, backend):
    """Entry points are compiled at once, but other functions only if a test calls them."""
    return arrkernel.compile(path.read_text().replace("\nentry ", "\ndef "), backend=backend)
