"""How large and how deeply nested a source may be."""

MAX_SOURCE_CHARACTERS = 4_000_000

# Every phase recurses on nesting, and must fit in Python's default stack of 1,000 frames.
MAX_NESTING = 100
