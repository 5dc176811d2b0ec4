"""Stage 2: a request as typed steps. The model chooses among the actions that the facts permit."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from deskmate.agent.pipeline.localize import Localization, localize, read_sources
from deskmate.agent.pipeline.prompts import (
    build_prompt,
    choose_option,
    classify_request,
    get_profile,
    write_text,
)
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.cards import FileCard
from deskmate.agent.transcript.entries import ToolResult
from deskmate.diagnostics.imports import add_missing_imports
from deskmate.errors import DeskmateError
from deskmate.execution.testing.frames import remove_frames
from deskmate.execution.testing.results import FileTexts
from deskmate.search.project_summary import summarize_project
from deskmate.syntax.source_file import SourceLocation

_LAST_STEP_KEY = "last_step"
_FOLLOW_UP = "same"
_SEVERAL = "two tasks"
_MAX_STEPS = 4


class Action(StrEnum):
    EDIT = "change"
    SWEEP = "bulk edit"
    RESTRUCTURE = "split file"
    ADD = "new function"
    CREATE = "new file"
    REPAIR = "fix tests"
    WRITE_TESTS = "write tests"
    RENAME = "rename"
    MOVE = "move"
    DELETE = "delete"
    HEADER = "header"
    DOCUMENT = "docstring"
    RUN_TESTS = "run tests"
    COMMAND = "command"
    CALCULATE = "calculate"
    QUESTION = "question"
    OVERVIEW = "overview"
    CHAT = "chat"


_CHANGES = (
    Action.EDIT,
    Action.SWEEP,
    Action.RESTRUCTURE,
    Action.ADD,
    Action.CREATE,
    Action.RENAME,
    Action.MOVE,
    Action.DELETE,
)


class StepError(DeskmateError):
    """A step cannot be carried out. The message tells the user why."""


@dataclass(frozen=True)
class Candidate:
    texts: FileTexts
    summary: str
    location: SourceLocation | None = None  # what a follow-up refers to
    moves: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Step:
    turn: Turn
    action: Action
    localization: Localization
    request: str  # for prompts: a follow-up includes the request before it
    recent: SourceLocation | None = None  # what the previous step changed
    failure: str = ""  # why the last candidate failed verification
    example: tuple[str, str] | None = None  # language and code of a check taken from the request
    target_test_ids: Sequence[str] = ()

    @property
    def failure_note(self) -> str:
        """The line that tells the model why its last candidate failed."""
        return self.failure and f"Avoid this error: {truncate_middle(self.failure, 80)}\n"

    async def complete_imports(self, texts: FileTexts) -> FileTexts:
        """Add the imports that undefined Python names need, where their source is unambiguous."""
        files = {source.path: source.text for source in self.localization.sources} | dict(texts)
        return await asyncio.to_thread(
            lambda: {path: text and add_missing_imports(path, text, files) for path, text in texts.items()}
        )


async def plan_steps(turn: Turn, request: str, may_split: bool = True) -> AsyncIterator[Step]:
    """Each step is planned after the one before it has run, so that it sees that step's changes."""
    localization = await localize(turn, request)
    previous = await asyncio.to_thread(turn.conversation.settings.get, _LAST_STEP_KEY)
    step = Step(turn, Action.CHAT, localization, request)
    if previous:
        sources = await asyncio.to_thread(read_sources, turn.workspace, [previous["path"]])
        locations = (location for source in sources for location in source.locations)
        step.recent = next((each for each in locations if each.qualified_name == previous["symbol"]), None)
    if turn.feedback and _has_changed_files(turn):  # a critic's feedback revises the change, not repeats it
        step.action, localization.selection, localization.named = Action.EDIT, step.recent, []
        yield step
        return
    if localization.frames:
        options: list[str] = [Action.REPAIR, Action.EDIT, Action.QUESTION]
        message = truncate_middle(remove_frames(request), 120).strip()
        is_question = await classify_request(turn, message, options) == Action.QUESTION
        step.action = Action.QUESTION if is_question else Action.REPAIR
        yield step
        return
    options = [*_list_actions(localization), *[_FOLLOW_UP] * bool(previous), *[_SEVERAL] * may_split]
    choice = await classify_request(turn, request, options) or Action.CHAT
    if choice == Action.CREATE and not localization.new_paths:
        if await _confirm_intent(step, "create a new file", "change existing files") and (
            path := await _suggest_path(step)
        ):
            localization.new_paths.append(path)
        else:
            options.remove(choice)
            choice = await classify_request(turn, request, options) or Action.CHAT
    choice = await _review_choice(step, choice)
    if choice in _CHANGES and request.rstrip().endswith(("?", "\uff1f")):
        choice = (
            choice if await _confirm_intent(step, "change something", "know something") else Action.QUESTION
        )
    if choice == _SEVERAL:
        schema = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": _MAX_STEPS}
        tasks = await turn.ask_json(
            build_prompt(turn, f"{request}\nEach task, in the same words?"), schema, 300
        )
        for task in tasks or [request]:
            async for each in plan_steps(turn, task, may_split=False):
                yield each
        return
    is_located = localization.is_located
    if choice == _FOLLOW_UP or (choice == Action.EDIT and step.recent and not is_located):
        step.request = f"{previous['request']}\nNow: {request}"
        localization.selection = localization.selection or (None if is_located else step.recent)
    step.action = Action(previous["action"] if choice == _FOLLOW_UP else choice)
    yield step


