"""Derivatives and `vmap` of Python functions, while a function is being traced.

    value_and_grad(f)(x)       ->      y, x̄ = vjp (p) at x of 1
                                         the traced code of f(p)

The function is traced as a lambda, so what it closes over stays free in the node's body, and the
transformations nest. The conventions are JAX's. Arguments are trees of tuples, lists and dicts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.prims import EQ, NEG
from arrc.ir.types import TRUE, Atom, Const, Var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Graph, current
from arrc.tracing.python.hooks import callee
from arrc.tracing.scalars import Operand
from arrc.tracing.values import Complex, Traced, described, operand, traced
from arrc.tracing.views import Base

Function = Callable[..., Any]


class Flags(NamedTuple):
    """The options that `grad` and the Jacobians share."""

    has_aux: bool
    holomorphic: bool
    allow_int: bool = False


# Trees, in which a list is a container and None has no leaf


class _List(trees.Branch):
    def __init__(self, items: Sequence[Any] | None) -> None:
        self.items = items

    def parts(self) -> Sequence[Any]:
        return self.items or ()

    def with_parts(self, parts: Sequence[Any]) -> _List:
        return _List(None if self.items is None else parts)


def _is_container(value: Any) -> bool:
    return isinstance(value, tuple | list | dict)


def _rebuilt(like: Any, change: Callable[[Any], Any]) -> Any:
    """A container with each item changed."""
    if isinstance(like, dict):
        return {key: change(item) for key, item in like.items()}
    items = [change(item) for item in like]
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)


def _flattened(value: Any) -> Any:
    """The value as one of `trees`, whose leaves are real and traced."""
    if value is None or isinstance(value, list):
        return _List(value and [_flattened(item) for item in value])
    return _rebuilt(value, _flattened) if _is_container(value) else traced(value)


def _plain(tree: Any) -> Any:
    if isinstance(tree, _List):
        return None if tree.items is None else [_plain(item) for item in tree.items]
    return _rebuilt(tree, _plain) if _is_container(tree) else tree


def _operands(tree: Any) -> list[Operand]:
    return [operand(leaf) for leaf in trees.leaves(tree)]


def _built(like: Any, leaves: Iterable[Any]) -> Any:
    return _plain(trees.rebuild(like, leaves))


def _arrays(tree: Any) -> list[Any]:
    """The leaves, but that a complex array is one."""
    parts = None if isinstance(tree, Complex) else trees.children(tree)
    return [tree] if parts is None else [array for part in parts for array in _arrays(part)]


def _with_arrays(like: Any, items: Iterable[Any]) -> Any:
    """Python's containers, structured as `like`, with the items in place of its `_arrays`."""
    supply = iter(items)

    def filled(tree: Any) -> Any:
        if isinstance(tree, Traced | Complex):
            return next(supply)
        if isinstance(tree, _List):
            return None if tree.items is None else list(map(filled, tree.items))
        if isinstance(tree, dict):
            keys = trees.children({key: key for key in tree}) or ()
            return tree | {key: filled(tree[key]) for key in keys}
        return _rebuilt(tree, filled)

    return filled(like)


def _outline(tree: Any) -> Any:
    parts = trees.children(tree)
    keys = sorted(map(str, tree)) if isinstance(tree, dict) else isinstance(tree, Complex)
    return tree.ndim if parts is None else (keys, [_outline(part) for part in parts])


def _conjugated(tree: Any) -> Any:
    """JAX's adjoint of a complex number is the conjugate of the pair of real adjoints."""
    if isinstance(tree, Complex):
        imag = arrays.elementwise(current(), lambda x: current().apply(NEG, x), [tree._imag._atom])
        return Complex(tree._real, Traced(imag))
    if isinstance(tree, _List):
        return tree.with_parts([_conjugated(part) for part in tree.parts()])
    return _rebuilt(tree, _conjugated) if _is_container(tree) else tree


# Lambdas


def _called(function: Function, *args: Any, **kwargs: Any) -> Any:
    """The result as a tree. It fails if the function has reached a `raise`."""
    g = current()
    outer, checks = g.memo["checks"], Base(TRUE, g.scope, None)
    g.memo["checks"] = checks
    try:
        result = callee(function)(*args, **kwargs)
    finally:
        g.memo["checks"] = outer
    if result is None:
        g.fail("the function returns nothing", "Is a `return` missing?")
    passed, tree = checks.read(g), _flattened(result)
    if passed == TRUE:
        return tree
    checked = (g.checked(atom, passed, "a check has failed") for atom, _ in _operands(tree))
    return trees.rebuild(tree, map(Traced, checked))


