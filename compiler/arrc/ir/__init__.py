"""The intermediate representation. `nodes` opens with its design."""
