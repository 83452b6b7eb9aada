"""Rewrites a function so that each construct that Python cannot overload calls a hook.

    if x > 0:                       def then():
        y = f(x)            ->          nonlocal y
                                        y = made(callee(f)(x))
                                    branch(x > 0, then, otherwise, dead=())

Nodes keep their positions, so errors and pictures point at the user's own lines.
"""

from __future__ import annotations

import ast
import itertools
import weakref
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

from arrc.tracing.python.jumps import statements, suites, without_jumps
from arrc.tracing.python.liveness import Liveness, assigned, walk_scope
from arrc.tracing.python.source import HOOKS, compiled, definition_of
from arrc.tracing.python.unbound import with_flags

_rewritten: dict[int, tuple[CodeType | None, object]] = {}
_sites = itertools.count()
_ITERATORS = (
    *("range", "enumerate", "zip", "reversed", "ndindex", "ndenumerate"),
    *("product", "pairwise", "combinations", "count"),
)
_CONSUMERS = ("sum", "array", "asarray", "stack", "mean", "max", "min", "any", "all", "next")


def rewritten(function: Any, hooks: object) -> Any:
    """A function with the same variables. It is `function` itself if it has no source."""
    old = function.__code__
    if HOOKS in old.co_freevars:
        return function
    if id(old) not in _rewritten:
        node = definition_of(function)
        forget = weakref.ref(old, partial(_rewritten.pop, id(old)))
        _rewritten[id(old)] = compiled(_Rewriter().visit(node), old) if node else None, forget
    if (code := _rewritten[id(old)][0]) is None:
        return function
    cells = dict(zip(old.co_freevars, function.__closure__ or ())) | {HOOKS: CellType(hooks)}
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def _hook(name: str, at: ast.AST, *args: Any) -> ast.expr:
    given = [arg if isinstance(arg, ast.AST) else ast.Constant(arg) for arg in args]
    call = ast.Call(ast.Attribute(_name(HOOKS), name, ast.Load()), given, [])  # type: ignore[arg-type]
    return ast.copy_location(call, at)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _lambda(body: ast.expr, *params: str) -> ast.expr:
    arguments = ast.arguments([], [ast.arg(param) for param in params], None, [], [], None, [])
    return ast.copy_location(ast.Lambda(arguments, body), body)


def _suspends(*nodes: ast.AST, binds: bool = True) -> bool:
    """Whether code would mean something else inside a function of its own."""
    kinds = (ast.Yield, ast.YieldFrom, ast.Await, *[ast.NamedExpr] * binds)
    return any(isinstance(node, kinds) for node in walk_scope(nodes))


