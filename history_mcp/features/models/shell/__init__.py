"""The commands that `ask` may run: which are allowed, and how they are run."""
