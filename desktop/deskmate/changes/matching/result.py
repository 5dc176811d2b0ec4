"""The result of an edit or a write. `repairs` has one sentence per deviation from the literal arguments."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RepairedText:
    text: str  # with LF line endings
    repairs: tuple[str, ...] = ()


@dataclass(frozen=True)
class EditResult:
    data: bytes
    repairs: tuple[str, ...] = ()
