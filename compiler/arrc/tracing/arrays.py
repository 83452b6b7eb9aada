"""NumPy's rules for shapes, on sizes that are symbolic: broadcasting, reshaping and slicing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, LE, LT, MAX, MIN, NE, QUOT, REM, SUB
from arrc.ir.types import FALSE, I64, ONE, TRUE, ZERO, Atom, Const, Scalar, Var, as_var
from arrc.tracing import bounds
from arrc.tracing.graph import Elementwise, Graph, Shape
from arrc.tracing.scalars import Operand, Rule, cast
from arrc.tracing.work import can_fail

# `where` recomputes its operands' elements, if they can fail, from at most this many operations.
MAX_RECOMPUTED_STEPS = 32
MINUS_ONE = Const(I64, -1)


def shown(shape: Shape) -> list[str | Atom]:
    """The parts of a message that spell a shape as Python does."""
    inner = [part for size in shape for part in (", ", size)][1:]
    return ["(", *inner, ",)" if len(shape) == 1 else ")"]


def same_shape(g: Graph, arrays: Sequence[Atom], what: str) -> list[Atom]:
    """The arrays, each checked to have the shape of the first."""
    shape = arrays[0].shape
    if len({len(array.shape) for array in arrays}) > 1:
        ranks = " and ".join(str(len(array.shape)) for array in arrays)
        g.fail(f"{what} must have one shape, but have {ranks} dimensions")
    message = f"{what} must have one shape, but have the shapes ", *shown(shape), " and "
    return [
        g.checked(array, g.all(map(g.equal, shape, array.shape)), *message, *shown(array.shape))
        for array in arrays
    ]


def with_sizes_of(g: Graph, array: Atom, like: Atom) -> Atom:
    """`array`, with the atoms of `like` for those of its sizes that are known to equal them."""
    shape = tuple(b if g.equal(b, a) == TRUE else a for a, b in zip(array.shape, like.shape))
    return with_shape(g, array, shape)


def with_shape(g: Graph, array: Atom, shape: Shape) -> Atom:
    """`array`, with other atoms for sizes that are equal."""
    return array if shape == array.shape else g.emit(ir.Reshape(as_var(array), shape))


def in_bounds(g: Graph, index: Atom | ir.Checked, size: Atom) -> Atom:
    """A position that has passed its check."""
    if not isinstance(index, ir.Checked):
        return index
    i = index.position
    inside = g.all([g.formula(LE, ZERO, i), g.formula(LT, i, size)])
    return g.checked(i, inside, "index [", i, "] is out of bounds for an axis of size ", size)


# Broadcasting


def _broadcast_size(g: Graph, a: Atom, b: Atom) -> Atom:
    if b == ONE or g.equal(a, b) == TRUE:
        return a
    return g.select(g.equal(a, ONE), b, a)


def _broadcast_shape(g: Graph, a: Shape, b: Shape) -> Shape:
    common = min(len(a), len(b))
    leading = a[: len(a) - common] + b[: len(b) - common]
    pairs = zip(a[len(a) - common :], b[len(b) - common :])
    return (*leading, *(_broadcast_size(g, *pair) for pair in pairs))


def elementwise(g: Graph, rule: Rule, operands: Sequence[Atom]) -> Atom:
    """As `broadcast`, for a rule that gives scalars. It keeps the rule for `where`."""
    if not any(operand.shape for operand in operands):
        return rule(*operands)
    known = len(g.nodes)
    result = broadcast(g, rule, operands)
    steps = [g.elementwise[operand].steps for operand in operands if operand in g.elementwise]
    made = (node.statement for node in g.nodes[known:])
    partial = steps or any(not each.results[0].shape and can_fail(each.op) for each in made)
    if partial and sum(steps) < MAX_RECOMPUTED_STEPS:
        g.elementwise[result] = Elementwise(rule, tuple(operands), g.span, 1 + sum(steps))
    return result


def broadcast_shape(g: Graph, shapes: Iterable[Shape]) -> Shape:
    shape: Shape = ()
    for each in shapes:
        shape = _broadcast_shape(g, shape, each)
    return shape


def reader(g: Graph, array: Atom, shape: Shape, *message: str | Atom) -> Callable[[Shape], Atom]:
    """The element at each index of an array that is broadcast to `shape`."""
    sizes = zip(shape[len(shape) - len(array.shape) :], array.shape)
    full = [FALSE if n == ONE else g.equal(size, n) for size, n in sizes]
    fits = (g.either(f, g.equal(n, ONE)) for f, n in zip(full, array.shape) if f != TRUE)
    array = g.checked(array, g.all(fits), *message)

    def element(index: Shape) -> Atom:
        last = index[len(index) - len(full) :]
        return g.element(array, [g.select(f, i, ZERO) for f, i in zip(full, last)])

    return element


def readers(g: Graph, arrays: Sequence[Atom]) -> tuple[Shape, list[Callable[[Shape], Atom]]]:
    """The shape to which arrays are broadcast together, and a `reader` for each."""
    shapes = [array.shape for array in arrays if array.shape]
    shape = broadcast_shape(g, shapes)
    listed = [part for each in shapes for part in (" and ", *shown(each))][1:]
    message = "arrays of the shapes ", *listed, " cannot be broadcast together"
    return shape, [reader(g, array, shape, *message) for array in arrays]


def broadcast(g: Graph, rule: Rule, operands: Sequence[Atom]) -> Atom:
    """`rule` on the elements of operands that are broadcast together."""
    shape, reads = readers(g, operands)
    return g.nest(shape, lambda *index: [rule(*(read(index) for read in reads))])[0]


def broadcast_to(g: Graph, array: Atom, shape: Shape) -> Atom:
    """As in an assignment, the array may have more axes, if those in front have size 1."""
    message = "the shape ", *shown(array.shape), " cannot be broadcast to ", *shown(shape)
    if extra := array.shape[: max(0, len(array.shape) - len(shape))]:
        fits = g.all(g.equal(size, ONE) for size in extra)
        array = g.element(g.checked(array, fits, *message), [ZERO] * len(extra))
    if len(array.shape) == len(shape) and g.all(map(g.equal, shape, array.shape)) == TRUE:
        return with_shape(g, array, shape)
    read = reader(g, array, shape, *message)
    return g.nest(shape, lambda *index: [read(index)])[0]


def unravelled(g: Graph, position: Atom, shape: Shape) -> Shape:
    """The index of the element at a position in row-major order."""
    index: Shape = ()
    for size in shape[:0:-1]:
        divisor = g.formula(MAX, size, ONE)
        position, index = (
            g.apply(QUOT, position, divisor),
            (g.apply(REM, position, divisor), *index),
        )
    return (position, *index) if shape else ()


def converted(g: Graph, operand: Operand, type: Scalar) -> Atom:
    if operand.atom.scalar is type:
        return operand.atom
    return elementwise(g, lambda x: cast(g, Operand(x, operand.weak), type), [operand.atom])


def apply_as(g: Graph, rule: Rule, operands: Sequence[Operand], types: Sequence[Scalar]) -> Atom:
    """`rule` on operands that are cast first: a scalar once, an array element by element."""
    atoms = [o.atom if o.atom.shape else cast(g, o, type) for o, type in zip(operands, types)]

    def on_elements(*elements: Atom) -> Atom:
        return rule(*(cast(g, Operand(x), type) for x, type in zip(elements, types)))

    return elementwise(g, on_elements, atoms)


def where(g: Graph, condition: Atom, then: Atom, otherwise: Atom) -> Atom:
    """Picks elements. Those that can fail, such as quotients, are computed only if picked."""

    def pick(p: Atom, a: Atom, b: Atom) -> Atom:
        return g.choose(p, [a], [b])[0]

    def inputs_of(array: Atom) -> list[Atom]:
        definition = g.elementwise.get(array)
        return (
            [x for each in definition.operands for x in inputs_of(each)] if definition else [array]
        )

    if then not in g.elementwise and otherwise not in g.elementwise:
        return elementwise(g, pick, [condition, then, otherwise])
    inputs = list(dict.fromkeys([condition, *inputs_of(then), *inputs_of(otherwise)]))

    def guarded(*elements: Atom) -> Atom:
        known, span = dict(zip(inputs, elements)), g.span

        def element(array: Atom) -> Atom:
            if array not in known:
                definition = g.elementwise[array]
                operands = list(map(element, definition.operands))
                g.span = definition.span
                known[array], g.span = definition.rule(*operands), span
            return known[array]

        return pick(*map(element, (condition, then, otherwise)))

    return elementwise(g, guarded, inputs)


# Other shapes for the same elements


def flat(g: Graph, array: Atom) -> Var:
    if not array.shape:
        return g.emit(ir.Replicate(ONE, array))
    if len(array.shape) == 1:
        return as_var(array)
    return g.emit(ir.Reshape(as_var(array), (g.product(array.shape),)))


def reshape(g: Graph, array: Atom, sizes: Shape) -> Atom:
    """One size may be the constant -1, and is then inferred."""
    total = g.product(array.shape)
    if sizes.count(MINUS_ONE) > 1:
        g.fail("only one size can be -1")
    given = g.product(tuple(g.size(size) for size in sizes if size != MINUS_ONE))
    inferred = total if given == ONE else g.formula(QUOT, total, g.formula(MAX, given, 1))
    shape = tuple(inferred if size == MINUS_ONE else g.size(size) for size in sizes)
    message = "an array of shape ", *shown(array.shape), " cannot be reshaped to ", *shown(sizes)
    elements = g.checked(flat(g, array), g.equal(total, g.product(shape)), *message)
    return g.emit(ir.Reshape(as_var(elements), shape)) if shape else g.element(elements, [ZERO])


def transpose(g: Graph, array: Atom, order: Sequence[int]) -> Atom:
    if list(order) == sorted(order):
        return array
    return g.emit(ir.Transpose(as_var(array), tuple(order)))


def whole(size: Atom) -> ir.Slice:
    return ir.Slice(ZERO, size, ONE)


def _slice_in_bounds(g: Graph, n: Atom, start: Atom | None, stop: Atom | None) -> ir.Slice | None:
    """A slice that varies with a loop's counter, and is proved to need no clamping."""
    given = [bound for bound in (start, stop) if bound]
    if not given or all(map(g.assumptions.example, (n, *given))):
        return None
    first, last = (
        g.plus(n, bound) if isinstance(bound, Const) and bound.value < 0 else bound
        for bound in (start or ZERO, stop or n)
    )
    if not all(bounds.at_most(g, *pair) for pair in pairwise((ZERO, first, last, n))):
        return None
    return ir.Slice(first, bounds.atom_of(g, bounds.affine(g, last) - bounds.affine(g, first)), ONE)


