"""Size inference and the causality check, once types are known."""
