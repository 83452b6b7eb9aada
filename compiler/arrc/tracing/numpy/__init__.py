"""NumPy's functions on traced values. Each module adds to the `registry` when `trace` loads it.

`common` has what the implementations share; the other modules follow NumPy's own chapters.
"""