def private(value: Any) -> Any:
    """An argument whose traced arrays the current lambda may write to, without changing them."""
    if _is_container(value):
        return _rebuilt(value, private)
    return Traced(*operand(value)) if isinstance(value, Traced) else value


def _require_pair(result: Any) -> None:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        current().fail("with `has_aux`, the function must return a pair")


def _zeros(g: Graph, like: Atom) -> Atom:
    return g.nest(like.shape, lambda *_: [Const(like.scalar, 0)])[0]


class _Lambda:
    """A function traced on the floats among `primals`. Of its results, the floats come first."""

    def __init__(self, function: Function, primals: Sequence[Any], has_aux: bool) -> None:
        self.g = g = current()
        self.primals = _flattened(tuple(primals))
        self.inputs = _operands(self.primals)
        self.point = [atom for atom, _ in self.inputs if atom.scalar.is_float]

        def run(*params: Var) -> list[Atom]:
            supply = iter(params)
            leaves = (Traced(next(supply) if a.scalar.is_float else a, w) for a, w in self.inputs)
            self.result = _called(function, *_built(self.primals, leaves))
            if has_aux:
                _require_pair(_plain(self.result))
            self.main = (trees.children(self.result) or ())[0] if has_aux else self.result
            self.outputs = [atom for atom, _ in _operands(self.result)]
            if g.varies((size for atom in self.outputs for size in atom.shape), g.scope.level - 1):
                g.fail("the shape of the function's result depends on the values of its arguments")
            self.own = self.outputs[: len(trees.leaves(self.main))]
            self.floats = [k for k, atom in enumerate(self.own) if atom.scalar.is_float]
            self.order = self.floats + [k for k in range(len(self.outputs)) if k not in self.floats]
            return [self.outputs[k] for k in self.order]

        outer, g.memo["checkpoint"] = g.memo.get("checkpoint"), False
        self.body = g.body([Var(atom.type) for atom in self.point], run)
        self.checkpoint, g.memo["checkpoint"] = g.memo["checkpoint"], outer or g.memo["checkpoint"]

    def emit(self, seeds: Sequence[Atom], reverse: bool) -> tuple[Any, Any]:
        """The function's result, and the derivative as a tree."""
        g, count = self.g, len(self.outputs)
        values = [Var(atom.type) for atom in self.body.results]
        derived = [Var(atom.type) for atom in (self.point if reverse else values)]
        op = ir.Derivative(self.body, tuple(self.point), tuple(seeds), reverse, self.checkpoint)
        g.add([*values, *derived], op)
        result = _built(self.result, (Traced(values[self.order.index(k)]) for k in range(count)))
        supply, like = iter(derived), [a for a, _ in self.inputs] if reverse else self.own
        atoms = [next(supply) if atom.scalar.is_float else _zeros(g, atom) for atom in like]
        return result, trees.rebuild(self.primals if reverse else self.main, map(Traced, atoms))

    def seeds(self, given: Any, like: Any, atoms: Sequence[Atom], what: str) -> list[Atom]:
        """The floats of `given`, which must have the structure and shapes of `like`."""
        g = self.g
        if _outline(given) != _outline(like):
            g.fail(f"{what} must be structured alike: {_shown(like)} and {_shown(given)}")
        pairs = [(a, seed) for a, seed in zip(atoms, _operands(given)) if a.scalar.is_float]
        converted = [(a, arrays.converted(g, seed, a.scalar)) for a, seed in pairs]
        checked = [(a, arrays.same_shape(g, [a, seed], what)[1]) for a, seed in converted]
        return [arrays.with_shape(g, seed, a.shape) for a, seed in checked]


def _shown(tree: Any) -> str:
    return ", ".join(map(described, trees.leaves(tree))) or "nothing"


# The transformations


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool) -> Any:
    traced = _Lambda(function, primals, has_aux)
    atoms, given = [atom for atom, _ in traced.inputs], _flattened(tuple(tangents))
    seeds = traced.seeds(given, traced.primals, atoms, "primals and tangents")
    result, tangent = traced.emit(seeds, reverse=False)
    return (result[0], _plain(tangent), result[1]) if has_aux else (result, _plain(tangent))


