"""The passes that make memory explicit, and then need less of it."""
