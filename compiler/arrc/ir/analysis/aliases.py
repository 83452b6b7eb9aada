"""Alias analysis: which arrays may share memory, and whether each overwrite is safe.

    row = xs[i]                the origin of row is xs
    ys = xs with [0] = 1       consumes xs, and so row; ys is a new origin

An *origin* is a variable that stands for the contents of some memory: a parameter, a new array, or
the result of an overwrite. An array's origins are those that it may be a view of. To consume an
array ends all its origins; the result lies in the same memory, but is an origin of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.analysis.views import sharing
from arrc.ir.printer import Printer
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Atom, Const, Var
from arrc.ir.verify import MalformedIR

Origins = frozenset[Var]
NONE: Origins = frozenset()


class Aliases:
    """The analysis of a body.

    `consumed` holds every origin that is overwritten anywhere, and `owned` the loop parameters that
    their own loop overwrites, in this round or a later one.
    """

    def __init__(self, body: ir.Body) -> None:
        self.consumed: set[Var] = set()
        self.owned: set[Var] = set()
        self._views: dict[Var, Origins] = {}
        self._consumes: dict[ir.Statement, Origins] = {}
        self._body(body)

    def include(self, body: ir.Body) -> None:
        """Also analyses a body that has been rewritten since."""
        self._body(body)

    def origins(self, atom: Atom) -> Origins:
        """A loop's parameter is its own origin; the loop's results know what flowed into it."""
        if not (isinstance(atom, Var) and atom.is_array):
            return NONE
        return self._views.get(atom) or frozenset((atom,))

    def origins_of(self, atoms: Iterable[Atom]) -> Origins:
        return NONE.union(*(self.origins(atom) for atom in atoms if atom.is_array))

    def consumes(self, statement: ir.Statement) -> Origins:
        """The origins from before `statement` that it may overwrite, at any depth."""
        return self._consumes.get(statement, NONE)

    def reads(self, code: ir.Statement | ir.Body) -> Origins:
        """The origins from before `code` that it uses."""
        return self.origins_of(free_vars(code))

    def is_consumed(self, atom: Atom) -> bool:
        """Whether any statement may overwrite this array or an alias of it."""
        return atom.is_array and not self.consumed.isdisjoint(self.origins(atom))

    def _body(self, body: ir.Body) -> Origins:
        """Analyses a body, and returns what it consumes, its own arrays included."""
        ended: set[Var] = set()
        for statement in body.statements:
            if origins := self._statement(statement):
                self._consumes[statement] = origins
                ended |= origins
        self.consumed |= ended
        return frozenset(ended)

    def _statement(self, statement: ir.Statement) -> Origins:
        op = statement.op
        if isinstance(op, ir.If):
            return self._branch(statement, op)
        if isinstance(op, ir.Loop):
            return self._loop(statement, op)
        if isinstance(op, ir.Call):
            return self._call(statement, op)
        for body in bodies_of(op):
            self._body(body)
        ended = NONE
        for shared in sharing(statement):
            if shared.overwrites:
                ended |= self.origins(shared.source)
            else:
                self._views[shared.result] = self.origins(shared.source)
        return ended

    def _call(self, statement: ir.Statement, op: ir.Call) -> Origins:
        summary = op.function.summary
        # A consumed argument lives on in the results, under a new origin.
        sources = [
            frozenset([Var(arg.type)]) if k in summary.consumes else self.origins(arg)
            for k, arg in enumerate(op.args)
        ]
        sources += map(self.origins, statement.results)
        for result, shared in zip(statement.results, summary.aliases):
            self._views[result] = NONE.union(*(sources[k] for k in shared))
        return self.origins_of(op.args[k] for k in summary.consumes)

    def _branch(self, statement: ir.Statement, op: ir.If) -> Origins:
        ended = self._body(op.then) | self._body(op.otherwise)
        merged = [self.origins_of(pair) for pair in zip(op.then.results, op.otherwise.results)]
        # What one branch overwrites, the other may return. That lives on under a new origin.
        renewed: dict[tuple[bool, ...], Var] = {}

        def renew(origin: Var) -> Var:
            holders = tuple(origin in origins for origins in merged)
            return renewed.setdefault(holders, Var(origin.type, origin.name))

        for result, origins in zip(statement.results, merged):
            if result.is_array:
                self._views[result] = frozenset(renew(o) if o in ended else o for o in origins)
        return ended and ended & self.reads(statement)

    def _loop(self, statement: ir.Statement, op: ir.Loop) -> Origins:
        ended = self._body(op.body)
        following = {p: self.origins(r) for p, r in zip(op.state, op.body.results) if p.is_array}
        initial = dict(zip(op.state, op.initial))

        def feeding(params: Iterable[Var]) -> list[Var]:
            """These parameters, and all that may hand their arrays on to them."""
            found = list(params)
            for param in found:
                found += [p for p in following if p in following[param] and p not in found]
            return found

        owned = feeding(param for param in following if param in ended)
        self.owned.update(owned)
        self.consumed.update(owned, *(following[param] for param in owned))
        for param, result in zip(op.state, statement.results):
            if param.is_array and param not in owned:
                sources = feeding([param])
                runs = isinstance(op.count, Const) and op.count.value > 0
                firsts = feeding(following.keys() & following[param]) if runs else sources
                self._views[result] = self.origins_of(initial[p] for p in firsts).union(
                    sources, *(following[p] for p in sources)
                )
        return self.origins_of(initial[param] for param in owned)


def read_only(body: ir.Body, consumed: Iterable[Var] = ()) -> Origins:
    """What a function must not overwrite: constants, and the parameters but for `consumed`."""
    constants = (
        result
        for s in walk(body)
        if isinstance(s.op, ir.Constant)
        or (isinstance(s.op, ir.Call) and s.op.function.summary.constant)
        for result in s.results
    )
    return frozenset((*body.params, *constants)).difference(consumed)


def check_consumption(function: ir.Function) -> None:
    """Raises `MalformedIR` unless every overwrite is safe. For IR whose memory is not explicit."""
    _Checker(function).body(function.body)


class _Checker:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.aliases = Aliases(function.body)
        self.read_only = read_only(function.body, function.consumed)

    def forbid(self, origins: Origins, complaint: str, statement: ir.Statement | None) -> None:
        if origins:
            printer = Printer()
            listing = "\n".join(printer.function(self.function))
            names = ", ".join(sorted(map(printer.name, origins)))
            place = next(printer.statement(statement)) if statement else "the end of a body"
            raise MalformedIR(f"{complaint} ({names}), at\n  {place}\nin\n{listing}")

    def body(self, body: ir.Body) -> Origins:
        """Checks a body, and returns what it consumes."""
        ended: set[Var] = set()
        for statement in body.statements:
            self.forbid(self.aliases.reads(statement) & ended, "used after consumption", statement)
            consumes = self.aliases.consumes(statement)
            self.forbid(consumes & self.read_only, "a read-only array is consumed", statement)
            self.statement(statement, consumes)
            ended |= consumes
        self.forbid(self.aliases.origins_of(body.results) & ended, "used after consumption", None)
        return frozenset(ended)

    def statement(self, statement: ir.Statement, consumes: Origins) -> None:
        match statement.op:
            case ir.Update(value=value):
                overlap = consumes & self.aliases.origins(value)
                self.forbid(overlap, "an array is written into itself", statement)
            case ir.If(then=then, otherwise=otherwise):
                self.body(then)
                self.body(otherwise)
            case ir.Call(callee, args):
                for k in callee.summary.consumes:
                    self.exclusive(statement, args, k)
            case ir.Loop() as loop:
                self.loop(statement, loop, consumes)
            case ir.Parallel() as parallel:
                self.parallel(statement, parallel, consumes)

    def loop(self, statement: ir.Statement, op: ir.Loop, consumes: Origins) -> None:
        outer = self.aliases.reads(op.body)
        self.forbid(self.body(op.body) & outer, "a loop consumes an outer array", statement)
        self.forbid(consumes & outer, "a loop reads the initial value it consumes", statement)
        for k, param in enumerate(op.state):
            if param in self.aliases.owned:
                self.exclusive(statement, op.initial, k)
                self.exclusive(statement, op.body.results, k)
                shared = self.aliases.origins(op.body.results[k]) & (outer | self.read_only)
                self.forbid(shared, "a loop's next round consumes an outer array", statement)

    def parallel(self, statement: ir.Statement, op: ir.Parallel, consumes: Origins) -> None:
        targets = [array for output in op.outputs for array in output.into]
        for k in range(len(targets)):
            self.exclusive(statement, targets, k)
        lent = self.aliases.origins_of(o.into[0] for o in op.outputs if isinstance(o, ir.InPlace))
        for body in bodies_of(op):
            outer = self.aliases.reads(body).union(body.params) - lent
            self.forbid(self.body(body) & outer, "a body consumes an outer array", statement)
            self.forbid(consumes & outer, "a body reads an array being written", statement)
        for channel in op.channels(statement.results):
            if isinstance(channel.output, ir.Accumulator):
                root = Storage(op.body).root(channel.values[0])
                replaced = frozenset(array for array in channel.output.into if array is not root)
                self.forbid(replaced, "an accumulator has been replaced", statement)

    def exclusive(self, statement: ir.Statement, values: Sequence[Atom], k: int) -> None:
        others = self.aliases.origins_of((*values[:k], *values[k + 1 :]))
        shared = self.aliases.origins(values[k]) & others
        self.forbid(shared, "a consumed array has an alias beside it", statement)
