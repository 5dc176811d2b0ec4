"""Models from this computer's disk: a GGUF file, which may be split, or a directory of safetensors."""

import asyncio
import hashlib
import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from deskmate.llm.errors import (
    ModelError,
    NotFoundError,
    ServerConnectionError,
    SourceUnavailableError,
    TruncatedResponseError,
)
from deskmate.llm.protocol import is_same_model
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.llm.providers.ollama_server import get_model_store
from deskmate.llm.setup import formats
from deskmate.llm.setup.progress import Progress, ProgressCallback, require_space
from deskmate.llm.setup.templates import choose_template

# While Ollama converts, it holds the upload, a 16-bit copy and the quantised result.
_CONVERSION_FACTOR = 2.4
_MIN_QUANTIZE_BYTES = 1_500_000_000  # smaller models lose too much quality, and are fast unquantized
_BLOCK_BYTES = 4 * 2**20
_PROBE_MODEL = "deskmate-architecture-probe"


def estimate_import_size(file_names: Iterable[str], size: int) -> float:
    """Return the bytes that Ollama's store needs to import files of `size` bytes."""
    return size * (_CONVERSION_FACTOR if formats.is_safetensors(file_names) else 1)


@dataclass(frozen=True)
class DiskModel:
    name: str
    files: dict[str, Path]  # keyed by the file name sent to Ollama
    checksums: dict[str, str] = field(default_factory=dict)  # known SHA-256 digests
    origin: str = "this computer"
    download_size: int = 0

    @classmethod
    def from_path(cls, path: Path, name: str = "") -> Self:
        if not path.exists():
            raise ModelError(f"{path} does not exist. Name a GGUF file or a folder of safetensors.")
        if path.suffix == ".safetensors" or path.name == "config.json":
            path = path.parent
        if path.is_dir():
            file_names = [file.name for file in path.iterdir()] + [formats.POOLING_CONFIG]
            if names := formats.select_safetensors_files(
                each for each in file_names if (path / each).is_file()
            ):
                return cls(
                    name or make_model_name(path.resolve().name), {each: path / each for each in names}
                )
            ggufs = list(filter(formats.is_model_gguf, file_names))
            if len(set(map(formats.get_gguf_stem, ggufs))) != 1:
                raise ModelError(
                    f"{path} holds several GGUF files. Name one of them."
                    if ggufs
                    else f"{path} holds no model: a GGUF file, or config.json with .safetensors files."
                )
            path /= ggufs[0]
        shards = [path.parent / each for each in formats.list_shard_names(path.name)]
        for shard in shards:
            if not shard.exists():
                raise ModelError(f"{path.name} is one part of a split model, and {shard.name} is missing.")
            if not _is_gguf(shard):
                raise ModelError(
                    f"{shard} is not a GGUF file. If it was downloaded, the download may have failed."
                )
        files = {shard.name: shard for shard in shards} if len(shards) > 1 else {"model.gguf": path}
        return cls(name or make_model_name(formats.get_gguf_stem(path.name)), files)

    async def install_model(self, ollama: OllamaProvider, report: ProgressCallback) -> str:
        size = sum(path.stat().st_size for path in self.files.values())
        if ollama.is_local:
            require_space((get_model_store(), estimate_import_size(self.files, size)))
        digests = {}
        for file_name, path in self.files.items():
            digests[file_name] = (
                f"sha256:{self.checksums.get(file_name) or await compute_digest(path, report)}"
            )
            await _upload_blob(ollama, path, digests[file_name], report)
        name = self.name
        if any(is_same_model(model.name, name) for model in await ollama.list_models()):
            # Never replace a model that only shares the name. The same files get the same tag again.
            name += ":" + hashlib.sha256("".join(digests.values()).encode()).hexdigest()[:8]
        should_quantize = size >= _MIN_QUANTIZE_BYTES and formats.is_safetensors(self.files)
        quantize_field = {"quantize": "q4_K_M"} if should_quantize else {}
        await _create_model(ollama, {"model": name, "files": digests, **quantize_field}, report)

        info = await ollama.describe_model(name)
        needs_template = info.can_chat and "tools" not in info.capabilities
        if needs_template and (template := await asyncio.to_thread(choose_template, self.files)):
            # A server that runs the model's own template gains nothing from one without tools.
            runs_own_template = await ollama.has_min_version(formats.LLAMA_SERVER_SINCE)
            if ".Tools" in template["template"] or not runs_own_template:
                await _create_model(ollama, {"model": name, "from": name, **template}, report)
        return name


async def check_architecture_support(
    ollama: OllamaProvider, model_name: str, config: Path, report: ProgressCallback
) -> None:
    """Raise `SourceUnavailableError` if the server has no converter for the architecture in `config`.

    Ollama checks the architecture first, so an import without tokenizer and weights fails in either case,
    but with different errors.
    """
    digest = f"sha256:{await compute_digest(config, report)}"
    await _upload_blob(ollama, config, digest, report)
    body = {"model": _PROBE_MODEL, "files": dict.fromkeys(("config.json", "model.safetensors"), digest)}
    try:
        await _create_model(ollama, body, lambda progress: None)
    except ServerConnectionError:
        raise
    except ModelError as error:
        if re.search("(unsupported|unknown) architecture", str(error)):
            raise SourceUnavailableError(
                f"Ollama {await ollama.get_version()} cannot convert the architecture of {model_name}, so "
                "its weights were not downloaded. Choose a GGUF version of the model, or a library tag."
            ) from None
    else:
        await ollama.remove_model(_PROBE_MODEL)


async def compute_digest(path: Path, report: ProgressCallback) -> str:
    digest = hashlib.sha256()
    async for block in _read_blocks(path, "Checking", report):
        await asyncio.to_thread(digest.update, block)
    return digest.hexdigest()


async def _upload_blob(ollama: OllamaProvider, path: Path, digest: str, report: ProgressCallback) -> None:
    try:
        await ollama.request_json("HEAD", f"/api/blobs/{digest}")
    except NotFoundError:
        blocks = _read_blocks(path, "Copying to Ollama", report)
        async with aclosing(blocks):
            await (await ollama.get_connection()).upload(f"/api/blobs/{digest}", path.stat().st_size, blocks)


async def _read_blocks(path: Path, step: str, report: ProgressCallback) -> AsyncGenerator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while block := await asyncio.to_thread(file.read, _BLOCK_BYTES):
            if size > _BLOCK_BYTES:
                report(Progress(step, file.tell(), size))
            yield block


async def _create_model(ollama: OllamaProvider, body: dict[str, Any], report: ProgressCallback) -> None:
    report(Progress("Converting, which can take some minutes"))
    try:
        async with aclosing(ollama.stream_json("/api/create", body)) as lines:
            async for line in lines:
                if line.get("status") == "success":
                    return
                if line.get("total"):
                    report(Progress("Quantising", line.get("completed", 0), line["total"]))
    except TruncatedResponseError:
        pass
    raise ModelError("Ollama stopped before the import was done. Try again.")


def _is_gguf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def make_model_name(text: str) -> str:
    return re.sub(r"[^a-z0-9_.]+", "-", text.lower()).strip("-.")[:80] or "imported"
