"""What an editor asks about Futhark text: completions, help, and whether a cell is finished."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from arrc import check
from arrc.check.core import Foreign
from arrc.check.types.nodes import Symbol, Type
from arrc.diagnostics import CompileError, Span
from arrc.syntax.lexer import KEYWORDS
from arrc.syntax.parser import is_incomplete
from arrc.syntax.unfinished import finish_cell
from arrkernel.notebook.flags import CHOICES, SWITCHES
from arrkernel.notebook.names import PythonHost
from arrkernel.notebook.session import Session
from arrkernel.notebook.wrappers import CELL_MAGIC, TIMED_LINE, WRAPPER

Mentions = list[tuple[Span, Symbol]]

_NAME = r"(?<![\w'])[a-zA-Z_][\w']*"
_NAMES = re.compile(rf"{_NAME}(?:\.[a-zA-Z_][\w']*)*|[-+*/%=!><|&^]+")
_TYPED_SO_FAR = re.compile(rf"((?:{_NAME}\.)*)({_NAME})?$")
_IMPORT_PATH = re.compile(r'\bimport\s*"([^"]*)$')
_CONSTRUCTOR = re.compile(r"#(?:[a-zA-Z_][\w']*)?$")
_FIELD = re.compile(r"(?<=[])}(]\.)[\w']*$")
_ASKED = rf"{_NAME}(?:\.[\w']+)*|\(?[-+*/%=!><|&^]+\)?"
_QUESTION = re.compile(rf"\s*(?:\?\??({_ASKED})|({_ASKED})\s*\?\??)\s*")
_LINE_MAGIC = re.compile(r"[ \t]*(?:[\w, ]+=\s*)?%arr[ \t]")


class Place(NamedTuple):
    """A cursor in Futhark `code`, or among the flags that come before it."""

    code: str
    cursor: int
    in_flags: bool = False


def locate(cell: str, cursor: int, futhark_by_default: bool) -> Place | None:
    """Where the cursor of a notebook cell is, or None if that is not in Futhark."""
    if (wrapper := WRAPPER.match(cell)) and cursor >= wrapper.end():
        return locate(cell[wrapper.end() :], cursor - wrapper.end(), futhark_by_default)
    if header := CELL_MAGIC.match(cell):
        if cursor <= header.start(1):
            return None
        if cursor <= header.end():
            return Place(header[1], cursor - header.start(1), in_flags=True)
        return Place(cell[header.end() :], cursor - header.end())
    if futhark_by_default and not cell.lstrip().startswith("%"):
        return Place(cell, cursor)
    line_start = cell.rfind("\n", 0, cursor) + 1
    timed = TIMED_LINE.match(cell, line_start)
    if futhark_by_default and timed and not cell.lstrip().startswith("%%"):
        return Place(timed["code"], cursor - at) if cursor >= (at := timed.start("code")) else None
    line_magic = _LINE_MAGIC.match(cell, line_start, cursor)
    if line_magic is None:
        return None
    line, cursor = cell[line_magic.end() :].partition("\n")[0], cursor - line_magic.end()
    in_flags = re.search(r"(--[a-z-]*|--(backend|show|after|disable)\s+\S*)$", line[:cursor])
    return Place(line, cursor, in_flags is not None)


def complete(session: Session, place: Place) -> tuple[str, dict[str, str]]:
    """The text before the cursor that a completion replaces, and each completion with its kind."""
    before = place.code[: place.cursor].rpartition("\n")[2]
    if place.in_flags:
        typed = re.split(r"[\s,=]", before)[-1]
        options = _flag_options(session, before.removesuffix(typed))
    elif path := _IMPORT_PATH.search(before):
        typed, options = path[1], dict.fromkeys(_import_paths(path[1]), "path")
    elif constructor := _CONSTRUCTOR.search(before):
        typed = constructor[0]
        names = check.constructors(_types_around(session, place, typed, "???"))
        written = set(re.findall(f"#{_NAME}", place.code)) - {typed}
        options = dict.fromkeys({f"#{name}" for name in names} | written, "class")
    elif field := _FIELD.search(before):
        typed = field[0]
        options = dict.fromkeys(check.fields(_types_around(session, place, typed, "x")), "property")
    else:
        match = _TYPED_SO_FAR.search(before)
        assert match is not None
        typed = match[0]
        options = {name: _kind(session, name) for name in check.complete(session.scope, typed)}
        if match[1] and not check.complete(session.scope, match[1]):
            options = {match[1] + name: "property" for name in _fields(session, place, match)}
        elif not match[1]:
            local = re.findall(_NAME, re.sub(r"--.*", "", place.code))
            others = [*session.names.python_data(), *(name for name in local if name != typed)]
            options = dict.fromkeys(others, "instance") | options
            options |= dict.fromkeys(KEYWORDS, "keyword")
    return typed, {name: options[name] for name in sorted(options) if name.startswith(typed)}


def _import_paths(typed: str) -> Iterator[str]:
    folder = typed[: typed.rfind("/") + 1]
    for path in Path(folder).glob("[!.]*"):
        if path.is_dir() or path.suffix == ".fut":
            yield folder + (f"{path.name}/" if path.is_dir() else path.stem)


def _fields(session: Session, place: Place, typed: re.Match[str]) -> Iterable[str]:
    """The fields after `a.b.`; if the type of `a` is not inferred yet, all fields in sight."""
    head, *path = typed[1].split(".")[:-1]
    mentions = _mentions(session, place, typed[0], head)
    symbol = _symbol_at(mentions, place.cursor - len(typed[0]))
    exact = check.fields_at(symbol.type, path) if symbol else None
    return check.fields(_types(session, mentions)) if exact is None else exact


def _types_around(session: Session, place: Place, typed: str, stand_in: str) -> list[Type]:
    return _types(session, _mentions(session, place, typed, stand_in))


def _types(session: Session, mentions: Mentions) -> list[Type]:
    return [*check.declared_types(session.scope), *(symbol.type for _, symbol in mentions)]


def _mentions(session: Session, place: Place, typed: str = "", stand_in: str = "") -> Mentions:
    """The names in a cell that is still being typed, with what the checker makes of them.

    `stand_in` replaces the text `typed` before the cursor. If the cell does not parse, it is cut
    off at the end of the line or at the cursor, and whatever is open there is closed.
    """
    before = place.code[: place.cursor - len(typed)] + stand_in
    after = place.code[place.cursor :]
    word = re.match(r"[\w']*", after)
    assert word is not None
    mentions: Mentions = []
    for rest in dict.fromkeys([after, after.partition("\n")[0], word[0]]):
        if code := finish_cell(before + rest):
            session.check(code, mentions)
            break
    return mentions


def _symbol_at(mentions: Mentions, offset: int) -> Symbol | None:
    return next((symbol for span, symbol in mentions if span.start == offset), None)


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
    mentions = _mentions(session, place) if names else []
    for name in reversed(names):
        symbol = _symbol_at(mentions, start + name.start())
        if text := _local_help(symbol, name[0]) or help_on(session, name[0]):
            return text
    return None


def asked_name(code: str) -> str | None:
    """The name in a cell that is only `name?` or `?name`."""
    question = _QUESTION.fullmatch(code)
    return (question[1] or question[2]).strip("()") if question else None


def _local_help(symbol: Symbol | None, name: str) -> str | None:
    """Help on a parameter, a local variable or a definition of the cell that is being edited."""
    if symbol is None or isinstance(symbol.origin, Foreign) or symbol.name != name.split(".")[0]:
        return None
    return "\n\n".join(filter(None, [check.show_symbol(symbol), symbol.doc]))


def help_on(session: Session, name: str) -> str | None:
    """The type and doc comment of a top-level name."""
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
    if isinstance(value, int | float):
        return f"{name} = {value!r}, from Python"
    return value.__doc__ or f"{name}{inspect.signature(value)}, from Python"


def is_finished(code: str) -> bool:
    """Whether Enter in a console should run the code. An indented last line may be continued."""
    if asked_name(code):
        return True
    lines = code.split("\n")
    if len(lines) > 2 and not (lines[-1] + lines[-2]).strip():
        return True
    continued = code.strip().count("\n") and re.match(r"[ \t]+\S", lines[-1])
    return not (continued or is_incomplete(code))
