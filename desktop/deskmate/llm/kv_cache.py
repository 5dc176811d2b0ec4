"""Estimate the size of a model's key-value cache from its GGUF metadata."""

from typing import Any

from deskmate.llm.profile import ModelProfile

_BYTES_PER_VALUE = 2
_BATCH_TOKENS = 512  # a sliding-window layer stores one batch in addition to its window


def estimate_cache_bytes(metadata: dict[str, Any], profile: ModelProfile) -> tuple[int, int]:
    """Return the bytes per context token and the bytes that do not depend on the context size.

    The keys of `metadata` have no architecture prefix. A per-layer array may be empty or None.
    """

    def get_number(key: str, default: int = 0) -> int:
        value = metadata.get(key)
        number = max(value, default=0) if isinstance(value, list) else value
        return number if isinstance(number, int) and number > 0 else default

    layer_count = max(get_number("block_count") - get_number("attention.shared_kv_layers"), 0)
    head_count = get_number("attention.head_count")
    kv_heads = metadata.get("attention.head_count_kv", head_count)
    kv_head_count = get_number("attention.head_count_kv") or (kv_heads if isinstance(kv_heads, int) else 0)
    latent_rank = get_number("attention.kv_lora_rank")
    # Older conversions of multi-head latent attention (MLA) models store every head uncompressed.
    if latent_rank and (get_number("attention.key_length_mla") or kv_head_count <= 1):
        return _BYTES_PER_VALUE * layer_count * (latent_rank + get_number("rope.dimension_count", 64)), 0

    key_length = get_number("attention.key_length", get_number("embedding_length") // (head_count or 32))
    head_length = key_length + get_number("attention.value_length", key_length)
    window = get_number("attention.sliding_window")
    pattern = metadata.get("attention.sliding_window_pattern")
    if not (isinstance(pattern, list) and pattern):
        interval = get_number("full_attention_interval") or get_number("attention.sliding_window_pattern")
        interval = interval or profile.full_attention_interval
        if isinstance(kv_heads, list) and 0 in kv_heads:  # recurrent layers have 0 heads
            interval = 1
        pattern = [(index + 1) % interval != 0 for index in range(layer_count)]
    layer_heads = kv_heads if isinstance(kv_heads, list) and kv_heads else [kv_head_count] * layer_count
    has_head_counts = any(layer_heads)
    window_head_length = 2 * get_number("attention.key_length_swa") or head_length

    token_values = fixed_values = 0
    for heads, is_partial in zip(layer_heads[:layer_count], pattern, strict=False):
        if not is_partial:
            token_values += head_length * (heads if has_head_counts else profile.kv_head_count)
        elif window:
            window_heads = heads if has_head_counts else min(head_count, 16)
            fixed_values += window_head_length * window_heads * (window + _BATCH_TOKENS)
    return _BYTES_PER_VALUE * token_values, _BYTES_PER_VALUE * fixed_values
