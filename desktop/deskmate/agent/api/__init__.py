"""The public API for writing assistants and calling them from a program."""
