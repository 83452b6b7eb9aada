"""The primitives that kernels are made of: indices, barriers, shuffles and fences."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

from arrc.codegen.llvm import Code, Module, Value
from arrc.codegen.probes import Probe
from arrc.codegen.scalars import Scalars
from arrc.diagnostics import Span


class Machine(ABC):
    """Writes one kernel into `code`. Indices, masks and shuffled words have 32 bits.

    A `mask` names the lanes of a warp that take part, and each of them must make the same call.
    """

    code: Code
    scalars: type[Scalars]
    counts = False

    @abstractmethod
    def __init__(self, module: Module, name: str) -> None: ...

    @staticmethod
    @abstractmethod
    def new_module() -> Module: ...

    def start_counting(self, probe: Probe, tallies: Value) -> None:
        """If the machine `counts`, the code that follows adds its work to a probe's tallies."""
        raise NotImplementedError

    def charged_to(self, span: Span | None, steps: int = 0) -> AbstractContextManager[None]:
        """For a profile: the code written meanwhile, and so many steps, are this line's."""
        return nullcontext()

    @abstractmethod
    def parameter(self, type: str) -> Value:
        """Adds a parameter to the kernel."""

    @abstractmethod
    def thread_index(self) -> Value: ...

    @abstractmethod
    def block_index(self) -> Value: ...

    @abstractmethod
    def block_count(self) -> Value: ...

    @abstractmethod
    def shared_memory(self) -> Value:
        """The address of the bytes that the launch gave this block."""

    @abstractmethod
    def barrier(self) -> None: ...

    @abstractmethod
    def any_in_block(self, condition: Value) -> Value:
        """A barrier that also tells whether the condition holds in any thread."""

    @abstractmethod
    def sync_warp(self, mask: Value) -> None:
        """A barrier among lanes, after which they see each other's writes."""

    @abstractmethod
    def shuffle(self, mask: Value, word: Value, lane: Value) -> Value:
        """The `word` of another lane."""

    @abstractmethod
    def ballot(self, mask: Value, condition: Value) -> Value:
        """The mask of the lanes in which the condition holds."""

    @abstractmethod
    def add_float(self, pointer: Value, value: Value) -> None:
        """An atomic addition. Integer atomics are plain LLVM."""

    @abstractmethod
    def fence(self) -> None:
        """Makes this thread's earlier writes visible to the device before its later ones."""

    @abstractmethod
    def pause(self) -> None:
        """Lets other threads run, in a loop that waits for them."""

    @abstractmethod
    def end(self, resident_blocks: int = 1) -> None:
        """Ends the kernel, whose registers should leave room for so many blocks at once."""
