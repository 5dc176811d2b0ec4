"""`deskmate run`: one turn without a window."""

import argparse
import asyncio
from contextlib import aclosing, suppress
from functools import partial

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.session.slash_commands import GIT_COMMANDS, parse_command
from deskmate.agent.session.turn_runner import require_valid_syntax
from deskmate.agent.transcript.entries import PlanProposal
from deskmate.agent.transcript.events import StepStarted, TurnEnded
from deskmate.agent.transcript.plans import format_plan
from deskmate.assistants.registry import UntrustedAssistantError, find_assistant
from deskmate.changes.patch import format_patch, format_patch_text
from deskmate.commands import terminal
from deskmate.commands.listeners import ProgressPrinter, print_event, print_json, resolve_approval
from deskmate.commands.storage import open_database, resolve_project
from deskmate.errors import DeskmateError
from deskmate.llm.errors import (
    ModelError,
    ModelNotFoundError,
    OllamaNotInstalledError,
    UnknownContextSizeError,
)
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
lazy from deskmate.agent.session.git_assistance import draft_uncommitted_message, review_uncommitted
lazy from deskmate.commands.plan_approval import request_plan_approval
lazy from deskmate.commands.setup import offer_setup


def main(arguments: argparse.Namespace) -> int:
    with open_database() as db:
        try:
            asyncio.run(_run(arguments, db))
        except DeskmateError as error:
            if arguments.json:
                print_json("failed", error=str(error))
            raise
    return 0


async def _run(arguments: argparse.Namespace, db: Database) -> None:
    session = Sessions(db).get(arguments.session) if arguments.session else None
    if session and arguments.assistant not in (None, session.assistant):
        raise DeskmateError(
            f"Session {session.id} is with the assistant {session.assistant}. Start a new one."
        )
    if session:
        project = resolve_project(db, session, arguments.project, arguments.yes)
    else:
        project = Project(arguments.project or ".")
    name = session.assistant if session else arguments.assistant or "code"
    assistant = find_assistant(
        name, project, db, confirm_trust=_confirm_trust if terminal.is_interactive() else None
    )
    async with aclosing(ProjectServices(project, db, arguments.host)) as services:
        services.dialect_override = arguments.dialect
        conversation = await services.open_conversation(assistant, arguments.session)
        conversation.is_unattended = arguments.yes
        if arguments.json:
            print_json(
                "session", session=conversation.id, project=str(project.root), assistant=assistant.name
            )
        if conversation.stored_state and conversation.stored_state.load_error:
            terminal.print_status(conversation.stored_state.load_error)
        conversation.subscribe(print_event if arguments.json else ProgressPrinter())
        conversation.subscribe(partial(resolve_approval, yes=arguments.yes))
        await _choose_model(services, arguments.model)
        if not services.provider.is_local and services.model:
            terminal.print_status(f"The model is at {services.provider.url}: code leaves this computer.")
        if is_git_command := parse_command(arguments.request)[0] in GIT_COMMANDS:
            ended = await _run_git_command(conversation, arguments.request)
        else:
            ended = await _run_turns(conversation, arguments)
        if ended.outcome == "done" and not arguments.json:
            terminal.print_output(ended.text)
        if not is_git_command and conversation.was_editing:
            await _review_changes(conversation, arguments, ended.outcome == "done")
        if ended.outcome != "done":
            raise DeskmateError(ended.text)
        if arguments.json:
            print_json("done", answer=ended.text)
        elif conversation.entries:
            terminal.print_status(f"Session {conversation.id}")


async def _run_turns(conversation: Conversation, arguments: argparse.Namespace) -> TurnEnded:
    """Send the request. If the outcome is a plan and it is approved, carry it out."""
    ended = await conversation.send(arguments.request, reflect=arguments.reflect, mode=arguments.mode)
    if ended.outcome != "done" or not isinstance(plan := conversation.entries[-1], PlanProposal):
        return ended
    if arguments.yes or terminal.is_interactive():
        terminal.print_status(format_plan(plan.steps))
    if steps := plan.steps if arguments.yes else request_plan_approval(plan.steps):
        return await conversation.carry_out_plan(steps, arguments.reflect)
    terminal.print_status(
        "The plan was not carried out. To approve it later, open the session in the window."
    )
    return ended


async def _run_git_command(conversation: Conversation, request: str) -> TurnEnded:
    (name, arguments), emit = parse_command(request), conversation.transcript.emit
    if arguments:
        raise DeskmateError(f"/{name} takes no arguments.")
    if name == "review":
        emit(StepStarted("Reviewing the uncommitted changes"))
        return TurnEnded("done", (await review_uncommitted(conversation.services, emit)).format_markdown())
    emit(StepStarted("Drafting the commit message"))
    message = await draft_uncommitted_message(conversation.services, emit)
    terminal.print_status("This is a draft of the message. Nothing was committed.")
    return TurnEnded("done", message)


def _confirm_trust(untrusted: UntrustedAssistantError) -> bool:
    terminal.print_code(untrusted.source, "python")
    return terminal.confirm(untrusted.question)


async def _choose_model(services: ProjectServices, name: str | None) -> None:
    with suppress(ModelError):  # the turn reports it, once the request is stored
        try:
            await services.select_model(name)
        except ModelNotFoundError, OllamaNotInstalledError, UnknownContextSizeError:
            if terminal.is_interactive() and (
                chosen := await offer_setup(services.provider, services.db, name)
            ):
                await services.select_model(chosen)


async def _review_changes(conversation: Conversation, arguments: argparse.Namespace, may_apply: bool) -> None:
    await asyncio.to_thread(conversation.workspace.refresh)
    revision, applied = conversation.workspace.revision, False
    if not revision:
        return
    if not arguments.json or (terminal.is_interactive() and not arguments.yes):
        terminal.print_patch(format_patch(revision.changes.values()))
    try:
        if may_apply and arguments.yes:
            require_valid_syntax(revision, conversation.id)
        if may_apply and (arguments.yes or terminal.confirm("Apply these changes?")):
            await conversation.accept(revision)
            applied = True
    finally:
        if arguments.json:
            patch = format_patch_text(revision.changes.values())
            print_json("changes", paths=[*revision.changes], patch=patch, applied=applied)
        if not applied:
            terminal.print_status(
                f"The changes are pending. To apply them: deskmate sessions apply {conversation.id}"
            )
