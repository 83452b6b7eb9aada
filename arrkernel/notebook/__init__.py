"""Cells, their magics and an editor's requests."""