async def _review_choice(step: Step, choice: str) -> str:
    """Where the names in the request do not support `choice`, ask again, with options in concrete terms."""
    localization = step.localization
    functions = [each.name for each in localization.named if each.is_function]
    new_function = next(iter(localization.new_functions), None)
    best = next((each for each in localization.matches if each.name), None)
    intents: dict[str, str]
    match choice:
        # Only the longer prefix has an example that tells a test run from a repair.
        case Action.RUN_TESTS if not get_profile(step.turn).needs_more_examples:
            is_repair = await _confirm_intent(step, "get the code fixed", "see the test results")
            return Action.REPAIR if is_repair else choice
        case Action.ADD if localization.new_members:
            return choice
        case Action.EDIT if new_function and not functions:
            intents = {f"define {new_function}": Action.ADD}
        case Action.ADD if (
            functions and not localization.new_paths and (len(functions) > 1 or not new_function)
        ):
            intents = {"only add a separate function": choice}
        case Action.COMMAND if localization.named_paths and localization.named:
            is_edit = await _confirm_intent(step, f"edit {localization.named_paths[0]}", "run a program")
            return Action.EDIT if is_edit else choice
        case Action.CALCULATE if best and best.source.is_code:
            is_question = await _confirm_intent(step, "look it up in the code", "run a new script")
            return Action.QUESTION if is_question else choice
        case Action.RENAME if (
            not localization.new_paths and best and not (best.is_function or best.symbol.kind == "class")
        ):
            is_edit = await _confirm_intent(step, f"set the value of {best.name}", "rename an identifier")
            return Action.EDIT if is_edit else choice
        case Action.RENAME if not localization.new_paths and (
            new_function or len(localization.new_names) != 1
        ):
            intents = {"only give one symbol another name": choice}
        case Action.HEADER if not re.search(r"#|//|/\*", step.request):
            intents = {"put a comment at the top of files": choice}
        case Action.EDIT if (
            localization.named_paths
            and best
            and best.is_function
            and not (localization.named or localization.selection or step.recent)
        ):
            intents = {}
        case _:
            return choice
    if functions or new_function:
        intents[f"modify {' and '.join(functions[:3]) or 'an existing function'}"] = Action.EDIT
    elif localization.selection:
        intents["edit the selected code"] = Action.EDIT
    else:
        scope = next(iter(localization.named_paths), "the project")
        intents[f"edit just {best.name if best else 'one line'}"] = Action.EDIT
        intents[f"edit all such code in {scope}"] = Action.SWEEP
    return intents.get(await choose_intent(step, list(intents)) or "", choice)


async def choose_intent(step: Step, intents: Sequence[str]) -> str | None:
    listing = " or ".join(f'"{intent}"' for intent in intents)
    return await choose_option(
        step.turn, f"Request: {step.request}\nDoes the user want to {listing}?", intents
    )


async def _confirm_intent(step: Step, intent: str, alternative: str) -> bool:
    return await choose_intent(step, [alternative, intent]) == intent


async def _suggest_path(step: Step) -> str | None:
    """None if the model names a file that exists, so that the request is not for a new one."""
    layout = (await asyncio.to_thread(summarize_project, step.turn.workspace)).layout
    question = f"Files: {layout}\nRequest: {step.request}\nName of the new file?"
    path = await write_text(step.turn, question, "`", ["`", "\n"])
    is_new = not any(f"/{each}".endswith(f"/{path}") for each in step.localization.paths)
    return path if is_new and re.fullmatch(r"[\w.-]+(?:/[\w.-]+)*", path) else None


def _has_changed_files(turn: Turn) -> bool:
    results = (each for each in turn.entries if isinstance(each, ToolResult) and each.id > turn.message.id)
    return any(
        isinstance(each.card, FileCard) and each.card.action not in ("read", "listed") for each in results
    )


async def remember_step(step: Step, location: SourceLocation | None) -> None:
    """Store what a follow-up such as "the same for logout" refers to."""
    value = {
        "action": step.action,
        "request": truncate_middle(step.request, 200),
        "path": location.source.path if location else "",
        "symbol": location.qualified_name if location else "",
    }
    await asyncio.to_thread(step.turn.conversation.settings.set, _LAST_STEP_KEY, value)


def _list_actions(localization: Localization) -> list[Action]:
    actions = list(Action)
    if not (localization.named or localization.named_paths or localization.selection):
        actions = [action for action in actions if action not in (Action.RENAME, Action.MOVE)]
    if not (localization.new_paths or localization.named_paths):
        actions = [action for action in actions if action != Action.MOVE]
    if len(localization.named_paths) != 1 or localization.new_paths or localization.new_functions:
        actions.remove(Action.RESTRUCTURE)
    if localization.is_located and not localization.new_paths:
        actions.remove(Action.CREATE)
    return actions
