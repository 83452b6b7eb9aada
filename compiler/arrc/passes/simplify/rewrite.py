"""The simplifier's walk down a function, which tries the rules on each statement in turn.

On the way it does copy propagation, CSE (`cse`) and loop-invariant code motion of arithmetic:

    loop ... do                            a = k + 1
      a = k + 1; b = a; c = k + 1   ->     loop ... do
      f b c                                  f a a

What a rule emits is itself rewritten at once, so most programs need only one or two rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, can_refuse, effects
from arrc.ir.prims import MAX
from arrc.ir.traverse import Substitution, free_vars, map_parts
from arrc.ir.types import Atom, Const, Var
from arrc.passes.remarks import remark
from arrc.passes.simplify.context import BOUND, Context, Rule
from arrc.passes.simplify.cse import Available, key_of

# Rules may fire this often for each statement met in the input, and so cannot run for ever.
STEPS_PER_STATEMENT = 40

_VIEWS = (ir.Index, ir.Transpose, ir.Reshape)
_MAKERS = (ir.Iota, ir.Replicate, ir.Concat, ir.Copy, ir.Literal, ir.Parallel, ir.Loop)
_COMPOUND = (ir.If, ir.Loop, ir.Parallel)


@dataclass(slots=True)
class _Frame:
    """A body being built. It is `repeated` if it is a loop's body or a lambda."""

    repeated: bool
    statements: list[ir.Statement] = field(default_factory=list)
    offered: list[Hashable] = field(default_factory=list)


