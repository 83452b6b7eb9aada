"""Jump lowering: `break`, `continue` and `return` become flags, so that control flow nests.

    for x in xs:                    for x in xs:            # until `_leave_`
        if x < 0:                       if x < 0:
            break           ->              _skip_ = _leave_ = True
        total += x                      else:
                                            total += x

`_skip_` passes over the rest of an iteration, `_leave_` ends the loop, and `_return_` all loops.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

SKIP, LEAVE, RETURN, RESULT = "_skip_", "_leave_", "_return_", "_result_"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)


def statements(text: str, at: ast.AST) -> list[ast.stmt]:
    """Parsed code, all of which has the position of `at`."""
    body = ast.parse(text).body
    for node in ast.walk(ast.Module(body, [])):
        ast.copy_location(node, at)
    return body


def suites(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """The owner and the field of each list of statements directly in a statement."""
    if not isinstance(node, SCOPES):
        for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            yield from ((owner, f) for f in ("body", "orelse", "finalbody") if getattr(owner, f, 0))


def _jumps(body: list[ast.stmt]) -> set[type]:
    """The kinds of jump that may leave these statements."""
    found: set[type] = {type(s) for s in body} & {ast.Break, ast.Continue, ast.Return}
    for statement in body:
        for owner, field in suites(statement):
            inner = _jumps(getattr(owner, field))
            found |= (
                inner & {ast.Return} if isinstance(owner, _LOOPS) and field == "body" else inner
            )
    return found


def _never_ends(body: list[ast.stmt]) -> bool:
    """Whether control cannot reach the end of these statements."""
    for statement in body:
        match statement:
            case ast.Break() | ast.Continue() | ast.Return() | ast.Raise():
                return True
            case ast.If() if _never_ends(statement.body) and _never_ends(statement.orelse):
                return True
            case ast.With() if _never_ends(statement.body):
                return True
            case ast.While(test=ast.Constant(value)) if value:
                if ast.Break not in _jumps(statement.body):
                    return True
    return False


def without_jumps(function: ast.FunctionDef) -> list[ast.stmt]:
    """The function's body, with one `return` at most, at its end."""
    body, start = function.body, statements(f"{SKIP} = {LEAVE} = {RETURN} = False", function)
    if ast.Return not in _jumps([s for s in body if not isinstance(s, ast.Return)]):
        last = next((k for k, s in enumerate(body) if isinstance(s, ast.Return)), len(body))
        return [*start, *_lowered(body[:last]), *body[last : last + 1]]
    body = body if _never_ends(body) else [*body, *statements("return", body[-1])]
    return [*start, *_lowered(body), *statements(f"return {RESULT}", body[-1])]


def _unless(flag: str, body: list[ast.stmt]) -> list[ast.stmt]:
    guard = statements(f"if not {flag}: pass", body[0]) if body else []
    for statement in guard:
        assert isinstance(statement, ast.If)
        statement.body = body
    return guard


def _lowered(body: list[ast.stmt]) -> list[ast.stmt]:
    done: list[ast.stmt] = []
    for k, statement in enumerate(body):
        rest, jumps = body[k + 1 :], _jumps([statement])
        if jumps and isinstance(statement, ast.If):
            # What follows belongs to the one branch that gets there.
            if _never_ends(statement.body):
                statement.orelse, rest = statement.orelse + rest, []
            elif _never_ends(statement.orelse):
                statement.body, rest = statement.body + rest, []
        unreachable = _never_ends([statement])
        done += _lowered_statement(statement)
        if jumps:
            return done if unreachable else done + _unless(SKIP, _lowered(rest))
    return done


def _lowered_statement(node: ast.stmt) -> list[ast.stmt]:
    match node:
        case ast.Continue():
            return statements(f"{SKIP} = True", node)
        case ast.Break():
            return statements(f"{SKIP} = {LEAVE} = True", node)
        case ast.Return(value):
            store, flags = statements(f"{RESULT} = None; {SKIP} = {LEAVE} = {RETURN} = True", node)
            assert isinstance(store, ast.Assign)
            store.value = value or store.value
            return [store, flags]
        case ast.Assert(test, message):
            failure = ast.Call(
                ast.Name("AssertionError", ast.Load()), [message] if message else [], []
            )
            check = ast.If(test, [ast.Pass()], [ast.copy_location(ast.Raise(failure), node)])
            return [ast.fix_missing_locations(ast.copy_location(check, node))] * __debug__
        case ast.For() | ast.While():
            return _lowered_loop(node)
    skips = isinstance(node, ast.Try) and _jumps(node.body)
    for owner, field in list(suites(node)):
        body = _lowered(getattr(owner, field))
        setattr(owner, field, _unless(SKIP, body) if skips and field == "orelse" else body)
    return [node]


def _lowered_loop(loop: ast.For | ast.While) -> list[ast.stmt]:
    jumps, otherwise = _jumps(loop.body), _lowered(loop.orelse)
    loop.body, loop.orelse = _lowered(loop.body), []
    if not jumps:
        return [loop, *otherwise]
    loop.body[:0] = statements(f"{SKIP} = False", loop)
    left = f"_left_{loop.lineno}_"
    after = f"{left} = {LEAVE}; " * bool(otherwise)
    after += f"{SKIP} = {LEAVE} = {RETURN if ast.Return in jumps else False}"
    return [loop, *statements(after, loop), *_unless(left, otherwise)]