def _can_wait(node: ast.BoolOp) -> bool:
    """Whether the operands after the first can go into lambdas."""
    return not _suspends(*node.values[1:])


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function. `live` is None in a generator, whose statements stay as they are."""

    def __init__(self) -> None:
        self.live: dict[ast.AST, set[str]] | None = None
        self.globals: set[str] = set()
        self.receiver: str | None = None

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        inner = _Rewriter()
        inner.receiver = next((arg.arg for arg in node.args.posonlyargs + node.args.args), None)
        start: list[ast.stmt] = []
        if not _suspends(*node.body, binds=False):
            node.body = without_jumps(node)
            start = [s for s in walk_scope(node.body) if isinstance(s, ast.Global | ast.Nonlocal)]
            outer = {name for statement in start for name in statement.names}  # type: ignore[attr-defined]
            inner.globals = {name for s in start if isinstance(s, ast.Global) for name in s.names}
            node.body = with_flags(node, outer)
            inner.live = Liveness(node.body, outer).live
            for name in sorted(assigned(node.body) - outer):  # so that `nonlocal` finds it
                start += statements(f"{name}: 0", node)
        node.body = start + inner.suite(node.body)
        return node

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def suite(self, body: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(body, [])
        self.generic_visit(holder)
        return holder.body or [ast.Pass()]

    # Statements

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        return node if self.live is None else ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        match node.targets, node.value:
            case [ast.Name(name)], ast.Call(ast.Attribute(ast.Name("_hooks_"), "made"), args):
                args.append(ast.Constant(name))
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = self.suite(node.body)
        return node

    def function(self, name: str, at: ast.AST, names: set[str], body: list[ast.stmt]) -> ast.stmt:
        """A function of the enclosing one's variables. `name` has its parameters too."""
        (definition,) = statements(f"def {name}: pass", at)
        assert isinstance(definition, ast.FunctionDef)
        for kind, chosen in (("global", names & self.globals), ("nonlocal", names - self.globals)):
            definition.body += (
                statements(f"{kind} {', '.join(sorted(chosen))}", at) if chosen else []
            )
        definition.body += body
        return definition

    def visit_If(self, node: ast.If) -> Any:
        if self.live is None:
            return self.generic_visit(node)
        names = assigned(node.body + node.orelse)
        dead, test = tuple(names - self.live[node]), self.test(node.test)
        return [
            self.function("_then_()", node, names, self.suite(node.body)),
            self.function("_else_()", node, names, self.suite(node.orelse)),
            ast.Expr(_hook("branch", node.test, test, _name("_then_"), _name("_else_"), dead)),
        ]

    def visit_While(self, node: ast.While) -> Any:
        if self.live is None:
            return self.generic_visit(node)
        names = assigned([node])
        dead, at = tuple(names - self.live[node]), node.test
        return [
            self.function("_test_()", node, names, [ast.Return(self.test(node.test))]),
            self.function("_body_()", node, names, self.suite(node.body)),
            ast.Expr(_hook("while_loop", at, _name("_test_"), _name("_body_"), dead)),
        ]

    def visit_For(self, node: ast.For) -> Any:
        if self.live is None:
            return self.generic_visit(node)
        names = assigned([node.target, *node.body])
        dead = tuple(names - self.live[node])
        bind = ast.copy_location(ast.Assign([node.target], _name("_item_")), node.target)
        return [
            self.function("_body_(_item_)", node, names, self.suite([bind, *node.body])),
            ast.Expr(_hook("for_loop", node.iter, self.header(node.iter), _name("_body_"), dead)),
        ]

    def header(self, node: ast.expr) -> ast.expr:
        """In a loop's header, `range`, `zip` and the like need not give their items one by one."""
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in _ITERATORS:
                node.func = _hook("iterable", node.func, self.visit(node.func))
                node.args = list(map(self.header, node.args))
                node.keywords = list(map(self.visit, node.keywords))
                return node
        return self.expression(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if node.exc and not _suspends(node.exc):
            node.exc = _hook("raised", node, _lambda(self.visit(node.exc)))
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        for owner, field in list(suites(node)):
            setattr(owner, field, self.suite(getattr(owner, field)))
        if node.handlers:
            text = f"try:\n with {HOOKS}.catching(): pass\nexcept {HOOKS}.REFUSALS: raise"
            guard: Any = statements(text, node)[0]
            guard.body[0].body, node.body = node.body, guard.body
            node.handlers[:0] = guard.handlers
        return node

    # Expressions

    def expression(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def operand(self, node: ast.expr) -> ast.expr:
        """A temporary, which nothing can write to."""
        match result := self.expression(node):
            case ast.Call(ast.Attribute(ast.Name("_hooks_"), "made"), [value, _]):
                return value
        return result

    def made(self, node: ast.expr) -> ast.expr:
        return _hook("made", node, node, next(_sites))

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and _can_wait(node):
            return self.connect(node, [_hook("truth", v, self.test(v)) for v in node.values])
        return self.operand(node)

    def connect(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        result = values[-1]
        for value in reversed(values[:-1]):
            result = _hook(name, node, value, _lambda(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_wait(node):
            return self.generic_visit(node)
        return self.connect(node, list(map(self.expression, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _suspends(node.body, node.orelse):
            return self.generic_visit(node)
        arms = (_lambda(self.expression(arm)) for arm in (node.body, node.orelse))
        return _hook("choose", node, self.test(node.test), *arms)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _hook("negate", node, self.test(node.operand))
        node.operand = self.operand(node.operand)
        return self.made(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        lists = any(isinstance(side, ast.List | ast.ListComp) for side in (node.left, node.right))
        node.left, node.right = self.operand(node.left), self.operand(node.right)
        node.left = _hook("methods", node.left, node.left)
        return self.made(self.listed(node) if lists else node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _hook("methods", node.value, node.value)
        return node

    def listed(self, node: ast.expr) -> ast.expr:
        return _hook("listed", node, node, next(_sites))

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        return self.listed(node) if isinstance(node.ctx, ast.Load) else node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        (loop, *inner) = node.generators
        closures = any(isinstance(part, ast.Lambda) for part in ast.walk(node))
        if inner or closures or loop.is_async or _suspends(node):
            self.generic_visit(node)
            return self.listed(node)
        empty = self.listed(ast.copy_location(ast.List([], ast.Load()), node))
        return _hook("collected", node, *self.comprehension(node, node.elt, loop), empty)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(a, [ast.Is() | ast.IsNot() as op], [b]):
                same = _hook("identical", node, self.expression(a), self.expression(b))
                return same if isinstance(op, ast.Is) else _hook("negate", node, same)
            case ast.Compare(a, [ast.In() | ast.NotIn() as op], [b]):
                found = _hook("contains", node, self.operand(a), self.operand(b))
                return found if isinstance(op, ast.In) else _hook("negate", node, found)
        if len(node.ops) == 1 or _suspends(node):
            self.generic_visit(node)
            return self.made(node)
        # `a < b < c` is `(lambda l, r: l < r and r < c)(a, b)`.
        left, right = _name("_left_"), _name("_right_")
        first = ast.Compare(left, node.ops[:1], [right])
        rest = ast.Compare(right, node.ops[1:], node.comparators[1:])
        tests: list[ast.expr] = [ast.copy_location(test, node) for test in (first, rest)]
        both = self.visit(ast.copy_location(ast.BoolOp(ast.And(), tests), node))
        args = [self.operand(node.left), self.operand(node.comparators[0])]
        return ast.copy_location(ast.Call(_lambda(both, left.id, right.id), args, []), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _hook("indexable", node.value, node.value)
        return self.made(node) if isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Call(ast.Attribute(ast.Name("_hooks_")))):
                return node
            case ast.Call(ast.Name("print")) if not _suspends(node):
                self.generic_visit(node)
                node.func = _hook("callee", node.func, node.func)
                return _hook("printed", node, _lambda(node))
            case ast.Call(ast.Name("super"), []) if self.receiver:
                node.args = [_name("__class__"), _name(self.receiver)]
                return node
            case ast.Call(
                function,
                [ast.ListComp(element, [loop]) | ast.GeneratorExp(element, [loop]) as whole],
            ):
                named = getattr(function, "id", None) or getattr(function, "attr", None)
                eager = named in ("any", "all", "next") and isinstance(whole, ast.ListComp)
                if named in _CONSUMERS and not eager and not (_suspends(whole) or loop.is_async):
                    return self.made(self.consumed(node, element, loop))
        self.generic_visit(node)
        node.func = _hook("callee", node.func, node.func)
        return self.made(node)

    def consumed(self, call: ast.Call, element: ast.expr, loop: ast.comprehension) -> ast.expr:
        """`f([x for t in xs if p])` is `consumer(f, xs, lambda t: p, lambda t: x)()`."""
        parts = self.comprehension(call, element, loop)
        consumer = _hook("consumer", call, self.visit(call.func), *parts, next(_sites))
        return ast.copy_location(ast.Call(consumer, [], list(map(self.visit, call.keywords))), call)

    def comprehension(self, at: ast.AST, element: ast.expr, loop: ast.comprehension) -> list[Any]:
        """Its items, and functions of an item for its test and for its element."""

        def of_item(value: ast.expr) -> ast.expr:
            once = ast.comprehension(loop.target, ast.List([_name("_item_")], ast.Load()), [], 0)
            only = ast.Subscript(ast.ListComp(value, [once]), ast.Constant(0), ast.Load())
            return _lambda(ast.copy_location(only, at), "_item_")

        test = ast.copy_location(ast.BoolOp(ast.And(), loop.ifs), at)
        keeps = of_item(self.test(test)) if loop.ifs else None
        return [self.header(loop.iter), keeps, of_item(self.expression(element))]
