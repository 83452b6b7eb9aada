"""Copy insertion: makes in-place updates safe.

    ys = xs with [0] = 1               t = copy xs; ys = t with [0] = 1
    z = xs[0]                  ->      z = xs[0]

The front ends and `differentiate` treat every array as a value, and let `zip` and the like return
aliases. So an array may be overwritten although it is an argument, constant data, or still needed.
Only there is it copied first; what the type system calls an update in place stays one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases, Origins, read_only
from arrc.ir.builder import Builder
from arrc.ir.traverse import Substitution, bodies_of, free_vars, map_bodies
from arrc.ir.types import Atom, Var, as_var

# Whether an origin must keep its contents.
Needed = Callable[[Var], bool]
Ending = Callable[[tuple[Atom, ...]], Iterable[Atom]]


def with_copies(body: ir.Body, consumed: Iterable[Var] = ()) -> ir.Body:
    """A function's body that overwrites only what it owns and has no other use for.

    Of its parameters, it owns those that are `consumed`.
    """
    aliases = Aliases(body)
    if not aliases.consumed:
        return body
    borrowed = read_only(body, consumed)
    return _Copier(aliases, borrowed).rewrite(body, borrowed.__contains__)


class _Copier(Builder):
    def __init__(self, aliases: Aliases, read_only: Origins) -> None:
        super().__init__()
        self.aliases, self.read_only = aliases, read_only

    def copy(self, atom: Atom) -> Var:
        array = as_var(atom)
        return self.emit(ir.Copy(array), array.name)

    def owned(self, atom: Atom, needed: Needed) -> Atom:
        return self.copy(atom) if any(map(needed, self.aliases.origins(atom))) else atom

    def exclusive(
        self, atoms: Sequence[Atom], needed: Needed, chosen: Sequence[bool] | None = None
    ) -> tuple[Atom, ...]:
        """The atoms, of which the `chosen` ones now alias nothing that is needed or beside them."""
        holders = Counter(origin for atom in atoms for origin in self.aliases.origins(atom))
        results = list(atoms)
        for k in reversed(range(len(atoms))):
            if chosen is None or chosen[k]:
                results[k] = self.owned(atoms[k], lambda o: needed(o) or holders[o] > 1)
            if results[k] is not atoms[k]:
                holders.subtract(self.aliases.origins(atoms[k]))
        return tuple(results)

    def rewrite(self, body: ir.Body, needed: Needed, ending: Ending = tuple) -> ir.Body:
        """`needed` holds for what the code around the body needs afterwards."""
        last_read: dict[Var, int] = {}
        if any(map(self.aliases.consumes, body.statements)):
            reads = [*map(self.aliases.reads, body.statements)]
            reads.append(self.aliases.origins_of(body.results))
            last_read = {origin: k for k, origins in enumerate(reads) for origin in origins}
        position = 0

        def needed_later(origin: Var) -> bool:
            return last_read.get(origin, 0) > position or needed(origin)

        with self.nested() as statements:
            for position, statement in enumerate(body.statements):  # noqa: B007
                op = self.operation(statement, needed_later)
                self.span = statement.span
                self.add(statement.results, op)
            results = tuple(ending(body.results))
        return ir.Body(body.params, tuple(statements), results)

    def operation(self, statement: ir.Statement, needed: Needed) -> ir.Op:
        self.span, op = statement.span, statement.op
        match op:
            case ir.Update(array, _, value):
                target = as_var(self.owned(array, needed))
                written = self.owned(value, self.aliases.origins(target).__contains__)
                return replace(op, array=target, value=written)
            case ir.Call(callee, args):
                consumed = [k in callee.summary.consumes for k in range(len(args))]
                return ir.Call(callee, self.exclusive(args, needed, consumed))
            case ir.If():
                return self.conditional(statement, needed)
            case ir.Loop():
                return self.iteration(op, needed)
            case ir.Parallel():
                return self.combinator(op, needed)
            case ir.Derivative() | ir.CustomAdjoint():
                return self.lambdas(op, self.aliases.reads(statement))
            case _:
                return op

    def conditional(self, statement: ir.Statement, needed: Needed) -> ir.Op:
        """Where one branch overwrites a copy, the other must not return the original."""
        spared = frozenset(filter(needed, self.aliases.consumes(statement))).__contains__

        def ending(results: tuple[Atom, ...]) -> list[Atom]:
            return [self.owned(result, spared) for result in results]

        return map_bodies(statement, lambda body: self.rewrite(body, needed, ending)).op

    def iteration(self, op: ir.Loop, needed: Needed) -> ir.Loop:
        outer = self.aliases.reads(op.body)
        borrowed = self.borrowed(outer)
        overwritten = [param in self.aliases.owned for param in op.state]
        initial = self.exclusive(op.initial, lambda o: o in outer or needed(o), overwritten)
        body = self.rewrite(op.body, borrowed, lambda r: self.exclusive(r, borrowed, overwritten))
        return replace(op, initial=initial, body=body)

    def combinator(self, op: ir.Parallel, needed: Needed) -> ir.Op:
        lent = {output.into[0] for output in op.outputs if isinstance(output, ir.InPlace)}
        outer = self.aliases.origins_of(v for b in bodies_of(op) for v in free_vars(b) - lent)
        targets = [array for output in op.outputs for array in output.into]
        owned = map(as_var, self.exclusive(targets, lambda o: o in outer or needed(o)))
        outputs = tuple(replace(o, into=tuple(next(owned) for _ in o.into)) for o in op.outputs)
        copies = {old: new for a, b in zip(op.outputs, outputs) for old, new in zip(a.into, b.into)}
        copies = {old: new for old, new in copies.items() if old in lent and new is not old}
        body = Substitution(copies).body(op.body) if copies else op.body
        if copies:
            self.aliases.include(body)
        return self.lambdas(replace(op, body=body, outputs=outputs), outer)

    def lambdas(self, op: ir.Op, outer: Origins) -> ir.Op:
        """`op` with bodies that overwrite neither their parameters nor the `outer` arrays."""
        return map_bodies(
            ir.Statement((), op),
            lambda body: self.rewrite(body, self.borrowed(outer.union(body.params))),
        ).op

    def borrowed(self, outer: Origins) -> Needed:
        """What a body that runs repeatedly must leave as it is."""
        return lambda origin: origin in outer or origin in self.read_only
