"""Python functions as the arguments of a higher-order function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from arrc.check.types import nodes as t
from arrc.ir.types import Const
from arrc.stage.boundary import Boundary, arrows
from arrc.stage.frames import Frame
from arrc.stage.signature import Data, Staged
from arrc.stage.subscripts import coerce
from arrc.stage.typed import data_of, instantiate, mentioned, shapes_of
from arrc.stage.values import Function, Value, leaves, rebuild


@dataclass(frozen=True, slots=True)
class Callback:
    """`stage` gives the IR for the types of its arguments, and that of its result if known."""

    stage: Callable[[Sequence[Data], Data | None], Staged]


def _open_types(type: t.Type, frame: Frame) -> list[t.TypeName]:
    names = (part.name for part in mentioned(type) if isinstance(part, t.Named))
    return [name for name in names if name.representation is None and name not in frame.bound]


def staged_callback(boundary: Boundary, callback: Callback, type: t.Type, frame: Frame) -> Value:
    """The function as a value of `type`. Its result decides the type parameters that it meets."""
    chain = arrows(type)
    if not chain:
        raise TypeError("a function is given where data is needed")
    params, result = [arrow.param for arrow in chain], chain[-1].result
    for name in (name for param in params for name in _open_types(param, frame)):
        raise TypeError(f"the other arguments do not decide the type `{name.name}`")
    decides = bool(_open_types(result, frame))
    types = [data_of(param, frame) for param in params]
    staged = callback.stage(types, None if decides else data_of(result, frame))
    instantiate(result, staged.result, frame)
    function = staged.function
    sizes = (size for leaf in function.body.results for size in leaf.shape)
    regular = all(isinstance(size, Const) or size in function.sizes for size in sizes)

    def run(*args: Value) -> Value:
        """Staging trusts the sizes in types, so those of the result are checked."""
        value, inner = boundary.call_staged(staged, args, types), Frame(frame)
        inner.bound.update((a.binder, arg) for a, arg in zip(chain, args) if a.binder)
        shapes = shapes_of(result, inner, boundary.evaluator.size)
        for param, arg in zip(params, args):
            if (
                isinstance(param, t.Named)
                and isinstance(result, t.Named)
                and param.name is result.name
            ):
                shapes = [leaf.shape for leaf in leaves(arg)]
        if any(None in shape for shape in shapes) and not (
            chain[-1].hidden or (decides and regular)
        ):
            raise TypeError(f"the sizes of what `{function.name}` returns cannot be checked")
        return rebuild(value, [coerce(boundary.e, *pair) for pair in zip(leaves(value), shapes)])

    return Function(len(params), run)