def evaluate(function: Function, primals: Sequence[Any], has_aux: bool) -> Any:
    """The function's result. It is given copies, as it is under the transformations."""
    tree = _flattened(tuple(primals))
    result = _plain(_called(function, *_built(tree, (Traced(*each) for each in _operands(tree)))))
    if has_aux:
        _require_pair(result)
    return result


def pull_back(function: Function, primals: Sequence[Any], adjoint: Any, has_aux: bool) -> Any:
    traced = _Lambda(function, primals, has_aux)
    given = _conjugated(_flattened(adjoint))
    seeds = traced.seeds(given, traced.main, traced.own, "the result and its cotangent")
    return _plain(_conjugated(traced.emit(seeds, reverse=True)[1]))


def _require_floats(primals: Sequence[Any], name: str, flags: Flags) -> None:
    for atom, _ in _operands(_flattened(tuple(primals))):
        if not (atom.scalar.is_float or flags.allow_int):
            hint = "Pass floats, such as `3.0` or `x.astype(float)`, or choose others by `argnums`."
            current().fail(
                f"`{name}` needs floats to differentiate by, not {atom.scalar.dtype}", hint
            )


def _require_complex(inputs: Any, outputs: Any) -> None:
    if not all(isinstance(array, Complex) for array in _arrays((inputs, outputs))):
        current().fail("with `holomorphic`, the arguments and the results must be complex")


def value_and_grad(function: Function, primals: Sequence[Any], flags: Flags) -> tuple[Any, Any]:
    _require_floats(primals, "grad", flags)
    traced = _Lambda(function, primals, flags.has_aux)
    if flags.holomorphic:
        _require_complex(traced.primals, traced.main)
    is_number = isinstance(traced.main, Complex if flags.holomorphic else Traced)
    if not is_number or traced.own[0].shape or not traced.floats:
        shown = ["[]" * array.ndim + str(array.dtype) for array in _arrays(traced.main)]
        found = shown[0] if isinstance(traced.main, Traced | Complex) else f"({', '.join(shown)})"
        hint = "Sum it, or use `jacobian`. With `has_aux=True` it may return a pair."
        if isinstance(traced.main, Complex) and not flags.holomorphic:
            hint = "Take its real part, or pass `holomorphic=True`."
        current().fail(f"`grad` needs a function that returns one real float, not {found}", hint)
    seeds = [Const(atom.scalar, value) for atom, value in zip(traced.own, (1, 0))]
    result, adjoints = traced.emit(seeds, reverse=True)
    return result, _plain(_conjugated(adjoints))


def _basis(g: Graph, atoms: Sequence[Atom], chosen: int, at: Sequence[Atom]) -> list[Traced]:
    """Zeros like the atoms, but for a one at that position of the `chosen`."""

    def one_hot(*index: Atom) -> list[Atom]:
        hit = g.all(g.apply(EQ, i, j) for i, j in zip(index, at))
        return [g.convert(hit, atoms[chosen].scalar)]

    parts = [
        g.nest(a.shape, one_hot)[0] if k == chosen else _zeros(g, a) for k, a in enumerate(atoms)
    ]
    return list(map(Traced, parts))


