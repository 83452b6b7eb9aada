"""Analyses of the IR: one answer to each question that passes and back ends ask."""
