"""Random numbers: NumPy itself draws them before each call, and they are arguments of the code.

    for t in range(steps):                  noise = [rng.normal(size=n) for t in range(steps)]
        x += rng.normal(size=n)     ->      for t in range(steps): x += noise[t]

So each call has fresh numbers, and a seeded generator gives just what it gives without `jit`. That
needs the sequence of draws to be known beforehand: data may not decide whether one is made.
"""

from __future__ import annotations

import copy
import itertools
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrc.ir.types import I64, Const, Var, array_of
from arrc.stage import trees
from arrc.tracing import holds_traced
from arrc.tracing.graph import Graph, Scope, current
from arrc.tracing.values import Array, Traced, known, operation, traced
from arrc.values.leaves import element_type

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
MAX_BYTES = 1 << 31

_CONSTRUCTORS = (np.random.default_rng, np.random.RandomState, random.Random)
_GLOBAL = (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]
# Distributions that are a standard one, moved and scaled by these parameters
_SCALED = {"normal": ("standard_normal", ("loc", "scale")), "uniform": ("random", ("low", "high"))}
_HINT = "Draw the numbers beforehand, as an array, and index that."


def is_random(function: Any) -> bool:
    special = (*_CONSTRUCTORS, np.random.seed, np.random.Generator)
    owner = getattr(function, "__self__", None)
    return isinstance(owner, GENERATORS) or any(function is each for each in special)


def state_of(generator: Any) -> str:
    if isinstance(generator, random.Random):
        return repr(generator.getstate())
    state = getattr(generator, "bit_generator", None) or generator._bit_generator
    return repr(trees.map_leaves(lambda part: np.asarray(part).tolist(), state.state))


def states_of(objects: Iterable[Any]) -> dict[Any, str]:
    """Of the global generators, and those among some objects."""
    found = (each for each in (*_GLOBAL, *objects) if isinstance(each, GENERATORS))
    return {generator: state_of(generator) for generator in found}


@dataclass(frozen=True, slots=True)
class Draw:
    """A call inside `loops` of these lengths. It fills `input`, or has `made` a generator."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    loops: tuple[tuple[Scope, int], ...]
    input: Var | None = None
    made: Any = None


def _loops(g: Graph) -> tuple[tuple[Scope, int], ...]:
    found, scope = [], g.scope
    while scope.parent:
        count = scope.loop and g.assumptions.specialise(scope.loop[1])
        if not count:
            g.fail("data decides whether or how often these random numbers are drawn", _HINT)
        found.append((scope, max(0, count.value)))
        scope = scope.parent
    return tuple(reversed(found))


@operation
def draw(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Notes a call of a generator's method, or of a function that makes or seeds one."""
    g, name, owner = current(), function.__name__, getattr(function, "__self__", None)
    if g.draws is None:
        g.fail("only a function that Python calls can draw random numbers", _HINT)
    if name == "shuffle" and args and type(args[0]) is np.ndarray:
        args = (traced(args[0]), *args[1:])
    if holds_traced((args, kwargs)) and (result := _from_data(owner, name, args, kwargs)):
        return result[0]
    if name in ("shuffle", "spawn", "Generator", "get_state", "getstate") or "out" in kwargs:
        g.fail(f"`{name}` is not available under `jit`", _HINT)
    loops, (args, kwargs) = _loops(g), trees.map_leaves(_concrete, (args, kwargs))
    if function in _CONSTRUCTORS:
        made = function(*args, **kwargs)
        g.draws.append(Draw(function, args, kwargs, loops, made=made))
        g.generators[made] = state_of(made)
        return made
    if name == "seed":
        return g.draws.append(Draw(function, args, kwargs, loops))
    if owner not in g.generators:
        g.fail("`jit` cannot tell where this generator comes from", "Pass it as an argument.")
    sample = getattr(copy.deepcopy(owner), name)(*args, **kwargs)
    data = np.asarray(sample)
    shape = (*(count for _, count in loops), *data.shape)
    if math.prod(shape) * data.itemsize > MAX_BYTES:
        g.fail(f"the random numbers of one call take more than {MAX_BYTES >> 30} GiB")
    scalar = element_type(data.dtype, "the sample")
    var = Var(array_of(scalar, tuple(Const(I64, n) for n in shape)), "random")
    g.draws.append(Draw(function, args, kwargs, loops, var))
    counters = [scope.loop[0] for scope, _ in loops if scope.loop]
    return Traced(g.element(var, counters), weak=type(sample) in (int, float))


def _from_data(owner: Any, name: str, args: Any, kwargs: Any) -> tuple[Any] | None:
    """A draw from an array, or with parameters that data decides, as NumPy itself makes it."""
    if not isinstance(owner, np.random.Generator | np.random.RandomState):
        return None
    if name in ("choice", "permutation", "shuffle") and args and np.ndim(a := args[0]):
        if not isinstance(a, Array) or "axis" in kwargs:
            return None
        if name == "shuffle":
            a[...] = a[draw(owner.permutation, a.shape[0])]
            return (None,)
        return (a[draw(getattr(owner, name), a.shape[0], *args[1:], **kwargs)],)
    if name not in _SCALED:
        return None
    standard, names = _SCALED[name]
    given = (
        {names[0]: 0.0, names[1]: 1.0, "size": None} | dict(zip((*names, "size"), args)) | kwargs
    )
    first, second, size = (given[key] for key in (*names, "size"))
    first, second = (traced(x).astype(float) for x in (first, second))
    width = second if name == "normal" else second - first
    shape = (first + second).shape
    result = first + width * draw(
        getattr(owner, standard), (shape or None) if size is None else size
    )
    if name == "normal":
        message = "the scale of a normal distribution cannot be negative"
        result = Traced(current().checked(result._atom, (~(width < 0).any())._atom, message))
    return (Traced(result._atom, weak=True) if size is None and not shape else result,)


def _concrete(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_concrete, value))
    if isinstance(value, Array) and (
        value.ndim or not current().assumptions.specialise(value.real._atom)
    ):
        current().fail("data cannot give the parameters of this distribution", _HINT)
    return value.copy() if isinstance(value, np.ndarray) else known(value)


def surviving(g: Graph) -> list[Draw]:
    """The draws of the tracings of loops that have become code."""
    return [each for each in g.draws or () if all(scope.is_kept for scope, _ in each.loops)]


def replay(draws: Sequence[Draw], generators: dict[Any, Any]) -> list[Any]:
    """The inputs for one call. `generators` has this call's in place of those that were traced."""
    inputs = {
        each.input: np.empty([n.value for n in each.input.shape], each.input.scalar.dtype)  # type: ignore[union-attr]
        for each in draws
        if each.input
    }

    def make(each: Draw, index: tuple[int, ...]) -> None:
        owner, function = getattr(each.function, "__self__", None), each.function
        if isinstance(owner, GENERATORS) and owner in generators:
            function = getattr(generators[owner], function.__name__)
        result = function(*each.args, **each.kwargs)
        if each.input:
            inputs[each.input][index] = result
        elif each.made:
            generators[each.made] = result

    def run(draws: Sequence[Draw], index: tuple[int, ...]) -> None:
        depth = len(index)
        for loop, group in itertools.groupby(draws, lambda each: each.loops[depth : depth + 1]):
            inner = list(group)
            for each in () if loop else inner:
                make(each, index)
            for k in range(loop[0][1] if loop else 0):
                run(inner, (*index, k))

    run(draws, ())
    return [array[()] for array in inputs.values()]
