"""Definite assignment: a variable that may be read before it has a value gets a flag.

    if p:                       _has_y_ = False
        y = 1           ->      if p: y = 1; _has_y_ = True
    return y                    return bound(_has_y_, "y")(y)

Where paths meet, the flag is merged like any variable, so compiled code fails where Python would.
"""

from __future__ import annotations

import ast
from typing import Any

from arrc.tracing.python.jumps import SCOPES, statements
from arrc.tracing.python.liveness import Liveness, assigned, walk_scope
from arrc.tracing.python.source import HOOKS

_OWN_SCOPES = (*SCOPES, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def with_flags(function: ast.FunctionDef, outer: set[str]) -> list[ast.stmt]:
    """The body, whose jumps have been lowered. `outer` are its global and nonlocal variables."""
    body = function.body
    names = assigned(body) & Liveness(body, outer).at_entry
    names -= outer | {arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg)}
    names = {name for name in names - _bound_otherwise(function) if name[0] != "_"}
    if not names:
        return body
    holder = ast.Module(body, [])
    _Flags(names).generic_visit(holder)
    return [*_set(names, False, function), *holder.body]


def _targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, ast.For | ast.AugAssign) else []


def _bound_otherwise(function: ast.FunctionDef) -> set[str]:
    """By an import, a `with`, a `del`, an inner function and so on."""
    nodes = list(walk_scope(function.body))
    plain = {part for node in nodes for part in walk_scope(_targets(node))}
    names = {n.id for n in nodes if isinstance(n, ast.Name) and n not in plain and _is_store(n)}
    for node in nodes:
        if isinstance(node, (*SCOPES, ast.alias, ast.ExceptHandler, ast.pattern)):
            names |= assigned([node])
    return names.union(*(n.names for n in ast.walk(function) if isinstance(n, ast.Nonlocal)))


def _is_store(name: ast.Name) -> bool:
    return not isinstance(name.ctx, ast.Load)


def _set(names: set[str], value: bool, at: ast.AST) -> list[ast.stmt]:
    return statements("\n".join(f"_has_{name}_ = {value}" for name in sorted(names)), at)


def _read(name: str) -> str:
    return f"{HOOKS}.bound(_has_{name}_, {name!r})({name})"


class _Flags(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self.names = names

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, _OWN_SCOPES) else super().visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        if _is_store(node) or node.id not in self.names:
            return node
        statement: Any = statements(_read(node.id), node)[0]
        return statement.value

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        holder = ast.Module(node.body, [])
        self.generic_visit(holder)
        node.body = holder.body
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        return [node, *_set(assigned(node.targets) & self.names, True, node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        reads = (f"{name} = {_read(name)}" for name in assigned([node.target]) & self.names)
        return [*statements("".join(reads), node.target), node]

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.body[:0] = _set(assigned([node.target]) & self.names, True, node)
        return node
