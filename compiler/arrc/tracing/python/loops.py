"""`for` and `while` on traced values. A loop stays a loop, and its state is found by iteration.

    for i in range(n):              (s, a) = loop (s, a) for i < n do
        s += a[i]           ->          let s = s + a[i]
        a[i] = s                        in (s, a with [i] = s)

The body is traced, and what it has changed becomes state; that is repeated until the state's types
and sizes stop changing. A loop in which a variable changes its type has its first iterations
peeled. One of constant length in a lambda of `ops` is unrolled. So is one that needs
Python in each iteration, if its length is known.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, LT, SUB
from arrc.ir.traverse import Substitution
from arrc.ir.types import BOOL, FALSE, I64, ONE, TRUE, ZERO, Atom, Const, Var, array_of
from arrc.tracing import GRAPH, arrays
from arrc.tracing.graph import Graph, current
from arrc.tracing.python.branches import both, choose, negate, truth
from arrc.tracing.python.heap import variables_of
from arrc.tracing.python.iteration import ENDLESS, Items, items_of, shifted
from arrc.tracing.python.joins import Join, Mismatch, Phi
from arrc.tracing.python.jumps import LEAVE
from arrc.tracing.python.lists import retrace_with_array
from arrc.tracing.python.parallel import run_in_parallel
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import operand, operation

# A loop of constant length is unrolled up to the first length; up to the second, if its integers
# may overflow. Past the third, a loop that cannot stay one is refused.
SHORT, _SHORT_FOR_INTEGERS, MAX_UNROLLED = 3, 100, 10_000
_MAX_PEELED = 2
# A list that a longer loop changes becomes an array, so that the loop can stay one.
_SHORT_FOR_LISTS = 16


def _staying(body: Any) -> Callable[[], Any]:
    """The test that no `break` or `return` has happened."""
    flag = variables_of(body).get(LEAVE)
    return lambda: negate(flag.get()) if flag else True


def _unrolled(items: Any, body: Callable[[Any], None], dead: Sequence[str]) -> None:
    staying = _staying(body)
    for item in items:
        choose(staying(), lambda: body(item), lambda: None, dead)  # noqa: B023
        if staying() is False:
            break


def for_loop(iterable: Any, body: Callable[[Any], None], dead: Sequence[str]) -> None:
    if GRAPH.get() is None:
        return _unrolled(iterable, body, dead)
    return _for_loop(iterable, body, dead)


@operation
def _for_loop(iterable: Any, body: Callable[[Any], None], dead: Sequence[str]) -> None:
    if (items := items_of(iterable)) is None:
        _unrolled(iterable, body, dead)
        return
    before = [each.rows for each in items.lists]
    _counted_loop(items, body, dead)
    if any(each.rows is not rows for each, rows in zip(items.lists, before)):
        current().fail("this loop changes the list that it runs over", "Use `while` and an index.")


def _counted_loop(items: Items, body: Callable[[Any], None], dead: Sequence[str]) -> None:
    g, staying = current(), _staying(body)

    def step(items: Items, k: Atom) -> Any:
        body(items.item(k))
        return staying()

    for peeled in range(_MAX_PEELED + 1):
        unrolls = g.plan.unrolls or not g.scope.from_end
        if isinstance(items.count, Const) and (items.count.value <= SHORT or unrolls):
            break
        loop = _Loop(g, [body], dead, items.count)
        loop.can_peel = g.assumptions.example(items.count) is not None
        if not (loop.heap.traced or items.is_traced):
            break
        try:
            return loop.run(partial(step, items), staying())
        except Exception as error:
            loop.undo()
            if isinstance(error, Mismatch) and peeled < _MAX_PEELED and loop.runs() == TRUE:
                _unrolled([items.item(ZERO)], body, dead)
                items = shifted(items)
                continue
            count = g.assumptions.specialise(items.count)
            if count is None or count.value > _SHORT_FOR_LISTS:
                retrace_with_array(g, error)
            if count == ENDLESS:
                for item in items:
                    body(item)
                    if (going := staying()) is False:
                        return None
                    if going is not True:
                        break
            if count is None or count.value > MAX_UNROLLED:
                raise
            items = Items(count, items.item, items.is_traced)
            break
    return _unrolled(items, body, dead) if staying() is not False else None


def while_loop(test: Callable[[], Any], body: Callable[[], None], dead: Sequence[str]) -> None:
    staying = _staying(body)

    def step(_: object = None) -> Any:
        body()
        return both(staying(), lambda: truth(test()))

    going = truth(test())
    if GRAPH.get() is not None and going is not False:
        going = _while_loop([test, body], dead, step, going)
    while going:
        going = step()


@operation
def _while_loop(parts: list[Any], dead: Sequence[str], step: Callable[..., Any], going: Any) -> Any:
    """Returns whether Python has to go on with the loop."""
    g, count = current(), 0
    while going is not False:
        loop = _Loop(g, parts, dead, None)
        loop.can_peel = going is True
        if going is True and not loop.heap.traced:
            return True
        try:
            return loop.run(step, going)
        except Exception as error:
            loop.undo()
            retrace_with_array(g, error)
            peeling = isinstance(error, Mismatch) and count < _MAX_PEELED
            while going is True and count < MAX_UNROLLED:
                going, count = step(), count + 1
                if peeling:
                    break
            else:
                if going is not False:
                    raise
    return False


class _Loop(Join):
    """`varying` has the axes whose sizes change; those of one class stay equal to each other."""

    is_loop = True

    def __init__(self, g: Graph, parts: list[Any], dead: Sequence[str], count: Atom | None) -> None:
        super().__init__(g, parts, dead)
        self.count, self.counter = count, Var(I64, "i")
        self.varying: dict[tuple[Phi, int], Hashable] = {}
        if count:
            g.last_values[self.counter] = g.formula(SUB, count, ONE)

    def runs(self) -> Atom:
        assert self.count
        return self.g.assumptions.settle(self.g.formula(LT, ZERO, self.count))

    def run(self, step: Callable[[Atom], Any], going: Any) -> None:
        """`step(counter)` does an iteration, and says whether there may be another."""
        g, first_access, first_node = self.g, len(self.g.accesses), len(self.g.nodes)
        overflows = g.memo.get("overflows")
        body = self._trial(step)
        if self.count and going is True and self.never_leaves and not self.phis():
            accesses = g.accesses[first_access:]
            del g.accesses[first_access:]
            if run_in_parallel(self, self.counter, self.count, step, accesses, first_node):
                return None
            g.accesses += accesses
        while body is None:
            del g.accesses[first_access:]
            body = self._trial(step)
        short = isinstance(self.count, Const) and self.count.value <= _SHORT_FOR_INTEGERS
        if short and g.memo.get("overflows") != overflows:
            raise TracingError("the integers in this loop may need more than 64 bits", g.span)
        draws = any(scope is self.scope for each in g.draws or () for scope, _ in each.loops)
        if draws and not (self.never_leaves and going is True):
            g.fail("data decides how often this loop draws random numbers", "Draw them before it.")
        self.scope.is_kept = True
        return self._emit(body, operand(going).atom)

    def _classes(self) -> dict[Hashable, tuple[Phi, int]]:
        return {key: axis for axis, key in self.varying.items()}

    def _trial(self, step: Callable[[Atom], Any]) -> ir.Body | None:
        """The body, unless it shows that the state has to change."""
        g, phis = self.g, self.phis()
        sizes = {key: Var(I64) for key in self._classes()}

        def parameter(phi: Phi) -> Var:
            assert phi.type
            own = enumerate(phi.shape(g, 0))
            shape = tuple(sizes.get(self.varying.get((phi, k)), n) for k, n in own)
            return Var(array_of(phi.type, shape))

        state = [*map(parameter, phis), *(Var(b.initial.type, _name(b)) for b in self.bases())]
        state += [Var(BOOL) for _ in self.tracked()]
        params = (self.counter, Var(BOOL), *sizes.values(), *state)
        before = self._summary()
        self.scope = g.new_scope(params, statement=True)
        self.scope.loop = (self.counter, self.count) if self.count else None
        with g.inside(self.scope):
            self.bind(state)
            start = dict(g.versions)
            going = operand(step(self.counter)).atom
            self.never_leaves = going == TRUE
            widened = self._absorb(start, dict(zip(phis, state)))
            body = None
            if not widened and before == self._summary():
                if self.count:
                    more = g.formula(LT, g.formula(ADD, self.counter, ONE), self.count)
                    going = g.all([going, more])
                ends = [phi.shape(g, 1)[k] for phi, k in self._classes().values()]
                results = self._state(1, [p.shape for p in state], ends, list(sizes.values()))
                body = ir.Body(params, (), (going, *results))
                self.apart = [pair for pair in self.overlaps if self.overlap(pair, 1) == FALSE]
        self.undo()
        return body

    def _summary(self) -> object:
        return self.phis(), dict(self.written), dict(self.overlaps), dict(self.varying)

    def _absorb(self, start: dict[Any, Atom | None], params: dict[Phi, Var]) -> bool:
        """Adds to the state what the body has changed. Returns whether a type has widened."""
        g = self.g
        for slot in [*self.values, *(s for s in self.changes() if s not in self.values)]:
            old = self.values.get(slot, self.heap.slots[slot])
            self.values[slot] = self.joined(slot.name, old, slot.get())
        widened = [phi.widen(g) for phi in self.phis()]
        self.note_writes(start, g.versions)
        self.note_unknown(self.versions)
        for edge in (0, 1):
            self.note_overlaps(edge)
        classes: dict[Hashable, int] = {}
        for phi in self.phis():
            for k, (first, last) in enumerate(zip(phi.shape(g, 0), phi.shape(g, 1))):
                if (phi, k) in self.varying or g.equal(first, last) != TRUE:
                    # A class only splits, so this ends.
                    key = self.varying.get((phi, k), first), first, last
                    self.varying[phi, k] = classes.setdefault(key, len(classes))
        return any(widened)

    def _state(
        self, edge: int, shapes: Sequence[tuple[Atom, ...]], ends: list[Atom], sizes: list[Var]
    ) -> list[Atom]:
        """The state on an edge. `shapes` mention `sizes`, which have the values `ends` there."""
        g, actual = self.g, Substitution(dict(zip(sizes, ends)))
        values = []
        for phi, shape in zip(self.phis(), map(actual.atoms, shapes)):
            values.append(arrays.with_shape(g, phi.atom(g, edge, shape), shape))
        return [*ends, *values, *(base.read(g) for base in self.bases()), *self.conditions(edge)]

    def _emit(self, body: ir.Body, going: Atom) -> None:
        g, classes = self.g, self._classes().values()
        sizes, state = body.params[2 : 2 + len(classes)], body.params[2 + len(classes) :]
        phis, starts_surely = self.phis(), going == TRUE
        retyped = any(not p.weak and type(p.edges[0]) in (int, float) for p in phis)
        # Those that every iteration sets, such as the flag of a variable that gets its value here
        flags = [s for s, p in self.values.items() if isinstance(p, Phi) and p.edges[1] is True]
        flags = [slot for slot in flags if self.values[slot].type is BOOL]
        runs = self.runs() if self.count and (retyped or self.apart or flags) else going
        if self.count and runs == FALSE:
            return  # the variables keep their types too
        starts = [phi.shape(g, 0)[k] for phi, k in classes]
        initial = self._state(0, [param.shape for param in state], starts, list(sizes))
        if self.count and self.never_leaves and going == TRUE:
            counted = ir.Body((self.counter, *body.params[2:]), (), body.results[1:])
            op = ir.Loop(self.count, None, tuple(initial), counted)
        else:
            going = g.all([going, self.runs()]) if self.count else going
            op = ir.Loop(None, 0, (going, *initial), body)
        results = Substitution(renaming=True).binders(op.state)
        if results:
            g.add(results, op)
        for pair in self.apart if runs == TRUE and going == TRUE and not self.tracked() else ():
            del self.overlaps[pair]
        self.bind(results[len(results) - len(state) :])
        for slot in flags if runs == TRUE and starts_surely else ():
            slot.set(True)


def _name(base: Any) -> str:
    return str(getattr(base.initial, "name", ""))
