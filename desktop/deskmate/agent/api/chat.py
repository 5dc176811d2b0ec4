"""Call an assistant from a program."""

import asyncio
import copy
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, get_args

from deskmate.agent.runtime.assistant_definition import UNNAMED, AssistantDefinition
from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.session.turn_runner import require_valid_syntax
from deskmate.agent.tools.state_store import StateStore, to_json_data
from deskmate.agent.transcript.entries import Mode, ModelReply, PlanProposal, PlanStep, UserMessage
from deskmate.agent.transcript.events import (
    EntryAdded,
    Event,
    PermissionRequested,
    RunDecision,
    RunRequested,
    TextReceived,
    TurnEnded,
    VerificationRequested,
)
from deskmate.agent.transcript.plans import format_plan, parse_edited_plan
from deskmate.changes.patch import format_patch_text
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.storage.database import Database


@dataclass(frozen=True)
class Approval:
    """An approval request. `text` is the code, the diff, the plan or the question."""

    kind: Literal["tool", "run", "changes", "unsandboxed run", "server", "secret", "plan"]
    text: str


class Options(TypedDict, total=False):
    model: str
    host: str
    project: str | Path
    dialect: Literal["native", "guided"]
    mode: Mode
    reflect: int
    stream: Callable[[str], object]
    approve: bool | Callable[[Approval], bool | str | Awaitable[bool | str]]


class Chat:
    """One conversation. Each call opens and closes its own resources."""

    def __init__(self, assistant: AssistantDefinition, **options: Unpack[Options]) -> None:
        self.state = copy.deepcopy(assistant.initial_state)
        self.history: list[dict[str, str]] = []
        self.session: str | None = None
        self._assistant = assistant
        self._options = _validate_options(options)
        self._last_state = to_json_data(self.state)
        self._is_streaming = False

    def __call__(self, text: str, **options: Unpack[Options]) -> Any:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return self.send(text, **options)
        return asyncio.run(self.send(text, **options))

    async def send(self, text: str, **options: Unpack[Options]) -> str:
        """All options except `stream` and `approve` persist for later calls."""
        if not text.strip():
            raise DeskmateError("The message is empty.")
        options = self._options | _validate_options(options)
        project = Project(options.get("project", "."))
        with closing(await asyncio.to_thread(Database)) as db:
            async with aclosing(ProjectServices(project, db, options.get("host"))) as services:
                services.dialect_override = options.get("dialect")
                model = await services.select_model(options.get("model"), remember=False)
                conversation = await open_conversation(services, self._assistant, self.session)
                self.session = conversation.id
                self._options |= {"project": project.root, "model": model.info.name}
                for key in ("host", "dialect", "mode", "reflect"):
                    if key in options:
                        self._options[key] = options[key]
                try:
                    return await self._run_turn(conversation, text, options)
                finally:
                    self._copy_results(conversation)
                    for notice in db.take_notices():
                        logging.getLogger(__name__).warning("%s", notice)

    async def _run_turn(self, conversation: Conversation, text: str, options: Options) -> str:
        if stored := conversation.stored_state:
            if stored.load_error:
                logging.getLogger(__name__).warning("%s", stored.load_error)
            stored.apply_change(self._last_state, to_json_data(self.state))
            await conversation.commit_state()
        self._is_streaming = False
        approve = options.get("approve", False)
        conversation.is_unattended = bool(approve) and not callable(approve)
        conversation.mode, reflect = options.get("mode", "edit"), options.get("reflect", 0)
        handle_event = partial(self._handle_event, options=options)
        answer = await stream_turn(conversation, conversation.send(text, reflect=reflect), handle_event)
        if isinstance(plan := conversation.entries[-1], PlanProposal) and (
            steps := await _request_plan_approval(plan, options)
        ):
            answer = await stream_turn(
                conversation, conversation.carry_out_plan(steps, reflect), handle_event
            )
        await asyncio.to_thread(conversation.workspace.refresh)
        if conversation.was_editing and (revision := conversation.workspace.revision):
            if conversation.is_unattended:
                require_valid_syntax(revision, conversation.id)
            patch = format_patch_text(revision.changes.values())
            if await _request_approval(Approval("changes", patch), options):
                await conversation.accept(revision)
        return answer

    async def _handle_event(self, event: Event, options: Options) -> None:
        stream = options.get("stream", lambda text: None)
        match event:
            case TextReceived(text):
                self._is_streaming = True
                await _await_if_needed(stream(text))
            case EntryAdded(ModelReply(text)):
                if text and not self._is_streaming:  # a reply built by code is not streamed
                    await _await_if_needed(stream(text))
                self._is_streaming = False
            case RunRequested(_, run, plan, decision):
                approval = Approval("run" if plan.isolated else "unsandboxed run", run.code)
                decision.set_result(RunDecision(await _request_approval(approval, options)))
            case VerificationRequested():
                is_approved = await _request_approval(Approval("run", event.code), options)
                event.decision.set_result("turn" if is_approved else "declined")
            case PermissionRequested(_, subject, question, granted):
                granted.set_result(await _request_approval(Approval(subject, question), options))

    def _copy_results(self, conversation: Conversation) -> None:
        self.history = [
            {"role": "user" if isinstance(entry, UserMessage) else "assistant", "content": entry.text}
            for entry in conversation.entries
            if isinstance(entry, UserMessage | ModelReply) and entry.text
        ]
        if not conversation.entries:
            self.session = None  # an empty session is not kept
        if stored := conversation.stored_state:
            self.state, self._last_state = stored.validate(stored.data), stored.data


