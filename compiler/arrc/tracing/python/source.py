"""From a function to its syntax tree, and from a changed tree back to code."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import linecache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# The free variable through which rewritten code reaches `hooks`
HOOKS = "_hooks_"

_NAMING = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
_OPERATORS = (
    "LOAD_SMALL_INT",
    "BINARY_OP",
    "IS_OP",
    "CONTAINS_OP",
    "UNARY_NEGATIVE",
    "UNARY_INVERT",
)


def definition_of(function: FunctionType) -> Definition | None:
    """A tree of its own, unless the source is missing or has changed since it was compiled."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    asserts_rewritten = any(name.startswith("@py") for name in code.co_varnames + code.co_names)
    for found in _definitions(text).get(code.co_firstlineno, ()):
        if getattr(found, "name", "<lambda>") == code.co_name:
            node = _bare(found)
            if asserts_rewritten or _fingerprint(compiled(node, code)) == _fingerprint(code):
                return node
    return None


@functools.lru_cache(16)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """The functions in a file, by their first line."""
    found: dict[int, list[Definition]] = {}
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = [*getattr(node, "decorator_list", ()), node][0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _bare(definition: Definition) -> Definition:
    """A copy without the parts that Python has evaluated already."""
    node = copy.deepcopy(definition)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for arg in ast.walk(node.args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.returns = [], None
    return node


def compiled(node: Definition, like: CodeType) -> CodeType:
    """The function's code, with the free variables of `like`, and in its class if it has one."""
    path = like.co_qualname.split(".")
    classes = [a for a, b in pairwise(path) if "<locals>" not in (a, b)]
    owner = classes[-1] if classes and classes[-1].isidentifier() else "_"
    outer: Any = ast.parse(f"def _({', '.join([HOOKS, *like.co_freevars])}):\n class {owner}: pass")
    outer.body[0].body[0].body = [node if isinstance(node, ast.stmt) else ast.Expr(node)]
    if owner not in like.co_freevars:  # a method may mention its class
        outer.body[0].body.insert(0, ast.Global([owner]))
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(
        ast.fix_missing_locations(outer), like.co_filename, "exec", flags, True
    )
    for _ in range(3):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    return code


def _fingerprint(code: CodeType) -> list[object]:
    """The names, constants and operators in order, which do not depend on what surrounds them."""
    return [
        _fingerprint(each.argval) if isinstance(each.argval, CodeType) else repr(each.argval)
        for each in dis.get_instructions(code)
        if each.opcode in _NAMING or each.opname in _OPERATORS
    ]
