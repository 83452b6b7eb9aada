"""Sharing recovery: gives each node of a graph its place in a tree of bodies.

    y = exp(x)                              if p: y = exp x; y * y
    cond(p, y * y, 0)               ->      else: 0

After McDonell, Chakravarty, Keller and Lippmeier, "Optimising Purely Functional GPU Programs".

A node is bound once, in the innermost body that covers all its uses. Two rules amend that.

- Work never sinks into a lambda that it was written outside of, where it would be repeated.
- Work that can fail is *exposed* if that body might not have needed it. It is then bound in each
  of the branches that do need it, even inside a lambda.

Going through the nodes from last to first meets every use before its node. One such sweep finds the
covering bodies; a second makes the copies that exposed work needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile

from arrc.ir import nodes as ir
from arrc.ir.builder import operands
from arrc.ir.traverse import Substitution, bodies_of, map_parts, parts
from arrc.ir.types import Atom, Var
from arrc.tracing.graph import Graph, Node
from arrc.tracing.source_spans import TracingError
from arrc.tracing.work import can_fail, is_heavy

# Every pass recurses on nesting. A chain of `cond`s is cut at the first depth unless it guards work
# that can fail, and refused at the second.
FLAT_DEPTH, MAX_DEPTH = 24, 64
MAX_COPIES = 100_000


@dataclass(eq=False, slots=True)
class _Region:
    """A body to be. Only a lazy branch has a `sibling`; other regions but the root are lambdas.

    It is `certain` if its owner is needed wherever that is bound. In the second sweep, `original`
    is the first sweep's region of which this is a copy.
    """

    parent: _Region | None = None
    owner: Node | None = None
    depth: int = 0
    level: int = 0
    certain: bool = True
    sibling: _Region | None = None
    original: _Region | None = None
    bindings: list[tuple[ir.Statement, list[_Region]]] = field(default_factory=list)

    def outwards(self) -> Iterator[_Region]:
        region: _Region | None = self
        while region:
            yield region
            region = region.parent


def _regions_of(node: Node, place: _Region, certain: bool = True) -> list[_Region]:
    op = node.statement.op
    level = place.level if node.lazy else node.level + 1
    regions = [_Region(place, node, place.depth + 1, level, certain) for _ in bodies_of(op)]
    if node.lazy:
        regions[0].sibling, regions[1].sibling = regions[1], regions[0]
    return regions


def _uses(
    statement: ir.Statement, place: _Region, regions: Sequence[_Region]
) -> Iterator[tuple[Atom, _Region]]:
    """Each atom that a statement needs, with the region in which it does."""
    inner = iter(regions)
    for part in parts(statement.op):
        if isinstance(part, Var):
            yield part, place
        else:
            region = next(inner)
            yield from ((result, region) for result in part.results)
    for result in statement.results:
        yield from ((dim, place) for dim in result.shape if dim not in statement.results)


def _common(a: _Region, b: _Region) -> _Region:
    while a is not b:
        if a.depth < b.depth:
            a, b = b, a
        assert a.parent
        a = a.parent
    return a


def _outermost(regions: Iterable[_Region]) -> list[_Region]:
    """The fewest regions that run just when one of these does: two branches make their parent."""
    found: dict[_Region, None] = {}
    for start in regions:
        for region in start.outwards():
            found[region] = None
            if not (region.sibling in found and region.certain):
                break
    return [r for r in found if not (r.parent and any(a in found for a in r.parent.outwards()))]


def _inside(use: _Region, node: Node) -> list[_Region]:
    """The regions around a use that are, or are in, lambdas that the node was made outside of."""
    return list(takewhile(lambda region: region.level > node.level, use.outwards()))


def _lifted(use: _Region, node: Node) -> _Region:
    """Where a use is once it is moved out of those lambdas."""
    inside = _inside(use, node)
    return (inside[-1].parent if inside else None) or use


class _Placement:
    """The first sweep. `places` holds the nodes that are used at all, from last to first."""

    def __init__(self, graph: Graph, results: Sequence[Atom]) -> None:
        self.graph, self.root = graph, _Region()
        self.places: dict[Node, _Region] = {}
        self.regions: dict[Node, list[_Region]] = {}
        self.exposed: set[Node] = set()
        self.heavy = self._find_heavy()
        self._certain: set[Node] = set()
        self._operands: dict[Node, list[Node]] = {}
        self._needs: dict[Node, list[tuple[_Region, bool]]] = defaultdict(list)
        for node in self._makers(results):
            self._needs[node].append((self.root, True))
        for node in reversed(graph.nodes):
            if node in self._needs:
                graph.merge_equals(node)
                self._place(node, self._needs.pop(node))
        self._find_exposed()

    def _makers(self, atoms: Iterable[Atom]) -> list[Node]:
        return [
            self.graph.makers[a] for a in atoms if isinstance(a, Var) and a in self.graph.makers
        ]

    def _find_heavy(self) -> set[Node]:
        """A `cond` counts as heavy if heavy work might end up in its branches."""
        heavy: set[Node] = set()
        after_heavy: set[Node] = set()
        for node in self.graph.nodes:
            op = node.statement.op
            follows = not after_heavy.isdisjoint(self._makers(operands(op)))
            if is_heavy(op) or (follows and node.lazy):
                heavy.add(node)
            if follows or node in heavy:
                after_heavy.add(node)
        return heavy

    def _place(self, node: Node, needs: list[tuple[_Region, bool]]) -> None:
        lifted = [_lifted(use, node) for use, _ in needs]
        place = reduce(_common, lifted)
        op = node.statement.op
        if isinstance(op, ir.Constant):
            place = self.root
        while node.lazy and place.depth > FLAT_DEPTH and place.parent and place.sibling:
            place = place.parent
        sure = (r for use, certain in needs if certain and (r := self._surely(use, node)))
        certain = place in _outermost(sure)
        if certain:
            self._certain.add(node)
        self.places[node] = place
        self.regions[node] = regions = _regions_of(node, place, certain)
        self._operands[node] = []
        for atom, region in _uses(node.statement, place, regions):
            for maker in self._makers([atom]):
                self._operands[node].append(maker)
                self._needs[maker].append((region, certain or region is not place))

    def guarded(self, use: _Region, node: Node) -> _Region:
        """As `_lifted`, but it keeps the guards that it can.

        Heavy work keeps only those that are the same for every element, as it can float with them.
        """

        def keeps(branch: _Region) -> bool:
            op = branch.owner and branch.owner.statement.op
            assert isinstance(op, ir.If)
            return node not in self.heavy or not self.graph.varies([op.condition], node.level)

        guards = [region for region in _inside(use, node) if region.sibling]
        kept = list(takewhile(keeps, reversed(guards)))
        return kept[-1] if kept else _lifted(use, node)

    def _surely(self, use: _Region, node: Node) -> _Region | None:
        """The region that is sure to need the node because of this use, if there is one."""
        place = self.guarded(use, node)
        for region in use.outwards():
            if region is place:
                return place
            if not region.certain:
                break
        return None

    def _find_exposed(self) -> None:
        failing: set[Node | None] = set()
        for node, place in reversed(self.places.items()):
            after_exposed = not self.exposed.isdisjoint(self._operands[node])
            if after_exposed or node in failing or can_fail(node.statement.op):
                failing.add(place.owner)
                if node not in self._certain:
                    self.exposed.add(node)


class _Binder:
    """The second sweep. Each use of a node that is not `shared` gets a statement of its own."""

    def __init__(self, placement: _Placement, shared: Callable[[Node], bool]) -> None:
        self.placement, self.shared = placement, shared
        self.makers = {var: (node, node.statement) for var, node in placement.graph.makers.items()}
        self.needs: dict[Node, dict[ir.Statement, list[_Region]]] = defaultdict(dict)
        self.repeated: set[ir.Statement] = set()
        self.copies = 0

    def bind_all(self, results: Sequence[Atom]) -> tuple[_Region, ir.Body]:
        root = _Region(original=self.placement.root)
        outline = self.own_body(ir.Body((), (), tuple(results)))
        for result in outline.results:
            self.need(result, root)
        for node in self.placement.places:
            for statement, uses in self.needs.pop(node).items():
                places = self.places_for(node, statement, uses)
                for place in places:
                    self.bind(node, statement, place, copy=len(places) > 1)
        return root, outline

    def places_for(self, node: Node, statement: ir.Statement, uses: list[_Region]) -> list[_Region]:
        if node in self.placement.exposed or statement is not node.statement:
            return _outermost(self.placement.guarded(use, node) for use in uses)
        place = self.placement.places[node]
        copies = (next(r for r in use.outwards() if r.original is place) for use in uses)
        return list(dict.fromkeys(copies))

    def bind(self, node: Node, statement: ir.Statement, place: _Region, copy: bool) -> None:
        if place.depth > MAX_DEPTH:
            raise TracingError(f"this is nested more than {MAX_DEPTH} deep", statement.span)
        op = map_parts(statement.op, self.own, self.own_body)
        statement = ir.Statement(statement.results, op, statement.span)
        if copy:
            self.count_copy(node)
            self.repeated.add(statement)
        regions = _regions_of(node, place)
        for region, original in zip(regions, self.placement.regions[node]):
            region.original = original
        place.bindings.append((statement, regions))
        for atom, region in _uses(statement, place, regions):
            self.need(atom, region)

    def need(self, atom: Atom, region: _Region) -> None:
        if isinstance(atom, Var) and atom in self.makers:
            node, statement = self.makers[atom]
            self.needs[node].setdefault(statement, []).append(region)

    def own(self, var: Var) -> Var:
        node = self.placement.graph.makers.get(var)
        if node is None or self.shared(node):
            return var
        self.count_copy(node)
        original = node.statement
        results = tuple(Var(result.type, result.name) for result in original.results)
        statement = ir.Statement(results, original.op, original.span)
        self.makers.update(dict.fromkeys(results, (node, statement)))
        return results[original.results.index(var)]

    def own_body(self, body: ir.Body) -> ir.Body:
        results = tuple(self.own(r) if isinstance(r, Var) else r for r in body.results)
        return ir.Body(body.params, (), results)

    def count_copy(self, node: Node) -> None:
        self.copies += 1
        if self.copies > MAX_COPIES + len(self.placement.places):
            raise TracingError(
                f"this code needs more than {MAX_COPIES:,} copies of its operations",
                node.statement.span,
                "Work is copied if sharing is off, or if it can fail and several guards use it.",
            )


def recover_sharing(
    graph: Graph, params: Sequence[Var], results: Sequence[Atom], arrays: bool, scalars: bool
) -> tuple[ir.Body, set[Var]]:
    """The function's body, and the variables in it that are copies of guarded work.

    `arrays` and `scalars` say which kinds of node are shared.
    """

    def shared(node: Node) -> bool:
        statement = node.statement
        on_arrays = isinstance(statement.op, ir.Parallel) or any(r.shape for r in statement.results)
        if node.implicit or (arrays if on_arrays else scalars):
            return True
        return not graph.sizes.isdisjoint(statement.results)

    graph.merge_sizes(params)
    results = [graph.assumptions.representative(result) for result in results]
    placement = _Placement(graph, results)
    for node in reversed(placement.places):
        if placement.places[node] is placement.root and node not in placement.exposed:
            graph.raise_if_certain_to_fail(node.statement)
    binder = _Binder(placement, shared)
    root, outline = binder.bind_all(results)
    rename = Substitution(renaming=True)
    repeated: set[Var] = set()

    def fill(outline: ir.Body, region: _Region) -> ir.Body:
        params = rename.binders(outline.params)
        statements = [write(*binding) for binding in reversed(region.bindings)]
        return ir.Body(params, tuple(statements), rename.atoms(outline.results))

    def write(statement: ir.Statement, regions: list[_Region]) -> ir.Statement:
        inner = iter(regions)
        op = map_parts(statement.op, rename.atom, lambda body: fill(body, next(inner)))
        results = rename.binders(statement.results)
        if statement in binder.repeated:
            repeated.update(results)
        return ir.Statement(results, op, statement.span)

    return fill(ir.Body(tuple(params), (), outline.results), root), repeated
