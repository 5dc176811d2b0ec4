"""Errors that a candidate introduces, from parsers, linters, type checkers and compilers."""