class Rewriter:
    def __init__(self, function: ir.Function, rules: Iterable[Rule], transparent: bool) -> None:
        self.function, self.transparent = function, transparent
        self.context = Context(function)
        self.facts = self.context.facts
        self.rules: dict[object, list[Rule]] = {}
        for rule in rules:
            for subject in rule.subjects:
                self.rules.setdefault(subject, []).append(rule)
        self.names = Substitution()
        self.frames: list[_Frame] = []
        self.depths: dict[Var, int] = {}
        self.available = Available()
        self.finished: dict[int, tuple[ir.Statement, ...]] = {}
        self.rewriting = False
        self.steps = 0

    def run(self) -> ir.Body:
        for param in self.function.body.params:
            self.facts.admit_argument(param)
        return self.body(self.function.body, repeated=False)

    # Bodies

    def body(
        self,
        body: ir.Body,
        repeated: bool = True,
        enter: Callable[[tuple[Var, ...]], None] | None = None,
    ) -> ir.Body:
        """`enter` is given the parameters, and states what is known inside."""
        if id(body.statements) in self.finished and self.is_current(body):
            return body
        scope, frame = self.facts.scope(), _Frame(repeated)
        self.frames.append(frame)
        params = self.binders(body.params)
        self.depths.update(dict.fromkeys(params, len(self.frames) - 1))
        if enter:
            enter(params)
        for statement in body.statements:
            self.statement(statement)
        self.frames.pop()
        self.facts.leave(scope)
        for key in frame.offered:
            self.available.forget(key)
        statements = tuple(frame.statements)
        if statements:
            self.finished[id(statements)] = statements
        return ir.Body(params, statements, self.names.atoms(body.results))

    def is_current(self, body: ir.Body) -> bool:
        return self.names.replacements.keys().isdisjoint(free_vars(body))

    def binders(self, old: tuple[Var, ...]) -> tuple[Var, ...]:
        new = self.names.binders(old)
        if new is not old:
            for before, after in zip(old, new):
                self.context.inherit(before, after)
        return new

    def compound(self, op: ir.If | ir.Loop | ir.Parallel) -> ir.Op:
        atom, facts = self.names.atom, self.facts
        if isinstance(op, ir.If):
            test = atom(op.condition)
            then = self.body(op.then, False, lambda _: facts.assume(test, True))
            otherwise = self.body(op.otherwise, False, lambda _: facts.assume(test, False))
            return ir.If(test, then, otherwise)
        if isinstance(op, ir.Loop):
            count = op.count and atom(op.count)
            inner = self.body(op.body, True, lambda params: facts.count_up(params[0], count))
            return ir.Loop(count, op.condition, self.names.atoms(op.initial), inner)
        space = self.names.atoms(op.space)
        inner = self.body(op.body, bool(space), lambda index: facts.span(index, space))
        outputs = tuple(map_parts(output, atom, self.body) for output in op.outputs)
        return ir.Parallel(space, inner, outputs, op.sequential)

    # Statements

    def statement(self, statement: ir.Statement) -> None:
        if not self.rewriting:
            self.steps += STEPS_PER_STATEMENT
        op, old = statement.op, statement.results
        if type(op) is ir.Apply:
            args = self.names.atoms(op.args)
            op = op if args == op.args else ir.Apply(op.prim, args, op.type)
            results = old
        else:
            op, results = self.operation(op), self.binders(old)
        if op is not statement.op or results is not old:
            statement = ir.Statement(results, op, statement.span)
        if type(op) is ir.Same and (self.transparent or not op.opaque):
            self.rename(statement, op.value)
        elif not self.rewrite(statement):
            self.emit(statement)
        if results is not old:
            self.names.replacements.update(
                (before, self.names.atom(after))
                for before, after in zip(old, results)
                if before is not after
            )

    def operation(self, op: ir.Op) -> ir.Op:
        if isinstance(op, _COMPOUND):
            return self.compound(op)
        return map_parts(op, self.names.atom, self.body)

    def rename(self, statement: ir.Statement, value: Atom) -> None:
        (result,) = statement.results
        if isinstance(value, Var) and value.shape != result.shape:
            self.statement(ir.Statement((result,), ir.Reshape(value, result.shape), statement.span))
        else:
            self.names.replacements[result] = value

    def rewrite(self, statement: ir.Statement) -> bool:
        """Applies the first rule that fires, and simplifies what it made."""
        op, context = statement.op, self.context
        rules = self.rules.get(op.prim if type(op) is ir.Apply else type(op))
        if not rules or self.steps <= 0:
            return False
        context.statement, context.span = statement, statement.span
        for rule in rules:
            if (new := rule.apply(op, context)) is not None:
                break
        else:
            return False
        remark(rule.apply, statement.span)
        if new is not BOUND:
            context.add(statement.results, ir.Same(new) if isinstance(new, (Var, Const)) else new)
        made, context.statements = context.statements, []
        outer, self.rewriting, self.steps = self.rewriting, True, self.steps - 1
        for each in made:
            self.statement(each)
        self.rewriting = outer
        return True

    def emit(self, statement: ir.Statement) -> None:
        op, results = statement.op, statement.results
        depth = len(self.frames) - 1
        if self.is_shareable(statement):
            if earlier := self.available.find(statement, key := key_of(statement)):
                remark("common subexpression elimination", statement.span)
                self.names.replacements.update(zip(results, earlier.results))
                return
            if type(op) is ir.Apply and not (can_refuse(op) and self.may_divide_by_zero(op)):
                depth = self.outside_loops(op.args)
            self.available.add(statement, key)
            self.frames[depth].offered.append(key)
        elif isinstance(op, ir.Constant):
            depth = 0
        if depth < len(self.frames) - 1:
            remark("loop-invariant code motion", statement.span)
        self.frames[depth].statements.append(statement)
        for result in results:
            self.depths[result] = depth
            self.context.definitions[result] = op
        if type(op) is not ir.Apply:
            self.facts.learn(statement)

    def is_shareable(self, statement: ir.Statement) -> bool:
        op = statement.op
        if isinstance(op, (ir.Apply, *_VIEWS)):
            return True
        if isinstance(op, ir.Call):
            repeats = not effects(op) & (Effect.PRINTS | Effect.OVERWRITES)
            return repeats and self.context.is_stable(*statement.results)
        return isinstance(op, _MAKERS) and self.context.is_stable(*statement.results)

    def may_divide_by_zero(self, op: ir.Apply) -> bool:
        """Not if the divisor is `max x 1`, wherever the division goes."""
        floor = self.context.operands(op.args[1], MAX)[1:]
        return not any(isinstance(least, Const) and least.value > 0 for least in floor)

    def outside_loops(self, operands: tuple[Atom, ...]) -> int:
        """The depth just outside every loop and lambda in which the operands do not vary."""
        needed = max([self.depths.get(a, 0) for a in operands if type(a) is Var], default=0)
        for depth in range(needed + 1, len(self.frames)):
            if self.frames[depth].repeated:
                return depth - 1
        return len(self.frames) - 1
