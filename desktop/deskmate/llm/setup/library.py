"""Models that Ollama pulls itself. It keeps partial blobs, so a repeated pull resumes."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from deskmate.llm.errors import (
    ModelError,
    ServerConnectionError,
    SourceUnavailableError,
    TruncatedResponseError,
)
from deskmate.llm.protocol import Provider
from deskmate.llm.providers.factory import require_ollama
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.llm.providers.ollama_server import get_model_store
from deskmate.llm.setup.progress import Progress, ProgressCallback, require_space
from deskmate.llm.setup.suggestions import get_starter


@dataclass(frozen=True)
class LibraryModel:
    name: str
    download_size: int | None = None  # bytes; the registry reports it only once a pull begins
    origin: str = "Ollama's library"

    async def fetch_download_size(self, provider: Provider) -> int:
        """Begin a pull, and cancel it as soon as it reports the size of the weights."""
        async with aclosing(self._pull_model(await require_ollama(provider))) as steps:
            async for step in steps:
                if step.total:
                    return step.total
        return 0

    async def install_model(self, ollama: OllamaProvider, report: ProgressCallback) -> str:
        checked_size = 0
        async with aclosing(self._pull_model(ollama)) as steps:
            async for step in steps:
                if ollama.is_local and step.total > checked_size:
                    require_space((get_model_store(), step.total - step.completed))
                    checked_size = step.total
                report(step)
        return self.name

    async def _pull_model(self, ollama: OllamaProvider) -> AsyncGenerator[Progress]:
        layers: dict[str, tuple[int, int]] = {}
        try:
            async with aclosing(
                ollama.stream_json("/api/pull", {"model": self.name, "stream": True})
            ) as lines:
                async for line in lines:
                    if line.get("status") == "success":
                        return
                    if line.get("total"):
                        layers[line.get("digest", "")] = line.get("completed", 0), line["total"]
                        yield Progress("Downloading", *map(sum, zip(*layers.values(), strict=True)))
                    else:
                        yield Progress("Checking the download" if layers else "Looking for the model")
        except TruncatedResponseError:
            pass
        except ServerConnectionError:
            raise
        except ModelError as error:
            raise self._translate_error(error) from None
        raise ModelError(f"The download of {self.name} broke off. Try again: it resumes where it stopped.")

    def _translate_error(self, error: ModelError) -> ModelError:
        message = str(error).lower()
        # The registry's 412 arrives inside the stream, as "pull model manifest: 412: ...".
        if "manifest: 412" in message or "newer ollama" in message:
            return SourceUnavailableError(
                f"{self.name} needs a newer Ollama. Update Ollama, or choose a model that this version "
                f"runs, such as {get_starter().name}."
            )
        if any(phrase in message for phrase in ("file does not exist", "not found", "invalid model name")):
            return SourceUnavailableError(
                f"{self.origin} has no model {self.name}. Check the name and its tag."
            )
        if "pull model manifest" in message:
            reason = str(error).partition(". Try again")[0]
            return SourceUnavailableError(
                f"Ollama could not get {self.name} from {self.origin}. Check the network, or choose "
                f"another source. ({reason})"
            )
        return error
