"""A named range of lines."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Symbol:
    """Lines are 1-based and inclusive, with decorators. `parent` is the name of the enclosing symbol.

    Kinds in code: function, method, class, type, constant, variable, field.
    In other text: section, key, block (which has no name).
    """

    name: str
    kind: str
    start: int
    end: int
    parent: str | None = None
