"""Values as Python holds them, to and from the flat scalars and arrays of the IR."""
