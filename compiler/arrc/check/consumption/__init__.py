"""Uniqueness typing: checks that in-place updates are safe."""
