"""What an editor asks about Futhark text: completions, help, and whether a cell is finished."""

from __future__ import annotations

import re
from typing import NamedTuple

from arrc import check
from arrc.check.core import Foreign
from arrc.diagnostics import CompileError
from arrc.syntax.lexer import KEYWORDS
from arrc.syntax.parser import is_incomplete
from arrkernel.notebook.flags import CHOICES, SWITCHES
from arrkernel.notebook.names import PythonHost
from arrkernel.notebook.session import Session

_NAME = r"(?<![\w'])[a-zA-Z_][\w']*"
_NAMES = re.compile(rf"{_NAME}(?:\.[a-zA-Z_][\w']*)*|[-+*/%=!><|&^]+")
_TYPED_SO_FAR = re.compile(rf"((?:{_NAME}\.)*)({_NAME})?$")
_CELL_MAGIC = re.compile(r"\s*%%arr(?!\S)(.*)")
_LINE_MAGIC = re.compile(r"[ \t]*(?:[\w, ]+=\s*)?%arr[ \t]")


class Place(NamedTuple):
    """A cursor in Futhark `code`, or among the flags that come before it."""

    code: str
    cursor: int
    in_flags: bool = False


def locate(cell: str, cursor: int, futhark_by_default: bool) -> Place | None:
    """Where the cursor of a notebook cell is, or None if that is not in Futhark."""
    if header := _CELL_MAGIC.match(cell):
        if cursor <= header.start(1):
            return None
        if cursor <= header.end():
            return Place(header[1], cursor - header.start(1), in_flags=True)
        return Place(cell[header.end() :], cursor - header.end())
    if futhark_by_default and not cell.lstrip().startswith("%"):
        return Place(cell, cursor)
    line_magic = _LINE_MAGIC.match(cell, cell.rfind("\n", 0, cursor) + 1, cursor)
    if line_magic is None:
        return None
    line, cursor = cell[line_magic.end() :].partition("\n")[0], cursor - line_magic.end()
    in_flags = re.search(r"(--[a-z]*|--(backend|show|after|disable)\s+\S*)$", line[:cursor])
    return Place(line, cursor, in_flags is not None)


def complete(session: Session, place: Place) -> tuple[str, dict[str, str]]:
    """The text before the cursor that a completion replaces, and each completion with its kind."""
    before = place.code[: place.cursor].rpartition("\n")[2]
    if place.in_flags:
        typed = re.split(r"[\s,=]", before)[-1]
        options = _flag_options(session, before.removesuffix(typed))
    else:
        match = _TYPED_SO_FAR.search(before)
        assert match is not None
        typed = match[0]
        options = {name: _kind(session, name) for name in check.complete(session.scope, typed)}
        if not match[1]:
            local = re.findall(_NAME, re.sub(r"--.*", "", place.code))
            others = [*session.names.python_data(), *(name for name in local if name != typed)]
            options = dict.fromkeys(others, "instance") | options
            options |= dict.fromkeys(KEYWORDS, "keyword")
    return typed, {name: options[name] for name in sorted(options) if name.startswith(typed)}


def _kind(session: Session, name: str) -> str:
    """The type label that JupyterLab's completer shows beside a name."""
    found = check.describe(session.scope, name)
    assert found is not None
    if found.kind != "value":
        return "module" if found.kind == "module" else "class"
    return "function" if "->" in found.signature else "instance"


def _flag_options(session: Session, before: str) -> dict[str, str]:
    open_flag = re.search(r"(-[\w-]+)[\s=]+(?:[\w'-]+,\s*)*$", before)
    if open_flag is None or open_flag[1] not in CHOICES:
        return dict.fromkeys([*CHOICES, *SWITCHES], "keyword")
    choices = CHOICES[open_flag[1]]
    return dict.fromkeys(choices or session.names.python_data(), "keyword")


def explain(session: Session, place: Place) -> str | None:
    """The type and doc comment of the name at the cursor, or else of the nearest one before it."""
    start = place.code.rfind("\n", 0, place.cursor) + 1
    line = place.code[start:].partition("\n")[0]
    names = [name for name in _NAMES.finditer(line) if name.start() <= place.cursor - start]
    return next(filter(None, (_help(session, name[0]) for name in reversed(names))), None)


def _help(session: Session, name: str) -> str | None:
    found = check.describe(session.scope, name)
    from_cell = session.names.binding_of(name) is not None
    host = PythonHost(session.names, session.scope)
    try:
        python = host.lookup(name, "cell" if from_cell else "prelude" if found else "nothing")
    except CompileError as error:
        return error.message
    if python is None:
        return "\n\n".join(filter(None, [found.signature, found.doc])) if found else None
    if isinstance(python, Foreign) and python.type:
        doc = found.doc if found and from_cell else "from Python"
        return "\n\n".join(filter(None, [f"{name} : {check.show_type(python.type)}", doc]))
    value = session.names.namespace[name]
    return f"{name} = {value!r}, from Python" if isinstance(value, int | float) else value.__doc__


def is_finished(code: str) -> bool:
    """Whether Enter in a console should run the code. An indented last line may be continued."""
    lines = code.split("\n")
    if len(lines) > 2 and not (lines[-1] + lines[-2]).strip():
        return True
    continued = code.strip().count("\n") and re.match(r"[ \t]+\S", lines[-1])
    return not (continued or is_incomplete(code))
