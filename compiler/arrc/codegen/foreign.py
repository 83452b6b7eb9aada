"""The code of a stub (`ir.Routine`): it allocates its results, and has Python fill them.

`runtime/foreign.py` gets the address of these words: the routine's name, the number of operands and
results, and for each of those its dtype's character, whether it is complex, its rank, its address
and its shape.
"""

from __future__ import annotations

from arrc.codegen import calling
from arrc.codegen.host import Host
from arrc.codegen.llvm import POINTER, Operand
from arrc.codegen.records import Call, Record
from arrc.ir import nodes as ir
from arrc.ir.types import as_var


def emit_stub(host: Host, function: ir.Function) -> None:
    code, routine, params = host.code, function.foreign, function.body.params
    assert routine
    host.bind_words(params, code.params[1:])
    results = [as_var(result) for result in function.body.results]
    for result in results:
        size = host.byte_count([ir.Extent(result.scalar, result.shape)])
        buffer = host.allocate_bytes(size, function.span)
        host.held[result] = host.dense(result, buffer.data, buffer.handle)

    passed = [*(params[k] for k in routine.operands), *results]
    words: list[Operand] = [int.from_bytes(routine.name.encode(), "little"), len(passed)]
    for var, is_complex in zip(passed, routine.complex, strict=True):
        if var.is_array:
            address = host.view(var).data
        else:
            host.scalars.store(host.value(var), var.scalar, address := code.stack(8))
        words += [ord(var.scalar.dtype.char), int(is_complex), len(var.shape), address]
        words += host.values(var.shape)
    record = Record(code, code.stack(8 * len(words)))
    for k, word in enumerate(words):
        record.set(k, word)
    with host.profiled(ir.Statement(tuple(results), ir.Call(function, params), function.span)):
        host.call_python(host.record.get(Call.FOREIGN, POINTER), record.address)

    for param in params:
        if param.is_array:
            host.release(host.handle(param))
    calling.return_values(code, [w for r in results for w in (host.handle(r), host.view(r).data)])
    code.place(host.abandon)
    calling.return_values(code, None)
