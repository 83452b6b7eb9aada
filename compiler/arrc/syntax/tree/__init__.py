"""The syntax tree of Futhark.

Nodes compare and hash by identity, so later phases keep what they learn in tables keyed by node.
Parentheses leave no node. What grows with the length of a program is flat: a run of `let`s, of
`else if`s, of left-associative operators, of arguments or of `with`s is one node. All other nesting
is bounded by `limits.MAX_NESTING`, so a phase may recurse on the tree, a few frames to a level.
"""

from arrc.syntax.tree.modules import *  # noqa: F403
from arrc.syntax.tree.terms import *  # noqa: F403