def slice_of(g: Graph, n: Atom, start: Atom | None, stop: Atom | None, step: Atom) -> ir.Slice:
    """Python's slice of `n` positions: a negative bound counts from the end, and both clamp."""
    if step == ONE and (proved := _slice_in_bounds(g, n, start, stop)):
        return proved
    f = g.formula
    step = g.checked(step, f(NE, step, ZERO), "a slice's step cannot be zero")
    backwards = g.assumptions.settle(f(LT, step, ZERO))
    low = g.select(backwards, MINUS_ONE, ZERO)
    high = g.select(backwards, f(SUB, n, ONE), n)

    def bound(given: Atom | None, default: Atom) -> Atom:
        if given is None:
            return default
        from_end = f(MAX, f(ADD, n, given), low)
        return g.select(f(LT, given, ZERO), from_end, f(MIN, given, high))

    first = bound(start, g.select(backwards, high, low))
    last = bound(stop, g.select(backwards, low, high))
    if start is None and stop is None and isinstance(step, Const) and abs(step.value) == 1:
        return ir.Slice(first, n, step)
    if isinstance(start, Const) and start.value >= 0 and backwards == FALSE:
        first = start  # past the end, it leaves nothing anyway
    gap = g.minus(last, first)
    if step != ONE:
        inwards = g.select(backwards, f(ADD, gap, ONE), f(SUB, gap, ONE))
        any_left = g.select(backwards, f(LT, gap, ZERO), f(LT, ZERO, gap))
        gap = g.select(any_left, f(ADD, f(QUOT, inwards, step), ONE), ZERO)
    return ir.Slice(first, f(MAX, gap, ZERO), step)


def along_last(g: Graph, array: Atom, part: Atom | ir.Slice) -> Atom:
    """Indexes the innermost axis, within its bounds."""
    return g.index(array, *map(whole, array.shape[:-1]), part)


def reverse(g: Graph, array: Atom) -> Atom:
    return along_last(g, array, slice_of(g, array.shape[-1], None, None, MINUS_ONE))


def keep(g: Graph, arrays: Sequence[Atom], wanted: Rule) -> Sequence[Atom]:
    """Vectors of the arrays' elements for which `wanted(flat position, elements)` holds."""
    vectors = [flat(g, array) for array in arrays]

    def body(i: Atom) -> list[Atom]:
        elements = [g.element(vector, [i]) for vector in vectors]
        return [wanted(i, elements), *elements]

    block = g.body([Var(I64, "i")], body)
    return g.parallel(vectors[0].shape, block, [ir.Filter(len(arrays))])[1:]
