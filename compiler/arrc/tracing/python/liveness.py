"""Liveness of Python's variables: which ones a branch or a loop need not pass on.

for i in range(n):
    row = a[i]              `i` and `row` are dead at the loop's head, and `total` is live
    total += row.sum()
return total
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from arrc.tracing.python.jumps import LEAVE, SCOPES, suites

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """As `ast.walk`, without entering functions and classes, or the targets of comprehensions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from walk_scope([node.iter, *node.ifs])
        elif not isinstance(node, SCOPES):
            yield from walk_scope(ast.iter_child_nodes(node))


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str | None] = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.pattern):
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return {name for name in names if isinstance(name, str)}


def _used(node: ast.AST) -> set[str]:
    """The free names that a node reads."""
    match node:
        case ast.Name(name, context):
            return set() if isinstance(context, ast.Store) else {name}
        case ast.AugAssign(target=ast.Name(name)):
            return {name} | _used(node.value)
    inner = set[str]().union(*map(_used, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        own = assigned(each.target for each in node.generators)
        return inner - own | _used(node.generators[0].iter)
    if isinstance(node, ast.Lambda | ast.FunctionDef):
        params = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        return inner - params | _used(node.args)
    return inner


class Liveness:
    """`live` has the variables that are needed after each `if`, and at the head of each loop."""

    def __init__(self, body: list[ast.stmt], outer: set[str]) -> None:
        self.live: dict[ast.AST, set[str]] = {}
        closures = (n for n in walk_scope(body) if isinstance(n, (*SCOPES, ast.GeneratorExp)))
        self._always = outer.union(*map(_used, closures))
        self.at_entry = self._before(body, set())

    def _before(self, body: list[ast.stmt], live: set[str]) -> set[str]:
        for statement in reversed(body):
            live = self._before_statement(statement, live | self._always)
        return live

    def _before_statement(self, node: ast.stmt, live: set[str]) -> set[str]:
        if isinstance(node, ast.If):
            self.live[node] = live
            return (
                _used(node.test) | self._before(node.body, live) | self._before(node.orelse, live)
            )
        if isinstance(node, ast.For | ast.While):
            header = node.target if isinstance(node, ast.For) else node.test
            fresh = assigned([header]) if isinstance(node, ast.For) else set()
            head = live | {LEAVE} | _used(header)
            head |= self._before(node.body, head) - fresh
            self._before(node.body, head)
            self.live[node] = head
            return head | _used(node.iter) if isinstance(node, ast.For) else head
        if isinstance(node, ast.With):
            return self._before(node.body, live).union(*map(_used, node.items))
        everything = live | _used(node)
        for owner, field in suites(node):
            always, self._always = self._always, everything
            self._before(getattr(owner, field), everything)
            self._always = always
        return (
            live - assigned(node.targets) | _used(node) if type(node) is ast.Assign else everything
        )
