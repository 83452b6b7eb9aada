"""Python's own constructs on traced values, by rewriting a function's source, as AutoGraph does.

`source` finds a function's syntax tree, `jumps` removes `break`, `continue` and `return` from it,
and `rewrite` turns its control flow into calls of `hooks`. On ordinary values these do what Python
does. On traced ones, `branches` and `loops` emit the IR's, with the variables that `heap` has seen
to change as their results.
"""
