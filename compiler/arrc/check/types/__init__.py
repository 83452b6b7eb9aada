"""The language's types: their representation, unification and notation."""
