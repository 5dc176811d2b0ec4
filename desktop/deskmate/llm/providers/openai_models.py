"""Model metadata from the extensions that OpenAI-compatible servers add to /v1/models.

`context_length` is the size that the model is loaded with, not the size that it was trained for.
"""

from dataclasses import replace

from deskmate.llm.deltas import Json
from deskmate.llm.model_info import ModelInfo, parse_count
from deskmate.llm.profile import ModelProfile

_LLAMA_TEMPERATURE = 0.8  # llama-server's generic default
_THINK_LEVELS = ("low", "medium", "high")
_THINKING_TEMPLATE_MARKERS = ("enable_thinking", "reasoning_content", "reasoning_effort", "<think>")


def parse_model(entry: Json) -> ModelInfo:
    """Parse an `entry` of /v1/models. Only vLLM adds a field, the context size."""
    return ModelInfo(
        name=entry["id"],
        capabilities=frozenset({"completion", "thinking"}),  # a model that cannot think ignores the switch
        parameters=0,
        context_length=entry.get("max_model_len") or 0,
        size=0,
        digest=entry["id"],
        profile=ModelProfile(
            continues_prefill=entry.get("owned_by") in ("llamacpp", "vllm"), drops_calls=False
        ),
        reports_capabilities=False,
    )


def parse_llama_model(entry: Json, props: Json) -> ModelInfo:
    """Combine llama-server's `entry` with its /props response, which is empty if the model is not loaded."""
    info, meta, template = parse_model(entry), entry.get("meta") or {}, props.get("chat_template") or ""
    router_arguments = (entry.get("status") or {}).get("args") or []
    is_embedding = any(flag in router_arguments for flag in ("--embedding", "--embeddings"))
    capabilities = {
        "embedding" if is_embedding else "completion": True,
        "tools": (props.get("chat_template_caps") or {}).get("supports_tool_calls"),
        "vision": (props.get("modalities") or {}).get("vision"),
        "thinking": any(marker in template for marker in _THINKING_TEMPLATE_MARKERS),
    }
    has_levels = "reasoning_effort" in template and "enable_thinking" not in template
    defaults = props.get("default_generation_settings") or {}
    return replace(
        info,
        has_temperature=round((defaults.get("params") or {}).get("temperature", 0), 3) != _LLAMA_TEMPERATURE,
        capabilities=frozenset(name for name, is_supported in capabilities.items() if is_supported),
        parameters=meta.get("n_params") or 0,
        context_length=defaults.get("n_ctx") or 0,
        size=meta.get("size") or 0,
        digest=f"{info.name} {meta.get('size')}" if "status" not in entry else info.name,
        profile=replace(info.profile, think_levels=_THINK_LEVELS if has_levels else ()),
        reports_capabilities="chat_template_caps" in props,
    )


def find_lm_studio_model(name: str, catalog: list[Json]) -> ModelInfo | None:
    """Return the model or loaded instance `name` from LM Studio's /api/v1/models."""
    for model in catalog:
        instances = model.get("loaded_instances") or []
        named_instances = [instance for instance in instances if instance.get("id") == name]
        if model.get("key") != name and not named_instances:
            continue
        config = (named_instances or instances or [{}])[0].get("config") or {}
        reported = model.get("capabilities") or {}
        names = {"trained_for_tool_use": "tools", "vision": "vision", "reasoning": "thinking"}
        capabilities = {capability for key, capability in names.items() if reported.get(key)}
        capabilities.add("embedding" if model.get("type") == "embedding" else "completion")
        return replace(
            parse_model({"id": name}),
            capabilities=frozenset(capabilities),
            parameters=parse_count(model.get("params_string") or ""),
            context_length=config.get("context_length") or 0,
            size=model.get("size_bytes") or 0,
            reports_capabilities=True,
        )
    return None
