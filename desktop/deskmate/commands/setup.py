"""`deskmate setup`: install Ollama and a model from a terminal. Every download requires consent."""

import asyncio
from argparse import Namespace
from contextlib import aclosing, closing

from deskmate.commands.progress_bar import ProgressBar
from deskmate.commands.terminal import is_interactive, print_status, read_input
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.llm.chat import ChatModel, ModelOptions, save_context_size
from deskmate.llm.errors import OllamaNotInstalledError, SourceUnavailableError, UnknownContextSizeError
from deskmate.llm.memory import FIT_LABELS, classify_fit, get_total_memory
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.protocol import Provider, is_same_model
from deskmate.llm.providers.factory import create_provider
from deskmate.llm.saved_servers import SavedServers
from deskmate.llm.setup import private_copy, sources
from deskmate.llm.setup.library import LibraryModel
from deskmate.llm.setup.suggestions import rank_suggestions, recommend_model
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings


def main(args: Namespace) -> int:
    with closing(Database()) as db:
        asyncio.run(_run_setup(args, db))
    return 0


async def offer_setup(provider: Provider, db: Database, name: str | None = None) -> str | None:
    """Run the interactive setup within another command. Return the name of the chat model, if any."""
    model = await _Setup(provider, db, yes=False).run(name)
    return model.name if model.can_chat else None


async def _run_setup(args: Namespace, db: Database) -> None:
    settings = Settings(db)
    async with aclosing(create_provider(args.host or settings.get("host"))) as provider:
        model = await _Setup(provider, db, args.yes).run(args.model, args.context_size)
    if args.host:
        SavedServers(db).add_hosts(*filter(None, [settings.get("host")]), provider.build_host_setting())
        settings.set("host", provider.build_host_setting())
        print_status(f"Deskmate will use the server at {provider.url} from now on.")
    if model.can_chat:
        print_status("Open a project with `deskmate FOLDER`.")


class _Setup:
    def __init__(self, provider: Provider, db: Database, yes: bool) -> None:
        self._provider = provider
        self._db = db
        self._yes = yes
        # A remote host's memory size is unknown.
        self._memory = get_total_memory() if provider.is_local else None

    async def run(self, name: str | None, context_size: str | None = None) -> ModelInfo:
        await self._ensure_server()
        can_install = (await self._provider.describe_server()).manages_models
        installed = await self._provider.list_models()
        requested = name or self._choose_model([model for model in installed if model.can_chat], can_install)
        try:
            if can_install:
                model = await self._ensure_model(requested, installed)
            else:
                model = await self._provider.describe_model(requested)
        except SourceUnavailableError as error:
            if name:
                raise
            model = await sources.install_fallback(self._provider, requested, error, self._offer_fallback)
        if model.can_chat:
            self._ensure_context_size(model, context_size)
            Settings(self._db).set("model", model.name)
        print_status(sources.describe_use(model))
        return model

    def _ensure_context_size(self, model: ModelInfo, text: str | None) -> None:
        options = ModelOptions.load(self._db, model.name)
        if text is None and not ChatModel(self._provider, model, options).num_ctx:
            if is_interactive() and not self._yes:
                text = read_input(f"The context size that the server runs {model.name} with, in tokens: ")
            if text is None:
                raise UnknownContextSizeError(model.name)
        if text is not None:
            save_context_size(self._db, model.name, text)

    async def _ensure_server(self) -> None:
        try:
            await self._provider.ensure_running(self._db)
        except OllamaNotInstalledError:
            print_status(
                f"Ollama is not installed. For a graphics card, get it from {private_copy.INSTALLER_URL}."
            )
            if not private_copy.get_install_problem():
                self._require_consent(f"Install a private copy ({private_copy.describe_private_copy()})")
            with ProgressBar() as report:
                await private_copy.install_private_copy(report)
            await self._provider.ensure_running(self._db)
        if not self._provider.is_local:
            print_status(
                f"The server at {self._provider.url} is on another computer: your code will leave this one."
            )

    def _choose_model(self, installed: list[ModelInfo], can_install: bool) -> str:
        if not installed and not can_install:
            raise DeskmateError(f"The server at {self._provider.url} has no chat model. Load one there.")
        last = Settings(self._db).get("model") or ""
        installed.sort(key=lambda model: not is_same_model(model.name, last))
        if self._yes or not is_interactive():
            return installed[0].name if installed else recommend_model(self._memory or 0).name
        choices = {
            model.name: f"installed, {format_size(model.size)}" if model.size else "installed"
            for model in installed
        }
        for suggestion in rank_suggestions(self._memory or 0) if can_install else ():
            if not any(is_same_model(name, suggestion.name) for name in choices):
                verdict = (
                    f" {FIT_LABELS[classify_fit(suggestion.download, self._memory)]}." if self._memory else ""
                )
                choices[suggestion.name] = f"{format_size(suggestion.download)}. {suggestion.about}.{verdict}"
        numbered = {str(number): name for number, name in enumerate(choices, 1)}
        for number, name in numbered.items():
            print_status(f"{number:>3}  {name}: {choices[name]}")
        sources = ", a library tag, a Hugging Face repository or a path" if can_install else ""
        answer = _require_input(f"A number{sources} [1]: ") or "1"
        return numbered.get(answer, answer)

    async def _ensure_model(self, text: str, installed: list[ModelInfo]) -> ModelInfo:
        if model := next((model for model in installed if is_same_model(model.name, text)), None):
            return model
        return await self._install_source(await sources.find_source(text))

    async def _offer_fallback(self, source: sources.Source, error: SourceUnavailableError) -> ModelInfo:
        print_status(f"{error}\nA small model is available instead.")
        return await self._install_source(source)

    async def _install_source(self, source: sources.Source) -> ModelInfo:
        await sources.check_source_support(self._provider, source)
        size = source.download_size
        if size is None and isinstance(source, LibraryModel) and is_interactive() and not self._yes:
            size = await source.fetch_download_size(self._provider)
        if size != 0:
            self._require_consent(
                f"Download {source.name}{f' ({format_size(size)})' if size else ''} from {source.origin}"
            )
        with ProgressBar() as report:
            return await sources.install_source(self._provider, source, report)

    def _require_consent(self, step: str) -> None:
        if self._yes:
            print_status(f"{step}.")
        elif not is_interactive():
            raise DeskmateError(f"{step}? To agree, add --yes or run this in a terminal.")
        elif _require_input(f"{step}? [Y/n] ").lower() not in ("", "y", "yes"):
            raise DeskmateError("Nothing more was downloaded. Run `deskmate setup` when you are ready.")


def _require_input(question: str) -> str:
    if (answer := read_input(question)) is None:
        raise DeskmateError("No answer was given, so nothing more was downloaded.")
    return answer
