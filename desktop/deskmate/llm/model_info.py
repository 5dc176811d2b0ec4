"""Model metadata. Any field may be absent from the server's responses."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from deskmate.llm.kv_cache import estimate_cache_bytes
from deskmate.llm.profile import ModelProfile, build_profile

_TYPICAL_TOKEN_BYTES = 128 * 1024  # an 8B Llama's


@dataclass(frozen=True)
class ModelInfo:
    """`parameters`, `context_length` and `size` (bytes) are 0 if the server does not report them."""

    name: str
    capabilities: frozenset[str]
    parameters: int
    context_length: int
    size: int
    digest: str
    family: str = ""
    token_bytes: int = _TYPICAL_TOKEN_BYTES  # the memory that one token of context takes
    fixed_cache_bytes: int = 0  # the cache of sliding-window layers
    configured_num_ctx: int = 0  # from the Modelfile or the server's configuration
    stop_strings: tuple[str, ...] = ()  # from the Modelfile
    has_temperature: bool = True  # False: the server's generic default would apply
    profile: ModelProfile = field(default_factory=ModelProfile)
    reports_capabilities: bool = True  # False: `describe_model` finds them with probe requests

    @property
    def can_chat(self) -> bool:
        return "completion" in self.capabilities

    @property
    def abilities(self) -> list[str]:
        names = {"tools": "tools", "thinking": "thinking", "vision": "images", "embedding": "search"}
        return [name for capability, name in names.items() if capability in self.capabilities]

    @property
    def default_dialect(self) -> str:
        """Native for a model that supports tools and has about 4B parameters or more."""
        is_small = 0 < self.parameters < 3_500_000_000
        return "native" if "tools" in self.capabilities and not is_small else "guided"


@dataclass(frozen=True)
class LoadedModel:
    name: str
    context_length: int
    size: int = 0
    size_vram: int = 0


def parse_model_info(tag: dict[str, Any], show_response: dict[str, Any]) -> ModelInfo:
    """Combine a model's entry in /api/tags with its /api/show response."""
    details = (tag.get("details") or {}) | (show_response.get("details") or {})
    model_info = show_response.get("model_info") or {}
    family = model_info.get("general.architecture") or details.get("family") or ""
    # Keys are "<architecture>.<name>".
    metadata = {key.partition(".")[2]: value for key, value in model_info.items()}
    numbers = {key: value for key, value in metadata.items() if isinstance(value, int)}
    profile = build_profile(family, show_response | {"details": details})
    token_bytes, fixed_cache_bytes = estimate_cache_bytes(metadata, profile)
    num_ctx = next(filter(str.isdecimal, _read_parameter(show_response, "num_ctx")), 0)
    capabilities = (
        show_response.get("capabilities")
        or tag.get("capabilities")
        or _guess_capabilities(family, show_response)
    )
    return ModelInfo(
        name=tag["name"],
        capabilities=frozenset(capabilities),
        parameters=numbers.get("parameter_count") or parse_count(details.get("parameter_size") or ""),
        context_length=numbers.get("context_length", 0),
        size=tag.get("size") or 0,
        digest=tag.get("digest") or tag["name"],
        family=family,
        token_bytes=token_bytes or _TYPICAL_TOKEN_BYTES,
        fixed_cache_bytes=fixed_cache_bytes,
        configured_num_ctx=int(num_ctx) or show_response.get("serving_context_length") or 0,
        stop_strings=tuple(_read_parameter(show_response, "stop")),
        has_temperature=bool(_read_parameter(show_response, "temperature")),
        profile=profile,
    )


def _guess_capabilities(family: str, show_response: dict[str, Any]) -> list[str]:
    if "bert" in family:
        return ["embedding"]
    return (
        ["completion", "tools"] if ".Tools" in (show_response.get("template") or ".Tools") else ["completion"]
    )


def parse_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMBT])", text)
    return int(float(match[1]) * 1000 ** ("KMBT".index(match[2]) + 1)) if match else 0


def _read_parameter(show_response: dict[str, Any], name: str) -> list[str]:
    """Return the values of the Modelfile parameter `name`. /api/show prints them as Go literals."""
    values = []
    for literal in re.findall(rf"^{name} +(.+)$", show_response.get("parameters") or "", re.MULTILINE):
        with suppress(ValueError):
            values.append(str(json.loads(literal)))
    return values
