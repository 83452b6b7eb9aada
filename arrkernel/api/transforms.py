"""`grad`, `vmap` and their kin, with the names and conventions of JAX.

Each gives a `jit` function that applies the transformation while it is traced. So they take
whatever `jit` can trace or call, and compose with each other.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from arrc.tracing import GRAPH, transforms
from arrc.tracing.python.hooks import callee
from arrkernel.api.function import Function
from arrkernel.api.jit import Jitted, jit

Fun = Callable[..., Any]
Argnums = int | Sequence[int]

_REMEMBERED_FUNCTIONS = 64
# Stands for an argument that the call leaves out, which is then neither traced nor mapped over.
_ABSENT = "<default>"


class _Transformed:
    """`run(function, options, *args, **kwargs)` under the function's own signature.

    `jit` finds what the function captures by way of `__wrapped__`.
    """

    def __init__(self, run: Fun, function: Fun, name: str, *options: Any) -> None:
        if not callable(function):
            raise TypeError(f"`{name}` takes a function, not a {type(function).__name__}")
        self.run, self.__wrapped__, self.options = run, function, options
        self.__name__ = f"{name}_{getattr(function, '__name__', 'function').strip('<>')}"
        self.__doc__ = f"`{name}` of {function!r}."
        try:
            params = inspect.signature(function).parameters.values()
            own = [p if p.default is p.empty else p.replace(default=_ABSENT) for p in params]
            self.__signature__ = inspect.Signature(own)
        except ValueError:  # a function of NumPy's or Python's own
            self.__signature__ = inspect.signature(lambda *args, **kwargs: None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self.__signature__.bind(*args, **kwargs)
        for name, value in list(bound.arguments.items()):
            if isinstance(value, str) and value == _ABSENT:
                del bound.arguments[name]
        return self.run(self.__wrapped__, *self.options, bound.args, bound.kwargs)


def _compiled(transformed: _Transformed) -> Jitted:
    """It takes its back end and its static parameters from the function, if that is compiled."""
    function = transformed.__wrapped__
    compiled: Jitted = jit(transformed)
    if isinstance(function, Function):
        static = [
            n for n in getattr(function, "_static", ()) if n in compiled.__signature__.parameters
        ]
        options = getattr(function, "_options", compiled._options)
        compiled = Jitted(transformed, function._target, options, tuple(static))
    return compiled


def _chosen(
    function: Fun, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Fun, list[Any], Fun]:
    """The function of the chosen arguments, those, and what shapes a tuple as `argnums` is."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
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

    return (
        partial,
        [args[k] for k in numbers],
        (lambda t: t[0]) if isinstance(argnums, int) else tuple,
    )


def _value_and_grad(function: Fun, argnums: Argnums, has_aux: bool, *call: Any) -> tuple[Any, Any]:
    partial, primals, pick = _chosen(function, argnums, *call)
    value, gradients = transforms.value_and_grad(partial, primals, has_aux)
    return value, pick(gradients)


def _grad(function: Fun, argnums: Argnums, has_aux: bool, *call: Any) -> Any:
    value, gradient = _value_and_grad(function, argnums, has_aux, *call)
    return (gradient, value[1]) if has_aux else gradient


def _jacobian(function: Fun, argnums: Argnums, has_aux: bool, reverse: bool, *call: Any) -> Any:
    partial, primals, pick = _chosen(function, argnums, *call)
    return transforms.jacobian(partial, primals, has_aux, reverse, pick)


def _vmap(function: Fun, options: tuple[Any, Any, int | None], args: Any, kwargs: Any) -> Any:
    return transforms.vmap(function, args, kwargs, *options)


def _checkpoint(function: Fun, args: Any, kwargs: Any) -> Any:
    return transforms.checkpointed(function, *args, **kwargs)


def grad(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """The gradient of a function that returns one float, by the arguments at `argnums`.

    With `has_aux`, the function returns a pair, and the gradient comes with its second part.
    """
    return _compiled(_Transformed(_grad, fun, "grad", argnums, has_aux))


def value_and_grad(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """As `grad`, but it gives `(value, gradient)`, which `minimize(..., jac=True)` takes."""
    return _compiled(_Transformed(_value_and_grad, fun, "value_and_grad", argnums, has_aux))


def jacrev(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """The Jacobian, of shape `result.shape + argument.shape`, by reverse mode for each result."""
    return _compiled(_Transformed(_jacobian, fun, "jacrev", argnums, has_aux, True))


def jacfwd(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """As `jacrev`, by forward mode for each input. It is faster if results outnumber inputs."""
    return _compiled(_Transformed(_jacobian, fun, "jacfwd", argnums, has_aux, False))


def jacobian(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """Another name for `jacrev`."""
    return jacrev(fun, argnums, has_aux)


def hessian(fun: Fun, argnums: Argnums = 0, has_aux: bool = False) -> Fun:
    """The second derivatives, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux), argnums, has_aux)


def vmap(fun: Fun, in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None) -> Fun:
    """The function applied in parallel along an axis of each argument, with its results stacked.

    `in_axes` is an axis, or one for each argument; None passes an argument whole.
    """
    return _compiled(_Transformed(_vmap, fun, "vmap", (in_axes, out_axes, axis_size)))


def checkpoint(fun: Fun) -> Fun:
    """The same function. Reverse mode through it stores √n states of a loop of n steps, not n."""
    return _compiled(_Transformed(_checkpoint, fun, "checkpoint"))


def _on_trees(function: Fun, run: Fun, has_aux: bool, args: Any, _: Any) -> Any:
    return run(function, *args, has_aux)


def _evaluate(function: Fun, primals: Sequence[Any], _: bool) -> Any:
    return transforms.evaluate(function, primals)


@functools.lru_cache(_REMEMBERED_FUNCTIONS)
def _remembered(run: Fun, function: Fun, has_aux: bool) -> Jitted:
    transformed = _Transformed(_on_trees, function, run.__name__.strip("_"), run, has_aux)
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


def vjp(fun: Fun, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and a function from its cotangent to a tuple of theirs: reverse mode.

    That function runs `fun` again, on copies of the primals as they are now.
    """
    result, kept = _applied(_evaluate, fun, has_aux, primals), copy.deepcopy(primals)

    def pull_back(cotangent: Any) -> Any:
        return _applied(transforms.pull_back, fun, has_aux, kept, cotangent)

    return (result[0], pull_back, result[1]) if has_aux else (result, pull_back)
