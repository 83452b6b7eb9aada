"""The passes, each a pure function on the IR. `pipeline` lists them in order."""