async def open_conversation(
    services: ProjectResources[Conversation], assistant: AssistantDefinition, session: str | None
) -> Conversation:
    try:
        session = session and services.sessions.get(session).id
    except DeskmateError:  # the user has deleted it
        session = None
    conversation = await Conversation.open(services, assistant, session)
    if assistant.name == UNNAMED and conversation.stored_state:
        # Otherwise all unnamed assistants would share one project-wide state.
        conversation.stored_state = StateStore(assistant.initial_state, conversation.settings, UNNAMED)
    return conversation


async def stream_turn(
    conversation: Conversation,
    turn: Coroutine[Any, Any, TurnEnded],
    handle_event: Callable[[Event], Awaitable[None]],
) -> str:
    """Return the answer. `handle_event` runs in the caller's task; if it raises, the turn is cancelled."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    unsubscribe = conversation.subscribe(events.put_nowait)
    task = asyncio.create_task(turn)
    task.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            await handle_event(event)
    finally:
        task.cancel()
        await asyncio.wait([task])
        unsubscribe()
    if (ended := task.result()).outcome != "done":
        raise DeskmateError(ended.text)
    return ended.text


async def _request_approval(approval: Approval, options: Options) -> bool:
    approve = options.get("approve", False)
    if callable(approve):
        return bool(await _await_if_needed(approve(approval)))
    return approve and approval.kind in ("tool", "run", "changes")  # what `--yes` covers


async def _request_plan_approval(plan: PlanProposal, options: Options) -> Sequence[PlanStep]:
    """Return the approved steps. A string from `approve` is the edited plan."""
    if not callable(approve := options.get("approve", False)):
        return plan.steps if approve else ()
    decision = await _await_if_needed(approve(Approval("plan", format_plan(plan.steps))))
    if isinstance(decision, str):
        return parse_edited_plan(decision, plan.steps)
    return plan.steps if decision else ()


async def _await_if_needed(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _validate_options(options: Options) -> Options:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(
            f"There is no option {min(unknown)}. There are: {', '.join(Options.__annotations__)}."
        )
    if options.get("mode", "edit") not in get_args(Mode):
        raise ValueError(f"mode must be one of {', '.join(get_args(Mode))}, not {options['mode']!r}.")
    return options
