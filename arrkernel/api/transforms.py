"""`grad`, `vmap` and their kin, with the names and conventions of JAX.

Each gives a `jit` function that applies the transformation while it is traced. So they take
whatever `jit` can trace or call, and compose with each other.
"""

from __future__ import annotations

import copy
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from arrc.tracing import GRAPH, transforms
from arrc.tracing.arguments import Arguments
from arrc.tracing.python.hooks import callee
from arrc.tracing.transforms import Flags
from arrkernel.api.function import Function
from arrkernel.api.jit import Jitted, jit

Fun = Callable[..., Any]
Argnums = int | Sequence[int]

_REMEMBERED_FUNCTIONS = 64
# Stands for an argument that the call leaves out, which is then neither traced nor mapped over.
_ABSENT = "<default>"


class _ByKeyword(NamedTuple):
    """Marks an argument that was passed by keyword, which `vmap` maps over its first axis."""

    value: Any


class _Transformed:
    """`run(function, options, *args, **kwargs)` under the function's own signature.

    `jit` finds what the function captures by way of `__wrapped__`.
    """

    def __init__(self, run: Fun, function: Fun, name: str, *options: Any) -> None:
        if not callable(function):
            raise TypeError(f"`{name}` takes a function, not a {type(function).__name__}")
        self.run, self.__wrapped__, self.options = run, function, options
        inner = getattr(function, "__wrapped__", None)
        self.maps: bool = run is _vmap or (isinstance(inner, _Transformed) and inner.maps)
        self.__name__ = f"{name}_{getattr(function, '__name__', 'function').strip('<>')}"
        self.__doc__ = f"`{name}` of {function!r}."
        try:
            params = inspect.signature(function).parameters.values()
            own = [p if p.default is p.empty else p.replace(default=_ABSENT) for p in params]
            self.__signature__ = inspect.Signature(own)
        except ValueError:  # a function of NumPy's or Python's own
            self.__signature__ = inspect.signature(lambda *args, **kwargs: None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.__signature__.bind(*args, **kwargs)
        count = next((k for k, a in enumerate(args) if not _is_positional(a)), len(args))
        named = dict(zip(list(self.__signature__.parameters)[count:], args[count:])) | kwargs
        given = {
            name: value.value if isinstance(value, _ByKeyword) else value
            for name, value in named.items()
            if not _is_absent(value)
        }
        return self.run(self.__wrapped__, *self.options, args[:count], given)


def _is_absent(arg: Any) -> bool:
    return isinstance(arg, str) and arg == _ABSENT


def _is_positional(arg: Any) -> bool:
    return not (_is_absent(arg) or isinstance(arg, _ByKeyword))


class _Compiled(Jitted):
    """It takes arguments as JAX does: lists of arrays are trees, and keywords stay keywords."""

    def _flatten(self, args: Sequence[Any], lists: frozenset[str]) -> Arguments:
        named = dict(zip(self.__signature__.parameters, args))
        return Arguments(named, self._static, trees=True, lists=lists)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound, params = super()._bind(args, kwargs), self.__signature__.parameters.values()
        if not getattr(self.__wrapped__, "maps", False):
            return bound
        return tuple(
            _ByKeyword(arg) if p.name in kwargs and p.kind is p.POSITIONAL_OR_KEYWORD else arg
            for p, arg in zip(params, bound)
        )


def _compiled(transformed: _Transformed) -> Jitted:
    """It takes its back end and its static parameters from the function, if that is compiled."""
    function = transformed.__wrapped__
    like = function if isinstance(function, Function) else jit(transformed)
    params = transformed.__signature__.parameters
    static = tuple(name for name in getattr(like, "_static", ()) if name in params)
    options = getattr(like, "_options", None) or jit(transformed)._options
    return _Compiled(transformed, like._target, options, static)


def _chosen(
    function: Fun, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Fun, list[Any], Fun]:
    """The function of the chosen arguments, those, and what shapes a tuple as `argnums` is."""
    several = isinstance(argnums, Sequence)
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
    if not all(-len(args) <= k < len(args) for k in numbers):
        GRAPH.get().fail(
            f"`argnums` is {argnums}, but the call has {len(args)} positional arguments"
        )
    if len({k % len(args) for k in numbers}) < len(numbers):
        GRAPH.get().fail(f"`argnums` is {argnums}, which names an argument twice")

    def partial(*chosen: Any) -> Any:
        given = list(map(transforms.private, args))
        for k, value in zip(numbers, chosen):
            given[k] = value
        return callee(function)(*given, **{n: transforms.private(v) for n, v in kwargs.items()})

    return partial, [args[k] for k in numbers], tuple if several else operator.itemgetter(0)


def _value_and_grad(function: Fun, argnums: Argnums, flags: Flags, *call: Any) -> tuple[Any, Any]:
    partial, primals, pick = _chosen(function, argnums, *call)
    value, gradients = transforms.value_and_grad(partial, primals, flags)
    return value, pick(gradients)


def _grad(function: Fun, argnums: Argnums, flags: Flags, *call: Any) -> Any:
    value, gradient = _value_and_grad(function, argnums, flags, *call)
    return (gradient, value[1]) if flags.has_aux else gradient


def _jacobian(function: Fun, argnums: Argnums, flags: Flags, reverse: bool, *call: Any) -> Any:
    partial, primals, pick = _chosen(function, argnums, *call)
    return transforms.jacobian(partial, primals, flags, reverse, pick)


def _vmap(function: Fun, options: tuple[Any, Any, int | None], args: Any, kwargs: Any) -> Any:
    return transforms.vmap(function, args, kwargs, *options)


def _checkpoint(function: Fun, args: Any, kwargs: Any) -> Any:
    return transforms.checkpointed(function, *args, **kwargs)


def grad(
    fun: Fun,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Fun:
    """The gradient of a function that returns one float, by the arguments at `argnums`.

    With `has_aux`, the function returns a pair, and the gradient comes with its second part.
    `holomorphic` promises a complex function that has a complex derivative. With `allow_int`,
    integers get zeros.
    """
    flags = Flags(has_aux, holomorphic, allow_int)
    return _compiled(_Transformed(_grad, fun, "grad", argnums, flags))


def value_and_grad(
    fun: Fun,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Fun:
    """As `grad`, but it gives `(value, gradient)`, which `minimize(..., jac=True)` takes."""
    flags = Flags(has_aux, holomorphic, allow_int)
    return _compiled(_Transformed(_value_and_grad, fun, "value_and_grad", argnums, flags))


def jacrev(
    fun: Fun,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Fun:
    """The Jacobian, of shape `result.shape + argument.shape`, by reverse mode for each result."""
    flags = Flags(has_aux, holomorphic, allow_int)
    return _compiled(_Transformed(_jacobian, fun, "jacrev", argnums, flags, True))


jacobian = jacrev


def jacfwd(fun: Fun, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Fun:
    """As `jacrev`, by forward mode for each input. It is faster if results outnumber inputs."""
    flags = Flags(has_aux, holomorphic)
    return _compiled(_Transformed(_jacobian, fun, "jacfwd", argnums, flags, False))


def hessian(
    fun: Fun, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Fun:
    """The second derivatives, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def vmap(
    fun: Fun,
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Fun:
    """The function applied in parallel along an axis of each argument, with its results stacked.

    `in_axes` is an axis, or one for each positional argument; None passes an argument whole.
    Keyword arguments are mapped over their first axis. No operation here refers to an `axis_name`.
    """
    return _compiled(_Transformed(_vmap, fun, "vmap", (in_axes, out_axes, axis_size)))


def checkpoint(fun: Fun) -> Fun:
    """The same function. Reverse mode through it stores √n states of a loop of n steps, not n."""
    return _compiled(_Transformed(_checkpoint, fun, "checkpoint"))


def _on_trees(function: Fun, run: Fun, has_aux: bool, args: Any, _: Any) -> Any:
    return run(function, *args, has_aux)


@functools.lru_cache(_REMEMBERED_FUNCTIONS)
def _remembered(run: Fun, function: Fun, has_aux: bool) -> Jitted:
    transformed = _Transformed(_on_trees, function, run.__name__, run, has_aux)
    transformed.__signature__ = inspect.signature(lambda *args: None)
    return _compiled(transformed)


def _applied(run: Fun, function: Fun, has_aux: bool, *args: Any) -> Any:
    if GRAPH.get() is not None:
        return run(function, *args, has_aux)
    make = _remembered if getattr(function, "__hash__", None) else _remembered.__wrapped__
    return make(run, function, has_aux)(*args)


def jvp(fun: Fun, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`fun(*primals)`, and how it changes in the direction of `tangents`: forward mode."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("`jvp` takes a tuple of primals and a tuple of tangents, such as `(x,)`")
    return _applied(transforms.jvp, fun, has_aux, tuple(primals), tuple(tangents))


def _as_tree(value: Any, like: Any) -> Any:
    """With tuples where `like` has lists, so that a list of numbers is not taken for an array."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: _as_tree(item, like.get(key)) for key, item in value.items()}
    if isinstance(value, tuple | list) and isinstance(like, tuple | list):
        return (*map(_as_tree, value, like), *value[len(like) :])
    return value


def vjp(fun: Fun, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and a function from its cotangent to a tuple of theirs: reverse mode.

    That function runs `fun` again, on copies of the primals as they are now.
    """
    result, kept = _applied(transforms.evaluate, fun, has_aux, primals), copy.deepcopy(primals)

    def pull_back(cotangent: Any) -> Any:
        cotangent = _as_tree(cotangent, result[0] if has_aux else result)
        return _applied(transforms.pull_back, fun, has_aux, kept, cotangent)

    return (result[0], pull_back, result[1]) if has_aux else (result, pull_back)
