"""The walk shared by passes that replace one statement by several."""

from __future__ import annotations

from collections.abc import Callable

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import map_blocks

Expansion = Callable[[Builder, ir.Statement], None]


def expand(block: ir.Block, expansion: Expansion) -> ir.Block:
    """The block with what `expansion` emits for each statement, innermost first."""
    builder = Builder()
    for statement in block.statements:
        builder.span = statement.span
        expansion(builder, map_blocks(statement, lambda inner: expand(inner, expansion)))
    statements = tuple(builder.statements)
    if statements == block.statements:
        return block
    return ir.Block(block.params, statements, block.results)


def expand_function(function: ir.Function, expansion: Expansion) -> ir.Function:
    return ir.Function(function.name, expand(function.body, expansion), function.span)
