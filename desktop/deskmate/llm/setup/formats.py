"""Which files make up a model, and which formats each Ollama version can import."""

import re
from collections.abc import Iterable

from deskmate.llm.errors import SourceUnavailableError
from deskmate.llm.providers.ollama import OllamaProvider

POOLING_CONFIG = "1_Pooling/config.json"  # embedding models need it
# From this version on, Ollama runs a GGUF's own Jinja template and imports a split GGUF.
LLAMA_SERVER_SINCE = (0, 30, 0)
_CREATE_FROM_FILES_SINCE = (0, 5, 5)
# From this version on, a safetensors import gives an MLX model, which a plain CPU cannot run.
_CONVERSION_REMOVED_IN = (0, 34, 1)
_SHARD_NAME = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})\.gguf")


def select_safetensors_files(names: Iterable[str]) -> list[str]:
    """Return the `names` that Ollama converts from, or none if they are not a safetensors model."""
    safe_names = sorted(name for name in names if re.fullmatch(r"\w[\w.-]*", name) or name == POOLING_CONFIG)
    weights = [name for name in safe_names if name.endswith(".safetensors")]
    # Some publishers add the same weights again in a layout of their own.
    weights = [name for name in weights if name.startswith("model")] or weights
    settings = [name for name in safe_names if name.endswith((".json", ".jinja", "tokenizer.model"))]
    return settings + weights if weights and "config.json" in settings else []


def is_model_gguf(name: str) -> bool:
    """A vision projector is a GGUF file too, but not a model."""
    return name.endswith(".gguf") and "mmproj" not in name


def get_gguf_stem(name: str) -> str:
    """Return `name` without its extension and shard number."""
    match = _SHARD_NAME.fullmatch(name)
    return match["stem"] if match else name.removesuffix(".gguf")


def list_shard_names(name: str) -> list[str]:
    """Return every shard of the split GGUF that `name` belongs to, or `[name]` if it is not split."""
    match = _SHARD_NAME.fullmatch(name)
    indices = range(1, int(match["count"]) + 1) if match else ()
    return [f"{get_gguf_stem(name)}-{index:05}-of-{len(indices):05}.gguf" for index in indices] or [name]


def is_safetensors(names: Iterable[str]) -> bool:
    return any(name.endswith(".safetensors") for name in names)


async def check_format_support(ollama: OllamaProvider, model_name: str, file_names: list[str]) -> None:
    """Raise `SourceUnavailableError` unless the server's version is known to import `file_names`."""
    server = f"Ollama {await ollama.get_version() or 'of unknown version'}"
    if is_safetensors(file_names):
        has_files_field = await ollama.has_min_version(_CREATE_FROM_FILES_SINCE)
        if not has_files_field or await ollama.has_min_version(_CONVERSION_REMOVED_IN):
            raise SourceUnavailableError(
                f"{model_name} is in safetensors format, which {server} cannot convert. "
                "Choose a GGUF version of the model, or a library tag."
            )
    elif len(file_names) > 1 and not await ollama.has_min_version(LLAMA_SERVER_SINCE):
        raise SourceUnavailableError(
            f"{model_name} is a split GGUF, which {server} cannot import. "
            "Update Ollama to 0.30 or newer, or merge the shards with llama-gguf-split."
        )
