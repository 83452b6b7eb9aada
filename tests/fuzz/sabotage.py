"""Deliberate faults in the compiler, which the fuzzer must find."""

from arrc.codegen.gpu.emulator.machine import Emulated
from arrc.ir import nodes as ir
from arrc.ir.derivatives import ON_FLOATS
from arrc.ir.prims import COS, SIN
from arrc.ir.traverse import walk
from arrc.passes.differentiate.tape import Recorder
from arrc.passes.fuse import merge
from arrc.passes.memory.reuse import _Scan


def fusion():
    """A consumer fuses with its producer, whichever of its elements it reads."""
    checked = merge.uses_beyond_own_row
    merge.uses_beyond_own_row = lambda op: checked(op) - _only_indexed(op)


def _only_indexed(op):
    reads = (s.op for s in walk(op.body) if isinstance(s.op, ir.Index) and not s.results[0].shape)
    return {read.array for read in reads}


def interference():
    """A buffer counts as free during the statement that last uses it."""
    _Scan.can_overwrite = lambda *_: True


def barrier():
    """The threads of a block do not wait for each other."""
    Emulated.barrier = lambda _: None


def derivative():
    """The derivative of the cosine has the wrong sign."""
    ON_FLOATS[COS] = lambda y, x: [x.apply(SIN)]


def adjoint():
    """A return sweep does not restore the arrays that were updated in place."""
    Recorder._restoring = lambda _, statement, result, old: ir.Same(result)


SABOTAGES = {each.__name__: each for each in (fusion, interference, barrier, derivative, adjoint)}
