from functools import cache
from pathlib import Path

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
