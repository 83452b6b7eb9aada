"""Operations that make arrays, map over them and rearrange them."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from arrc.ir.types import Atom
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Shape, current
from arrc.tracing.ops.lambdas import invoke
from arrc.tracing.values import (
    Traced,
    atoms,
    described,
    operation,
    positions,
    traced,
    wrapped,
)

Lambda = Callable[..., Any]

All = builtins.slice(None)


def columns(array: Any, what: str = "the arrays of a tuple") -> list[Atom]:
    """The parts of an array whose elements may be tuples."""
    parts = atoms(array)
    if not parts:
        current().fail("an array is needed here, not an empty tuple")
    return arrays.same_shape(current(), parts, what)


def element_at(array: Any, parts: Sequence[Atom], index: Sequence[Atom]) -> Any:
    return wrapped(array, (current().element(part, index) for part in parts))


class _Position(Traced):
    """An index for one axis: an integer, which can also be taken apart as a tuple of one."""

    __slots__ = ()

    def __len__(self) -> int:
        return 1

    def __getitem__(self, key: Any) -> Any:
        return (self,)[key] if type(key) is int else super().__getitem__(key)


def index_value(index: Sequence[Atom]) -> Any:
    """An index as a lambda gets it: an integer for one axis, else a tuple."""
    return _Position(index[0]) if len(index) == 1 else tuple(builtins.map(Traced, index))


def tabulated(space: Shape, body: Callable[[Shape], Any]) -> Any:
    """The array of `body(index)`."""
    element: Any = None

    def results(*index: Atom) -> list[Atom]:
        nonlocal element
        element = body(index)
        return atoms(element)

    made = current().nest(space, results)
    return wrapped(element, made)


def _shape(given: Any) -> Shape:
    return tuple(builtins.map(current().size, positions(given, "a size")))


@operation
def use(array: Any) -> Any:
    """A NumPy array as a traced one. Its contents are copied when the function is traced."""
    return trees.map_leaves(traced, array)


@operation
def unit(value: Any) -> Any:
    """The array of rank 0 that holds a scalar, which is that scalar."""
    if any(atom.shape for atom in atoms(value)):
        current().fail(f"a scalar is needed here, not {described(value)}")
    return use(value)


@operation
def the(array: Any) -> Any:
    """The scalar in an array of rank 0, which is that array."""
    return unit(array)


@operation
def generate(shape: Any, f: Lambda) -> Any:
    """The array with `f(index)` at each index. `f` takes a tuple, or an integer for each axis."""
    return tabulated(_shape(shape), lambda index: invoke(f, index_value(index)))


@operation
def fill(shape: Any, value: Any) -> Any:
    """The array with `value` at each index."""
    value = use(value)
    return tabulated(_shape(shape), lambda _: value)


@operation
def shape(array: Any) -> tuple[Any, ...]:
    """The size of each axis."""
    return tuple(Traced(columns(array)[0]).shape)


@operation
def size(array: Any) -> Any:
    """The number of elements."""
    return Traced(columns(array)[0]).size


@operation
def reshape(shape: Any, array: Any) -> Any:
    """The same elements, in row-major order, in another shape. One size may be -1."""
    return trees.map_leaves(lambda part: traced(part).reshape(shape), array)


@operation
def transpose(array: Any) -> Any:
    """The array with its axes in reverse order."""
    return trees.map_leaves(lambda part: traced(part).T, array)


@operation
def replicate(axes: Any, array: Any) -> Any:
    """Repeats an array along new axes: `replicate((2, All, 3), xs)` has the shape `(2, n, 3)`.

    A number is the size of a new axis, and `All` stands for one of the array's. Those that are left
    over go where `...` stands, or else last.
    """
    parts = columns(array)
    old = parts[0].shape
    spec = list(axes) if isinstance(axes, tuple | list) else [axes]
    kept = sum(isinstance(axis, builtins.slice) for axis in spec)
    if kept > len(old):
        current().fail(f"`All` stands for {kept} axes, but the array has {len(old)}")
    at = next((k for k, axis in enumerate(spec) if axis is ...), len(spec))
    spec[at : at + 1] = [All] * (len(old) - kept)
    own = [k for k, axis in enumerate(spec) if isinstance(axis, builtins.slice)]
    space = tuple(old[own.index(k)] if k in own else _shape([n])[0] for k, n in enumerate(spec))
    return tabulated(space, lambda index: element_at(array, parts, [index[k] for k in own]))


@operation
def slice(array: Any, index: Any) -> Any:
    """`array[index]`, also for an array of tuples: `slice(matrix, (All, 2))` is a column."""
    return trees.map_leaves(lambda part: traced(part)[index], array)


@operation
def zip(*arrays: Any) -> tuple[Any, ...]:
    """An array of tuples, which is a tuple of arrays that have one shape."""
    return tuple(wrapped(arrays, columns(arrays, "the arrays of `zip`")))


@operation
def unzip(array: Any) -> Any:
    """The arrays of an array of tuples, which is that tuple."""
    if trees.children(array) is None:
        current().fail(f"an array of tuples is needed here, not {described(array)}")
    return use(array)


@operation
def map(f: Lambda, array: Any) -> Any:
    """`f` of every element, whatever the rank."""
    return zip_with(f, array)


@operation
def imap(f: Lambda, array: Any) -> Any:
    """`f(index, element)` for every element."""
    parts = columns(_data(f, array))
    return tabulated(
        parts[0].shape, lambda index: invoke(f, index_value(index), element_at(array, parts, index))
    )


@operation
def zip_with(f: Lambda, *arrays: Any) -> Any:
    """`f` of the elements at each index of any number of arrays, which must have one shape."""
    parts = columns(_data(f, arrays), "the arrays of `zip_with`")
    return tabulated(parts[0].shape, lambda index: invoke(f, *element_at(arrays, parts, index)))


def _data(f: Lambda, array: Any) -> Any:
    """`array`, unless it has changed places with the function."""
    if not callable(f):
        invoke(f)
    return array


@operation
def backpermute(shape: Any, f: Lambda, array: Any) -> Any:
    """The array of this shape that has `array[f(index)]` at each index."""
    source = use(array)

    def read(index: Shape) -> Any:
        return slice(source, tuple(builtins.map(Traced, target_of(f, index, source))))

    return tabulated(_shape(shape), read)


def target_of(f: Lambda, index: Shape, array: Any) -> Shape:
    """`f(index)`, as an index into `array`."""
    target, rank = positions(invoke(f, index_value(index))), len(atoms(array)[0].shape)
    if len(target) != rank:
        current().fail(f"the function gives {len(target)} indices for an array of {rank} axes")
    return target
