"""Run this to make docs/library-reference.md from the library's comments."""

import re
from pathlib import Path

from arrc import prelude
from arrc.check import describe
from arrc.check.library import library
from arrc.check.namespaces import Kind

PAGE = Path(__file__).parents[2] / "docs" / "library-reference.md"
EXAMPLE = re.compile(r"^>>> (.*)\n(.*)\n?", re.MULTILINE)
TITLES = {"fft": "Fourier transforms", "linalg": "Linear algebra"}
OPENING = """# Standard library reference

[library.md](library.md) says how to use these, and what the names of the type parameters allow.
In a notebook, Shift-Tab shows the same text. `python tests/library/reference.py` makes this page
from the comments in `compiler/arrc/prelude/stdlib/`.
"""


def documented(source):
    """The name and help of each type and function of a source, those in its modules included."""
    for keyword, name in prelude.declared_in(source):
        if keyword != "module":
            yield name, describe(None, name)
            continue
        for _, member in library().find((Kind.VALUE, name)).members:
            yield f"{name}.{member}", describe(None, f"{name}.{member}")


def page():
    lines = [OPENING]
    for source in prelude.LIBRARY:
        lines += [
            f"## {TITLES.get(source, source.title())}\n",
            f"{prelude.library_source(source).doc}\n",
        ]
        for name, help in documented(source):
            examples = [match[0].strip() for match in EXAMPLE.finditer(help.doc)]
            code = "\n".join([help.signature, *examples])
            lines += [
                f"### `{name}`\n",
                f"{EXAMPLE.sub('', help.doc).strip()}\n",
                f"```\n{code}\n```\n",
            ]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
