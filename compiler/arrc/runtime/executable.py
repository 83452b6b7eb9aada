"""What every back end offers for a compiled function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from arrc.diagnostics import ShapeError, Span
from arrc.ir.nodes import Function
from arrc.ir.types import Const, Var


@dataclass(frozen=True, slots=True)
class KernelCount:
    """How often the parallel operation at `span` was started."""

    description: str
    span: Span | None
    count: int


class Counts(NamedTuple):
    """What one call did. The times are in seconds, and measured only on request."""

    kernels: int = 0
    device_reads: int = 0
    allocations: int = 0
    peak_bytes: int = 0
    transfer_time: float = 0.0
    run_time: float = 0.0
    by_kernel: tuple[KernelCount, ...] = ()


class Executable(Protocol):
    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        """Runs the function, from any thread. `detailed` adds synchronised times and `by_kernel`.

        A scalar argument is a NumPy or Python scalar that fits its parameter. An array argument has
        the parameter's rank and dtype and is C-contiguous and aligned: an ndarray, or for `cuda`
        also a `DeviceArray`. Results are NumPy scalars and fresh writable ndarrays, or
        device arrays if any argument was one. Failures raise `RunError`.
        """
        ...


def bind_sizes(function: Function, args: Sequence[Any]) -> dict[Var, int]:
    """The value of each size in the parameters' types; a `ShapeError` if the arguments disagree."""
    params = function.body.params
    given = dict(zip(params, args, strict=True))
    sizes: dict[Var, int] = {}
    for number, (param, arg) in enumerate(given.items()):
        for dim, length in zip(param.shape, arg.shape if param.shape else ()):
            if isinstance(dim, Const):
                expected = dim.value
            else:
                expected = sizes.setdefault(dim, int(given.get(dim, length)))
            if length != expected:
                size = f"`{dim.name}` is " if isinstance(dim, Var) and dim.name else "it must be "
                raise ShapeError(
                    f"argument `{param.name or number}` of `{function.name}` has shape "
                    f"{tuple(arg.shape)}, with a size of {length} where {size}{expected}",
                    function.span,
                )
    return sizes
