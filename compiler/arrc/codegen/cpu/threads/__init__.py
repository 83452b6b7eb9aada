"""The thread pool, and the code that its threads run."""
