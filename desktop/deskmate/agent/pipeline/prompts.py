"""The requests that the pipeline sends to the model. All start with one prefix, which stays cached."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from deskmate.agent.runtime.turn import Turn
from deskmate.directories import RESOURCES
from deskmate.llm.deltas import Json
from deskmate.llm.errors import TruncatedResponseError
from deskmate.llm.model_info import ModelInfo


@dataclass(frozen=True)
class ModelProfile:
    region_lines: int  # the most code lines that the model rewrites at once
    temperatures: tuple[float, ...]  # one sample each
    needs_more_examples: bool = False


# By the smallest parameter count to which they apply.
_PROFILES = {
    7_000_000_000: ModelProfile(120, (0, 0.3, 0.6, 0.8)),
    2_000_000_000: ModelProfile(45, (0, 0.4, 0.7, 0.9)),
    0: ModelProfile(20, (0, 0.4, 0.7, 0.9), needs_more_examples=True),
}


def get_profile(turn: Turn) -> ModelProfile:
    return _find_profile(turn.model.info)


def _find_profile(model: ModelInfo) -> ModelProfile:
    return next(profile for count, profile in _PROFILES.items() if model.parameters >= count)


@cache
def load_prefix(has_more_examples: bool = False) -> tuple[Json, ...]:
    script = tomllib.loads((RESOURCES / "prompts" / "guided.toml").read_text(encoding="utf-8"))
    messages = [{"role": "system", "content": script["system"]}]
    for question, reply in script["examples"] + script["more_examples"] * has_more_examples:
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    return tuple(messages)


def get_prefix(model: ModelInfo) -> tuple[Json, ...]:
    return load_prefix(_find_profile(model).needs_more_examples)


def build_prompt(turn: Turn, question: str, prefill: str = "") -> list[Json]:
    reply = [{"role": "assistant", "content": prefill}] if prefill else []
    return [*get_prefix(turn.model.info), {"role": "user", "content": question}, *reply]


def fence_code(code: str, language: str = "") -> str:
    fence = "```"
    while fence in code:
        fence += "`"
    return f"{fence}{language}\n{code}\n{fence}"


async def choose_option(turn: Turn, question: str, options: Sequence[str]) -> str | None:
    """None if the reply is invalid. A single option needs no request."""
    if len(options) < 2:
        return next(iter(options), None)
    choice = await turn.ask_json(
        build_prompt(turn, question), {"enum": list(options)}, 16 + max(map(len, options))
    )
    return str(choice) if choice in options else None


async def classify_request(turn: Turn, request: str, kinds: Sequence[str]) -> str | None:
    """Later questions start with the same line, which the server has then cached."""
    return await choose_option(turn, f"Request: {request}\nKind?", kinds)


async def choose_options(turn: Turn, question: str, options: Sequence[str]) -> list[str]:
    schema = {"type": "array", "items": {"enum": list(options)}, "minItems": 1, "maxItems": len(options)}
    choices = await turn.ask_json(
        build_prompt(turn, question), schema, 16 + len(options) * max(map(len, options))
    )
    return [option for option in options if option in (choices or ())]


async def write_text(
    turn: Turn, question: str, prefill: str, stop: Sequence[str], max_tokens: int = 80, show: bool = False
) -> str:
    """The text after `prefill`, truncated at `max_tokens`."""
    reply = await turn.client.request_reply(
        build_prompt(turn, question, prefill),
        show=show,
        stop=stop,
        max_tokens=max_tokens,
        temperature=0,
        think=False,
        allow_truncation=True,
    )
    return reply.text.rstrip()


async def write_code(
    turn: Turn,
    question: str,
    language: str,
    max_tokens: int,
    temperature: float = 0,
    prefill: str = "",
    stop: Sequence[str] = (),
) -> str:
    """The content of a code block that starts with `prefill`. Empty if it exceeds `max_tokens`."""
    messages = build_prompt(turn, question, f"```{language}\n{prefill}")
    temperatures = get_profile(turn).temperatures
    number = temperatures.index(temperature) + 1 if temperature in temperatures else 1
    turn.report_step("Writing the code" + f" (sample {number} of {len(temperatures)})" * (number > 1))
    try:
        reply = await turn.stream_code(
            messages, language, prefill, stop=["```", *stop], max_tokens=max_tokens, temperature=temperature
        )
    except TruncatedResponseError as error:
        if error.reason == "dropped":
            raise
        return ""
    return (prefill + reply).strip("\n").rstrip()