def jacobian(
    function: Function, primals: Sequence[Any], flags: Flags, reverse: bool, pick: Function
) -> Any:
    """A tree like the result, of trees like `pick(primals)`, of the blocks of the Jacobian."""
    g, inputs, has_aux = current(), _flattened(tuple(primals)), flags.has_aux
    _require_floats(primals, "jacobian", flags)
    result = evaluate(function, primals, has_aux)
    outputs = _flattened(result[0] if has_aux else result)
    seeded, derived = (outputs, inputs) if reverse else (inputs, outputs)
    if flags.holomorphic:
        _require_complex(inputs, outputs)
    elif any(isinstance(array, Complex) for array in _arrays(seeded)):
        needs = "`jacrev` needs real results" if reverse else "`jacfwd` needs real arguments"
        g.fail(needs, "Use the real and imaginary parts, or pass `holomorphic=True`.")
    atoms = [atom for atom, _ in _operands(seeded)]

    def slices(k: int) -> list[Any]:
        def one(*at: Atom) -> list[Atom]:
            seed = _built(seeded, _basis(g, atoms, k, at))
            if reverse:
                return [
                    a for a, _ in _operands(_flattened(pull_back(function, primals, seed, has_aux)))
                ]
            return [a for a, _ in _operands(_flattened(jvp(function, primals, seed, has_aux)[1]))]

        blocks, rank = list(g.nest(atoms[k].shape, one)), len(atoms[k].shape)
        if not reverse:
            orders = [[*range(rank, len(b.shape)), *range(rank)] for b in blocks]
            blocks = [arrays.transpose(g, *each) for each in zip(blocks, orders)]
        return _arrays(trees.rebuild(derived, map(Traced, blocks)))

    # Only real parts are seeded, which is all that a holomorphic function needs.
    blocks = [slices(k) for k in range(0, len(atoms), 1 + flags.holomorphic)]
    rows = blocks if reverse else [[b[k] for b in blocks] for k in range(len(_arrays(outputs)))]
    matrix = _with_arrays(outputs, (pick(_with_arrays(inputs, row)) for row in rows))
    return (matrix, result[1]) if has_aux else matrix


def _keys(container: Any) -> Iterable[Any]:
    return container.keys() if isinstance(container, dict) else range(len(container))


def _by_axes(value: Any, axes: Any, change: Callable[[Any, int | None], Any], what: str) -> Any:
    """Changes each array of `value`. `axes` is a tree that may stop at any container of it."""
    if _is_container(axes):
        if not _is_container(value) or set(_keys(value)) != set(_keys(axes)):
            current().fail(
                f"`{what}` is {axes!r}, which does not match the structure of the values"
            )
        order = iter(_keys(value))
        return _rebuilt(value, lambda item: _by_axes(item, axes[next(order)], change, what))
    if _is_container(value):
        return _rebuilt(value, lambda item: _by_axes(item, axes, change, what))
    return None if value is None else change(value, axes)


def vmap(
    function: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    in_axes: Any,
    out_axes: Any,
    axis_size: int | None,
) -> Any:
    g = current()
    sizes: list[Atom] = [] if axis_size is None else [operand(axis_size).atom]

    def to_front(value: Any, axis: int | None) -> Any:
        if axis is None:
            return value
        if not -traced(value).ndim <= axis < traced(value).ndim:
            g.fail(
                f"`vmap` cannot map over axis {axis} of {described(value)}",
                "Give it `in_axes=None`.",
            )
        moved = np.moveaxis(traced(value), axis, 0)
        sizes.extend(atom.shape[0] for atom, _ in _operands(moved))
        return moved

    axes = (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0)
    moved = _by_axes((tuple(args), kwargs), axes, to_front, "in_axes")
    if not sizes:
        g.fail("`vmap` needs an argument to map over, or an `axis_size`")
    count = sizes[0]
    for size in sizes[1:]:
        message = "`vmap` needs one size along the mapped axes, but finds ", sizes[0], " and ", size
        count = g.checked(count, g.equal(sizes[0], size), *message)
    results: list[Any] = []

    def point(i: Atom) -> list[Atom]:
        def row(value: Any, axis: int | None) -> Any:
            if axis is not None:
                return trees.map_leaves(lambda part: Traced(g.element(part._atom, [i])), value)
            return private(value)

        own, named = _by_axes(moved, axes, row, "in_axes")
        results.append(_called(function, *own, **named))
        _by_axes(_plain(results[0]), out_axes, check_whole, "out_axes")
        return [atom for atom, _ in _operands(results[0])]

    def check_whole(value: Any, axis: int | None) -> None:
        if axis is None and g.varies((a for a, _ in _operands(value)), g.scope.level - 1):
            g.fail("`out_axes` is None for a result that depends on a mapped argument")

    def from_front(value: Any, axis: int | None) -> Any:
        return value[0] if axis is None else np.moveaxis(value, 0, axis)

    mapped = g.nest((count,), point)
    return _by_axes(_built(results[0], map(Traced, mapped)), out_axes, from_front, "out_axes")


def checkpointed(function: Function, *args: Any, **kwargs: Any) -> Any:
    """Calls the function, and tells the derivative around it to checkpoint its loops."""
    current().memo["checkpoint"] = True
    return callee(function)(*args, **kwargs)
