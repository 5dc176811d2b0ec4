"""List and load built-in, user and project assistants. A project's file runs only if it is trusted."""

import ast
import copy
import hashlib
import importlib
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Literal

from deskmate.agent.api.assistant import Assistant
from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.project.text import normalize_newlines
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

PROJECT_DIRECTORY = ".deskmate/assistants"
_MAX_BYTES = 1_000_000
_BUILT_IN = {
    "code": ("code", "Reads, changes and runs the project's code."),
    "interpreter": ("interpreter", "Answers by writing and running code."),
    "records": ("records.assistant", "Keeps the records of a CSV or JSON file."),
    "todo": ("todo", "Keeps a to-do list."),
}


@dataclass(frozen=True)
class AssistantInfo:
    name: str
    description: str
    origin: Literal["built-in", "user", "project"]
    is_trusted: bool = True


class UntrustedAssistantError(DeskmateError):
    """A project's file that is not trusted. `trust` applies to `data`, not to later content of `path`."""

    def __init__(self, path: str, data: bytes, settings: Settings) -> None:
        super().__init__(
            f"{path} is this project's own code, and is not trusted as it is now. To read and trust it, "
            "choose it in the window, or run this command on a terminal."
        )
        self.path = path
        self.source = _decode_source(path, data)
        self.question = f"Trust {path}? It runs outside the sandbox, with all your rights."
        self._data, self._settings = data, settings

    def trust(self) -> None:
        self._settings.set(f"trusted:{self.path}", _compute_digest(self._data))


def get_user_directory() -> Path:
    return get_data_home() / "assistants"


def list_assistants(project: Project, db: Database) -> list[AssistantInfo]:
    """List the assistants without executing any file. Blocking."""
    assistants = {name: AssistantInfo(name, summary, "built-in") for name, (_, summary) in _BUILT_IN.items()}
    for name in _list_names(get_user_directory()):
        assistants[name] = _read_info(name, "user", project, db)
    for name in _list_names(project.root / PROJECT_DIRECTORY):
        if name not in assistants:
            assistants[name] = _read_info(name, "project", project, db)
    return list(assistants.values())


def find_assistant(
    name: str,
    project: Project,
    db: Database,
    confirm_trust: Callable[[UntrustedAssistantError], bool] | None = None,
) -> Assistant:
    """Load the assistant `name`. A project's file never shadows another assistant. Blocking."""
    if name in _list_names(get_user_directory()):
        file = get_user_directory() / f"{name}.py"
        return _load_assistant(name, str(file), _read_user_file(name), {"__file__": str(file)})
    if name in _BUILT_IN:
        module = importlib.import_module(f"deskmate.assistants.{_BUILT_IN[name][0]}")
        built_in: Assistant = module.assistant
        return built_in
    if name not in _list_names(project.root / PROJECT_DIRECTORY):
        names = ", ".join(listing.name for listing in list_assistants(project, db))
        raise DeskmateError(f"There is no assistant named {name}. There are: {names}.")
    path, data = _read_project_file(name, project)
    if not _is_trusted(path, data, project, db):
        untrusted = UntrustedAssistantError(path, data, Settings(db, str(project.root)))
        if not (confirm_trust and confirm_trust(untrusted)):
            raise untrusted
        untrusted.trust()
    # Without `__file__`, the module cannot locate its sibling files, which are not trusted.
    return _load_assistant(name, path, data, {})


def _list_names(directory: Path) -> list[str]:
    """Exclude `code`: the default assistant is the fallback when another one fails to load."""
    names = (file.stem for file in directory.glob("[!._]*.py"))
    return sorted(name for name in names if name != "code")


def _read_user_file(name: str) -> bytes:
    try:
        return (get_user_directory() / f"{name}.py").read_bytes()
    except OSError as error:
        raise DeskmateError(f"{error.filename} cannot be read: {error.strerror}.") from None


def _read_project_file(name: str, project: Project) -> tuple[str, bytes]:
    path = f"{PROJECT_DIRECTORY}/{name}.py"
    if project.resolve(path) != path or (state := project.read(path)) is None:
        raise DeskmateError(f"{path} is a link, or lies behind one. Only a plain file can be trusted.")
    if len(state.data) > _MAX_BYTES:
        raise DeskmateError(f"{path} is larger than the limit of 1 MB.")
    return path, state.data


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_trusted(path: str, data: bytes, project: Project, db: Database) -> bool:
    return bool(Settings(db, str(project.root)).get(f"trusted:{path}") == _compute_digest(data))


def _decode_source(path: str, data: bytes) -> str:
    """Return the text that is both displayed and executed. An encoding declaration is ignored."""
    try:
        return normalize_newlines(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise DeskmateError(f"{path} is not UTF-8. Save it in that encoding.") from None


def _read_info(
    name: str, origin: Literal["user", "project"], project: Project, db: Database
) -> AssistantInfo:
    try:
        path, data = (
            _read_project_file(name, project) if origin == "project" else (name, _read_user_file(name))
        )
        is_trusted = origin == "user" or _is_trusted(path, data, project, db)
        return AssistantInfo(name, _parse_description(_decode_source(path, data)), origin, is_trusted)
    except DeskmateError as error:
        return AssistantInfo(name, str(error), origin, origin == "user")


def _parse_description(source: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return "This file is not valid Python."
    for statement in reversed(tree.body):
        match statement:
            case ast.Assign(targets=[ast.Name("assistant")], value=ast.Call(args=args, keywords=keywords)):
                values = [*args, *(keyword.value for keyword in keywords if keyword.arg == "description")]
                return str(values[0].value) if values and isinstance(values[0], ast.Constant) else ""
    return ""


def _load_assistant(name: str, path: str, data: bytes, module_globals: dict[str, str]) -> Assistant:
    source = _decode_source(path, data)
    module = ModuleType(f"deskmate_assistant_{_compute_digest(data)[:16]}")
    vars(module).update(module_globals)
    sys.modules[module.__name__] = module  # pydantic and dataclasses resolve annotations through it
    try:
        with redirect_stdout(sys.stderr):  # stdout is reserved for the answer
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        assistant = vars(module).get("assistant")
        if isinstance(assistant, Assistant):
            _check_tools(assistant)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise DeskmateError(f"{path} could not be loaded. {_format_load_error(error, path)}") from None
    if not isinstance(assistant, Assistant):
        raise DeskmateError(f"{path} defines no assistant. It needs a line `assistant = Assistant(...)`.")
    named_copy = copy.copy(assistant)
    named_copy.name = name
    return named_copy


def _check_tools(assistant: Assistant) -> None:
    """Validate the tool schemas at load time instead of during the first turn."""
    for tool in assistant.tools:
        try:
            _ = tool.schema
        except Exception as error:
            raise TypeError(f"the parameters of {tool.name} cannot be given as JSON: {error}") from None
    for frame in assistant.frames.values():
        _check_tools(frame)


def _format_load_error(error: BaseException, path: str) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == path:
        lines, message = [error.lineno or 1], error.msg
    elif isinstance(error, SystemExit):
        message = "it exits"
    return (f"Line {lines[-1]}: " if lines else "") + message.partition("\n")[0][:300]
