"""One generic traversal of the IR, and what follows from it: free variables and substitution.

It goes by a node's dataclass fields, so a new node needs no case here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_type_hints

from arrc.ir.nodes import Body, Call, Channel, Function, Node, Op, Parallel, Statement
from arrc.ir.types import Array, Atom, Type, Var

N = TypeVar("N", bound=Node)


def _holds_body(annotation: object) -> bool:
    if isinstance(annotation, type) and issubclass(annotation, Node):
        return any(map(_holds_body, get_type_hints(annotation).values()))
    return annotation is Body or any(map(_holds_body, get_args(annotation)))


# The operations with bodies in them, found from their fields so that none can be forgotten.
_NESTING = frozenset(filter(_holds_body, get_args(Op)))


def parts(node: Node) -> list[Var | Body]:
    """The variables that a node uses directly, and the bodies in it."""
    found: list[Var | Body] = []
    _collect([getattr(node, name) for name in node.__match_args__], found)
    return found


def _collect(values: Iterable[Any], found: list[Var | Body]) -> None:
    for value in values:
        kind = type(value)
        if kind is Var or kind is Body:
            found.append(value)
        elif kind is tuple:
            _collect(value, found)
        elif isinstance(value, Node):
            _collect([getattr(value, name) for name in value.__match_args__], found)


def map_parts(node: N, on_var: Callable[[Var], Atom], on_body: Callable[[Body], Body]) -> N:
    """The node with its variables and bodies replaced; the same object if none changes."""
    mapped: N = _map(node, on_var, on_body)
    return mapped


def _map(value: Any, on_var: Callable[[Var], Atom], on_body: Callable[[Body], Body]) -> Any:
    kind = type(value)
    if kind is Var:
        return on_var(value)
    if kind is Body:
        return on_body(value)
    if kind is tuple:
        old = value
    elif isinstance(value, Node):
        old = [getattr(value, name) for name in value.__match_args__]
    else:
        return value
    new = [_map(item, on_var, on_body) for item in old]
    for before, after in zip(old, new):
        if before is not after:
            return tuple(new) if kind is tuple else kind(*new)
    return value


def bodies_of(op: Op) -> list[Body]:
    return [part for part in parts(op) if isinstance(part, Body)] if type(op) in _NESTING else []


def map_bodies(statement: Statement, on_body: Callable[[Body], Body]) -> Statement:
    if type(statement.op) not in _NESTING:
        return statement
    op = map_parts(statement.op, lambda var: var, on_body)
    return statement if op is statement.op else Statement(statement.results, op, statement.span)


def walk(body: Body) -> Iterator[Statement]:
    """Every statement at any depth, each before those inside it."""
    for statement in body.statements:
        yield statement
        for inner in bodies_of(statement.op):
            yield from walk(inner)


def host_statements(body: Body) -> Iterator[Statement]:
    """Every statement that is not inside one of the body's `Parallel` statements."""
    for statement in body.statements:
        yield statement
        if not isinstance(statement.op, Parallel):
            for inner in bodies_of(statement.op):
                yield from host_statements(inner)


def callees(function: Function) -> list[Function]:
    """The other functions that `function` calls, directly or not, each after those it calls."""
    found, seen = [], {function}
    path = [(function, walk(function.body))]
    while path:
        for statement in path[-1][1]:
            if isinstance(op := statement.op, Call) and op.function not in seen:
                seen.add(op.function)
                path.append((op.function, walk(op.function.body)))
                break
        else:
            found.append(path.pop()[0])
    return found[:-1]


def free_vars(code: Statement | Body) -> KeysView[Var]:
    """The variables used but not bound, in order of first use. Sizes in binders' types count."""
    if code.known_free is None:
        code.known_free = _free_in_body(code) if isinstance(code, Body) else _free_in(code)
    return code.known_free.keys()


def captured_by(body: Body) -> tuple[Var, ...]:
    """The free variables, after their sizes."""
    sizes = (size for var in free_vars(body) for size in var.shape if isinstance(size, Var))
    return tuple(dict.fromkeys([*sizes, *free_vars(body)]))


def _free_in(statement: Statement) -> dict[Var, None]:
    free: dict[Var, None] = {}
    for part in parts(statement.op):
        if isinstance(part, Var):
            free[part] = None
        else:
            free.update(dict.fromkeys(free_vars(part)))
    return free | _free_sizes(statement.results)


def _free_sizes(binders: Sequence[Var]) -> dict[Var, None]:
    dims = (dim for binder in binders for dim in binder.shape)
    return {dim: None for dim in dims if isinstance(dim, Var) and dim not in binders}


def _free_in_body(body: Body) -> dict[Var, None]:
    free, bound = _free_sizes(body.params), set(body.params)
    for statement in body.statements:
        for var in free_vars(statement):
            if var not in bound:
                free[var] = None
        bound.update(statement.results)
    return free | {r: None for r in body.results if isinstance(r, Var) and r not in bound}


def parallel_statement(
    like: Statement, body: Sequence[Statement], channels: Sequence[Channel]
) -> Statement:
    """A parallel statement over the space of `like`, with another body and other channels."""
    assert isinstance(like.op, Parallel)
    values = tuple(value for channel in channels for value in channel.values)
    outputs = tuple(channel.output for channel in channels)
    inner = Body(like.op.body.params, tuple(body), values)
    results = tuple(result for channel in channels for result in channel.results)
    return Statement(
        results, Parallel(like.op.space, inner, outputs, like.op.sequential), like.span
    )


class Substitution:
    """Replaces variables, in types too.

    A binder is replaced by a new variable if its type changes, or always if `renaming`, which is
    how code is duplicated. `replacements` grows as binders are met.
    """

    def __init__(self, replacements: Mapping[Var, Atom] | None = None, renaming: bool = False):
        self.replacements: dict[Var, Atom] = dict(replacements or {})
        self.renaming = renaming

    def atom(self, atom: Atom) -> Atom:
        return self.replacements.get(atom, atom) if isinstance(atom, Var) else atom

    def atoms(self, atoms: Iterable[Atom]) -> tuple[Atom, ...]:
        return tuple(map(self.atom, atoms))

    def type(self, type: Type) -> Type:
        if isinstance(type, Array) and (shape := self.atoms(type.shape)) != type.shape:
            return Array(type.element, shape)
        return type

    def binders(self, binders: tuple[Var, ...]) -> tuple[Var, ...]:
        renewed: dict[Var, Var] = {}
        # Sizes first, since the arrays beside them may mention them.
        for binder in sorted(binders, key=lambda var: var.is_array):
            type = self.type(binder.type)
            if self.renaming or type is not binder.type:
                self.replacements[binder] = renewed[binder] = Var(type, binder.name)
        return tuple(renewed.get(b, b) for b in binders) if renewed else binders

    def statement(self, statement: Statement) -> Statement:
        if not self.renaming and self.replacements.keys().isdisjoint(free_vars(statement)):
            return statement
        op = map_parts(statement.op, self.atom, self.body)
        return Statement(self.binders(statement.results), op, statement.span)

    def body(self, body: Body) -> Body:
        params = self.binders(body.params)
        statements = tuple(map(self.statement, body.statements))
        return Body(params, statements, self.atoms(body.results))


def renamed(body: Body) -> Body:
    """A copy of `body` that binds variables of its own."""
    return Substitution(renaming=True).body(body)
