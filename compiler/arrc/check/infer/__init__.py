"""Name resolution and Hindley-Milner type inference, which ignores sizes."""
