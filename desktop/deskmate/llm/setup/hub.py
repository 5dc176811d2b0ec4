"""Models from a Hugging Face repository. HF_ENDPOINT names a mirror, HF_TOKEN opens gated models."""

import asyncio
import re
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from deskmate.directories import get_data_home
from deskmate.llm.errors import ModelError, SourceUnavailableError
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.llm.providers.ollama_server import get_model_store
from deskmate.llm.setup import formats
from deskmate.llm.setup.library import LibraryModel
from deskmate.llm.setup.local_files import (
    DiskModel,
    check_architecture_support,
    compute_digest,
    estimate_import_size,
    make_model_name,
)
from deskmate.llm.setup.progress import Progress, ProgressCallback, require_space

# First used inside lambdas, so that the import runs in the worker thread.
lazy from deskmate.llm.setup.hub_client import download_file, list_files

ORIGIN = "Hugging Face"
_DEFAULT_QUANTIZATION = "Q4_K_M"


@dataclass(frozen=True)
class HubFile:
    path: str
    size: int
    sha256: str  # empty for small files


@dataclass(frozen=True)
class HubModel:
    """Safetensors or GGUF files that Deskmate downloads and then imports."""

    name: str
    repository: str
    revision: str
    files: dict[str, HubFile]  # keyed by the file name sent to Ollama
    origin: str = ORIGIN

    @property
    def download_size(self) -> int:
        return sum(file.size for file in self.files.values())

    async def install_model(self, ollama: OllamaProvider, report: ProgressCallback) -> str:
        directory = get_data_home() / "downloads" / self.name.replace("/", "--")
        paths = {name: directory / name for name in self.files}
        resumed_sizes = {name: _prepare_resume(paths[name], file) for name, file in self.files.items()}
        import_size = estimate_import_size(self.files, self.download_size) if ollama.is_local else 0
        require_space(
            (directory, self.download_size - sum(resumed_sizes.values())), (get_model_store(), import_size)
        )
        completed_size = 0
        for name, file in self.files.items():  # the weights are last
            await self._download_file(file, paths[name], completed_size + resumed_sizes[name], report)
            completed_size += file.size
            if name == "config.json":
                await check_architecture_support(ollama, self.name, paths[name], report)
        checksums = {name: file.sha256 for name, file in self.files.items()}
        installed_name = await DiskModel(self.name, paths, checksums).install_model(ollama, report)
        await asyncio.to_thread(shutil.rmtree, directory)
        return installed_name

    async def _download_file(
        self, file: HubFile, target: Path, completed_size: int, report: ProgressCallback
    ) -> None:
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def report_progress() -> None:
            if not cancelled.is_set():
                report(Progress("Downloading", completed_size, self.download_size))

        def handle_chunk(byte_count: int) -> None:
            nonlocal completed_size
            if cancelled.is_set():
                raise asyncio.CancelledError
            completed_size += byte_count
            loop.call_soon_threadsafe(report_progress)

        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            await asyncio.to_thread(
                lambda: download_file(
                    self.repository, self.revision, file.path, file.size, target, handle_chunk
                )
            )
        finally:
            cancelled.set()
        if file.sha256 and await compute_digest(target, report) != file.sha256:
            target.unlink()
            raise ModelError(f"{file.path} arrived damaged and was discarded. Try again.")


async def find_hub_model(
    repository: str, quantization: str = "", revision: str = "main", path: str = ""
) -> HubModel | LibraryModel | None:
    """Return the model in `repository`, or None if there is no such repository.

    `path` is the file or directory that a link points to.
    """
    entries = await asyncio.to_thread(lambda: list_files(repository, revision))
    if entries is None:
        return None
    files = {
        each.path: HubFile(each.path, each.size, each.lfs.sha256 if each.lfs else "") for each in entries
    }
    owner, _, model_name = repository.partition("/")
    namespace = owner.replace(".", "-")  # as Ollama's names allow

    ggufs = [name for name in files if formats.is_model_gguf(name)]
    linked_ggufs = [name for name in ggufs if path and PurePosixPath(name).is_relative_to(path)]
    if path.endswith(".gguf") and not linked_ggufs:
        raise SourceUnavailableError(f"{repository} has no model file {path}. Check the link.")
    if ggufs and not path.endswith(".safetensors"):
        shards = formats.list_shard_names(_select_gguf(repository, linked_ggufs or ggufs, quantization))
        if missing := [name for name in shards if name not in files]:
            raise SourceUnavailableError(f"{repository} lacks the shard {missing[0]}.")
        if len(shards) == 1 and not linked_ggufs and revision == "main":
            # Ollama pulls these itself, with a template that Hugging Face supplies.
            return LibraryModel(
                f"hf.co/{repository}:{quantization or 'latest'}", files[shards[0]].size, ORIGIN
            )
        # Path.name also keeps a name from the server inside the download directory.
        name = make_model_name(formats.get_gguf_stem(Path(shards[0]).name))
        return HubModel(f"{namespace}/{name}", repository, revision, {Path(s).name: files[s] for s in shards})
    if names := formats.select_safetensors_files(files):
        return HubModel(f"{namespace}/{model_name[:80]}", repository, revision, {n: files[n] for n in names})
    raise ModelError(f"{repository} holds neither GGUF files nor safetensors with a config.json.")


def _select_gguf(repository: str, names: list[str], quantization: str) -> str:
    """Return the file of `quantization`. By default: Q4_K_M, or else the first file."""
    suffix = re.escape((quantization or _DEFAULT_QUANTIZATION).removesuffix(".gguf"))
    pattern = re.compile(rf"(?:^|[-_./]){suffix}$", re.IGNORECASE)
    matches = [name for name in names if pattern.search(formats.get_gguf_stem(name))]
    if quantization and not matches:
        available = ", ".join(sorted({formats.get_gguf_stem(name) for name in names}))
        raise SourceUnavailableError(f"{repository} has no quantization {quantization}. It has: {available}.")
    return min(matches, key=len) if matches else names[0]


def _prepare_resume(target: Path, file: HubFile) -> int:
    """Return the size of the partial download in `target`. One that cannot be verified is deleted."""
    if target.exists() and file.sha256 and (size := target.stat().st_size) <= file.size:
        return size
    target.unlink(missing_ok=True)
    return 0
