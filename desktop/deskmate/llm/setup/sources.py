"""Resolve a model name, repository or path to a source, and install it."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, unquote

from deskmate.llm.errors import ModelError, SourceUnavailableError
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.protocol import Provider, is_same_model
from deskmate.llm.providers.factory import require_ollama
from deskmate.llm.providers.ollama import reject_cloud_name
from deskmate.llm.setup.formats import check_format_support
from deskmate.llm.setup.hub import HubModel, find_hub_model
from deskmate.llm.setup.library import LibraryModel
from deskmate.llm.setup.local_files import DiskModel
from deskmate.llm.setup.progress import ProgressCallback
from deskmate.llm.setup.suggestions import get_fallbacks, load_suggestions

type Source = LibraryModel | HubModel | DiskModel

_PASTED_LIBRARY = re.compile(r"ollama (?:run|pull) +|(?:https://)?ollama\.com/(?:library/)?")
_REPOSITORY = re.compile(
    r"(?P<site>(?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/)?(?P<name>\w[\w.-]*/\w[\w.-]*)"
    r"(?::(?P<tag>[\w.-]+))?"
    r"(?(site)(?:/(?:blob|resolve|raw|tree)/(?P<revision>[^/?#]+)/?(?P<path>[^?#]*)|/[^?#]*)?"
    r"(?:\?(?P<query>[^#]*))?(?:#.*)?)"
)


async def find_source(text: str) -> Source:
    """Parse a path, a Hugging Face repository or a library tag. Only a repository causes a request."""
    text = text.strip().strip("\"'")
    if _is_path(text):
        with _translate_disk_errors():
            return await asyncio.to_thread(DiskModel.from_path, Path(os.path.expanduser(text)))
    if pasted := _PASTED_LIBRARY.match(text):
        text = text[pasted.end() :]
    match = _REPOSITORY.fullmatch(text)
    if match and (match["site"] or not pasted):
        quantization = "" if match["tag"] == "latest" else match["tag"] or ""
        # A repository's page links to a GGUF file through this parameter.
        [path, *_] = parse_qs(match["query"] or "").get("show_file_info", [unquote(match["path"] or "")])
        revision = unquote(match["revision"] or "main")
        if hub_model := await find_hub_model(match["name"], quantization, revision, path):
            return hub_model
        if match["site"]:
            raise SourceUnavailableError(
                f"Hugging Face has no public repository {match['name']}. Check the name."
            )
    if not re.fullmatch(r"\w[\w./:-]*", text):
        raise ModelError(f"{text!r} is not a library tag, a Hugging Face repository or a path.")
    reject_cloud_name(text)
    return LibraryModel(
        text, next((s.download for s in load_suggestions() if is_same_model(s.name, text)), None)
    )


async def check_source_support(provider: Provider, source: Source) -> None:
    """Raise `SourceUnavailableError` if the server cannot import `source`. Call it before the consent."""
    ollama = await require_ollama(provider)
    if not isinstance(source, LibraryModel):
        await check_format_support(ollama, source.name, list(source.files))


async def install_source(provider: Provider, source: Source, report: ProgressCallback) -> ModelInfo:
    ollama = await require_ollama(provider)
    await check_source_support(ollama, source)
    with _translate_disk_errors():
        return await ollama.describe_model(await source.install_model(ollama, report))


async def install_fallback(
    provider: Provider,
    failed_name: str,
    error: SourceUnavailableError,
    offer_source: Callable[[Source, SourceUnavailableError], Awaitable[ModelInfo]],
) -> ModelInfo:
    """Pass each reachable, supported fallback to `offer_source` until one is installed.

    Only a suggested chat model is substituted. Raises the last installation error if none is left.
    """
    fallback_names = [each.name for each in get_fallbacks()]
    if not any(each.name == failed_name and each.role != "search" for each in load_suggestions()):
        raise error
    installed = await provider.list_models()
    if any(is_same_model(model.name, name) for model in installed for name in fallback_names):
        raise error
    for name in fallback_names:
        if name == failed_name:
            continue
        try:
            source = await find_source(name)
            await check_source_support(provider, source)
        except SourceUnavailableError:
            continue
        try:
            return await offer_source(source, error)
        except SourceUnavailableError as fallback_error:
            error = fallback_error
    raise error


async def remove_model(provider: Provider, name: str) -> None:
    await (await require_ollama(provider)).remove_model(name)


def describe_use(model: ModelInfo) -> str:
    """Return a sentence that tells the user how `model` will be used."""
    if not model.can_chat:
        return f"{model.name} is ready. Search will use it."
    if model.default_dialect == "native":
        return f"{model.name} is ready, and calls tools itself."
    reason = "is small" if "tools" in model.capabilities else "cannot call tools"
    return f"{model.name} is ready. It {reason}, so Deskmate will use the guided dialect."


def _is_path(text: str) -> bool:
    if text.startswith(("/", "~", ".")) or "\\" in text or os.path.isabs(text):
        return True
    if text.endswith(".gguf"):
        match = _REPOSITORY.fullmatch(text)
        return "://" not in text and not (match and match["site"])
    # A directory without weights does not shadow a library tag of the same name.
    return bool(text) and any(any(Path(text).glob(weights)) for weights in ("*.safetensors", "*.gguf"))


@contextmanager
def _translate_disk_errors() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"{error.filename or 'The model'} cannot be used: {error.strerror or error}."
        ) from error
