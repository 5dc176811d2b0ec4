"""Differences between model architectures and between Ollama's renderers and parsers, as data."""

import re
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class ModelProfile:
    think_levels: tuple[str, ...] = ()  # ascending; set for a model that cannot disable thinking
    continues_prefill: bool = True  # False: a final assistant message is closed and a new turn opens
    prefill_ends_thinking: bool = False  # after a blank prefill the model can still call tools
    allows_content_with_calls: bool = True
    has_xml_tool_calls: bool = False
    enforces_format: bool = True
    drops_calls: bool = True  # the server's parser may drop a malformed tool call without an error
    # Defaults for metadata that /api/show omits or returns as an empty array.
    full_attention_interval: int = 1
    kv_head_count: int = 8


_XML_CALLS = {"has_xml_tool_calls": True}
_NEW_TURN = {"continues_prefill": False}

# Each pattern is matched against the start of the architecture, renderer and parser names.
_PROFILE_FIELDS: dict[str, dict[str, Any]] = {
    r"gpt-?oss|harmony": {"think_levels": ("low", "medium", "high"), "full_attention_interval": 2},
    r"qwen3\.?[5-9]|qwen4|ornith": _XML_CALLS | {"prefill_ends_thinking": True},
    r"qwen35|qwen3next": {"full_attention_interval": 4, "kv_head_count": 4},
    r"qwen3-coder": _XML_CALLS,
    r"gemma2|lfm2": {"full_attention_interval": 2},
    r"gemma[34]": {"full_attention_interval": 5},
    r"gemma3$": {"full_attention_interval": 6},
    r"gemma4": _NEW_TURN | {"allows_content_with_calls": False, "kv_head_count": 4},
    r"glm-|glm4moe|deepseek2|olmo3-think|cogito": _NEW_TURN,
    r"nemotron[-_]": _XML_CALLS | _NEW_TURN,
    r"nemotron_h|granitehybrid|jamba": {"full_attention_interval": 8},
    r"cohere2|olmo3": {"full_attention_interval": 4},
}


def build_profile(family: str, show_response: dict[str, Any]) -> ModelProfile:
    """Return the profile for the architecture `family` and the /api/show response `shown`."""
    directives = re.findall(r"^(?:RENDERER|PARSER) (\S+)", show_response.get("modelfile") or "", re.MULTILINE)
    names = [family, show_response.get("renderer") or "", show_response.get("parser") or "", *directives]
    fields: dict[str, Any] = {}
    for pattern, values in _PROFILE_FIELDS.items():
        if any(re.match(pattern, name) for name in names):
            fields |= values
    profile = ModelProfile(**fields)
    if "<parameter=" in (show_response.get("template") or ""):
        profile = replace(profile, has_xml_tool_calls=True)
    if (show_response.get("details") or {}).get("format") == "safetensors":  # executed by the MLX runner
        profile = replace(profile, enforces_format=False)
    think_values = (show_response.get("thinking") or {}).get("values") or []
    if think_values and all(isinstance(value, str) for value in think_values):
        profile = replace(profile, think_levels=tuple(think_values))
    return profile
