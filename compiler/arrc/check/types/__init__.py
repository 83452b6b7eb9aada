"""The language's types: their representation, substitution, unification and printing."""
