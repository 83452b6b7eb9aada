"""The type checker: from syntax to the terms of `core`, with modules resolved."""
