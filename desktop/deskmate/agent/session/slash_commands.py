"""Recognize a slash command in a message, and expand it to the request that the model receives."""

import os
import re
from dataclasses import replace
lazy from difflib import get_close_matches

from deskmate.agent.session.command_files import SlashCommand, list_command_files, load_command
from deskmate.agent.tools.modes import ModeError
from deskmate.agent.transcript.entries import FIX_TESTS_REQUEST, Mode, UserMessage
from deskmate.errors import DeskmateError
from deskmate.project.root import Project

COMMAND = re.compile(r"/(\w(?:[\w.:-]*\w)?)(?:\s+(.*))?", re.DOTALL)
GIT_COMMANDS = ("review", "commit")  # they take no turn: the window and `deskmate run` handle them
BUILT_IN_COMMANDS = (
    SlashCommand("fix", "Fix the failing tests, or what you describe", "[problem]"),
    SlashCommand("test", "Run the tests, or write tests for what you name", "[code]"),
    SlashCommand("explain", "Explain code or the project, and change nothing", "[code]"),
    SlashCommand("review", "Comment on the uncommitted changes"),
    SlashCommand("commit", "Draft a commit of the uncommitted changes"),
)
_MODES_BY_STRICTNESS: tuple[Mode, ...] = ("ask", "plan", "edit")
_TYPO_SIMILARITY = 0.65
_MAX_LISTED_FILES = 500


def parse_command(text: str) -> tuple[str, str]:
    """Return the name and the arguments, or empty strings if `text` lacks the syntax of a command."""
    match = COMMAND.fullmatch(text)
    return (match[1].lower(), (match[2] or "").strip()) if match else ("", "")


def list_commands(project: Project) -> list[SlashCommand]:
    """Blocks."""
    built_in = {command.name for command in BUILT_IN_COMMANDS}
    files = [*list_command_files(project).items()][:_MAX_LISTED_FILES]
    return [*BUILT_IN_COMMANDS, *(load_command(project, *item) for item in files if item[0] not in built_in)]


def expand_command(message: UserMessage, project: Project) -> UserMessage:
    """Return `message` unchanged if it is no command. Blocks."""
    name, arguments = parse_command(message.text)
    if name in GIT_COMMANDS:
        raise DeskmateError(f"/{name} works only as a new message, in the window or with `deskmate run`.")
    if name in ("fix", "test") and message.mode == "ask":
        raise ModeError(f"/{name}", message.mode)
    if name in ("fix", "test", "explain"):
        action, expansion = _expand_built_in(name, arguments, message)
        mode = "ask" if name == "explain" else message.mode
        return replace(message, expansion=expansion, action=action, mode=mode)
    if name not in (files := list_command_files(project)):
        _reject_typo(name, arguments, [*(command.name for command in BUILT_IN_COMMANDS), *files])
        return message
    if (command := load_command(project, name, files[name])).error:
        raise DeskmateError(command.error)
    expansion = command.template.replace("$ARGUMENTS", arguments)
    if "$ARGUMENTS" not in command.template:
        expansion += f"\n\n{arguments}"
    if not expansion.strip():
        raise DeskmateError(f"/{name} needs arguments.")
    mode = min(command.mode, message.mode, key=_MODES_BY_STRICTNESS.index)
    return replace(message, expansion=expansion.strip(), mode=mode)


def _expand_built_in(name: str, arguments: str, message: UserMessage) -> tuple[str, str]:
    """Return the pipeline's action and the request."""
    has_selection = any(attachment.start for attachment in message.attachments)
    subject = arguments or ("this code" if has_selection else "")
    if name == "fix":
        return "fix tests", f"Fix: {subject}" if subject else FIX_TESTS_REQUEST
    if name == "test":
        return ("write tests", f"Write tests for {subject}") if subject else ("run tests", "Run the tests.")
    if subject or message.attachments:
        return "question", f"Explain {subject or message.attachments[0].path}"
    return "overview", "Explain this project."


def _reject_typo(name: str, arguments: str, names: list[str]) -> None:
    """Other text that starts with a slash, such as `/login returns 500`, is an ordinary message."""
    if not name or "." in name or os.path.lexists(f"/{name}"):
        return
    similar = get_close_matches(name, names, 1, _TYPO_SIMILARITY)
    if similar or not arguments:
        hint = f"Did you mean /{similar[0]}?" if similar else f"There are: /{', /'.join(names[:20])}."
        raise DeskmateError(f"There is no command /{name}. {hint} To send it as text, start with a space.")
