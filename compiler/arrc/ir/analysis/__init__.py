"""Analyses of the IR: one answer to each question that passes and back ends ask.

    effects    Can this fail, print, loop or write?
    cost       How much work is it?
    views      What is this a view of, and what does it overwrite?
    aliases    Which arrays may share elements, and is each overwrite safe?
    storage    Which buffer is this array in?
    liveness   From which statement to which is that buffer needed?
    layout     Is this array dense, or strided?

Each matches on every kind of node, so mypy reports a new node that one of them does not know.
"""
