"""The models that Deskmate suggests, from resources/models.toml."""

import tomllib
from dataclasses import dataclass
from typing import Literal

from deskmate.directories import RESOURCES


@dataclass(frozen=True)
class Suggestion:
    name: str
    role: Literal["chat", "alternative", "starter", "fallback", "search"]
    about: str
    download: int
    memory: int = 0  # the recommended system memory in GB


def load_suggestions() -> list[Suggestion]:
    document = tomllib.loads((RESOURCES / "models.toml").read_text(encoding="utf-8"))
    return [Suggestion(**entry) for entry in document["model"]]


def get_starter() -> Suggestion:
    return next(each for each in load_suggestions() if each.role == "starter")


def get_fallbacks() -> list[Suggestion]:
    """Return the models to offer, in order, when a suggested model cannot be installed."""
    return [each for each in load_suggestions() if each.role == "fallback"]


def recommend_model(memory: int) -> Suggestion:
    """Return the largest suggestion for `memory` bytes. A "16 GB" machine reports somewhat less."""
    candidates = [
        each for each in load_suggestions() if each.role == "chat" and each.memory * 0.85 * 2**30 <= memory
    ]
    return max(candidates, key=lambda each: each.memory, default=get_starter())


def rank_suggestions(memory: int) -> list[Suggestion]:
    """Return the models to list, the recommended one first."""
    best = recommend_model(memory)
    return sorted(
        (each for each in load_suggestions() if each.role != "fallback"), key=lambda each: each != best
    )
