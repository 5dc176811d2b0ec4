"""The operations that the window, the command line and the library perform on one open session."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, Literal

from deskmate.agent.prompting.messages import USER_COMMENT_PREFIX
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.prompting.warmup import PromptPrefix, Warmup
from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.session.history_label import find_history_label
from deskmate.agent.session.message_context import build_message_context
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.session.slash_commands import expand_command, parse_command
from deskmate.agent.session.turn_runner import create_dialect, run_turn
from deskmate.agent.session.turn_task import TurnTask
from deskmate.agent.tools.code_runs import create_run_call
from deskmate.agent.transcript.entries import (
    Attachment,
    DraftOffer,
    Entry,
    Evidence,
    Mode,
    ModelReply,
    Notice,
    PlanProposal,
    PlanStep,
    StateChange,
    ToolResult,
    UserMessage,
)
from deskmate.agent.transcript.events import Event, RevisionChanged, TurnEnded
from deskmate.agent.transcript.plans import format_plan
from deskmate.agent.transcript.tree import find_last, run_shielded
from deskmate.changes.decision import Decision, Selection
from deskmate.changes.revision import FileChange, Revision
from deskmate.errors import DeskmateError
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan
from deskmate.llm.chat import ChatModel
from deskmate.storage.database import sanitize_text
lazy from deskmate.agent.session import checks

_FALLBACK_CONTEXT_SIZE = 4096  # while no model is loaded


class Conversation(ConversationState):
    def __init__(
        self,
        services: ProjectResources[Conversation],
        assistant: AssistantDefinition,
        session_id: str,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        """Blocks while the session loads: use `open`."""
        self.services = services
        self.mode: Mode = "edit"  # of a message that names none
        self._loop = loop
        self._decision_lock = asyncio.Lock()
        self._warmup = Warmup(self._build_prefix)
        with ExitStack() as cleanup:
            cleanup.callback(services.sessions.acquire_lock(session_id).release)
            super().__init__(services.project, services.db, assistant, session_id)
            self.workspace.subscribe(self._emit_revision_changed)
            cleanup.callback(self.workspace.unsubscribe, self._emit_revision_changed)
            self._release = cleanup.pop_all().close
        self.turn_task = TurnTask(self.transcript, self.runs, lambda: services.dialect == "native")

    @staticmethod
    async def open(
        services: ProjectResources[Conversation], assistant: AssistantDefinition, session_id: str | None
    ) -> Conversation:
        """Open the session `session_id`, or a new one, and add it to `services.conversations`."""
        loop, sessions, root = asyncio.get_running_loop(), services.sessions, services.project.root

        def load_conversation() -> Conversation:
            services.history.recover()
            if session_id and (project := sessions.get(session_id).project) != sanitize_text(str(root)):
                raise DeskmateError(f"Session {session_id} belongs to the project {project}.")
            return Conversation(
                services, assistant, session_id or sessions.create(root, assistant.name), loop
            )

        conversation = await asyncio.to_thread(load_conversation)
        services.conversations.append(conversation)
        await conversation.turn_task.close_pending_calls("Deskmate was closed before this call ended.")
        error = conversation.stored_state.load_error if conversation.stored_state else ""
        if error and not any(
            isinstance(entry, Notice) and entry.text == error for entry in conversation.entries
        ):
            await conversation.record(Notice(error, "warning"))
        return conversation

    @property
    def busy(self) -> bool:
        return self.turn_task.busy

    @property
    def auto_approve(self) -> bool:
        return self.runs.auto_approve

    @auto_approve.setter
    def auto_approve(self, value: bool) -> None:
        self.runs.auto_approve = value

    @property
    def context_tokens(self) -> int:
        reply = find_last(self.entries, ModelReply)
        return reply.context_tokens if reply else 0

    @property
    def evidence(self) -> Evidence | None:
        """The latest evidence since the pending changes were last empty."""
        for entry in reversed(self.entries):
            if isinstance(entry, Evidence):
                return entry
            if not self.transcript.get_revision_id(entry.id):
                break
        return None

    def is_stale(self, evidence: Evidence) -> bool:
        """Return whether the changes differ from the verified ones, or did when they were decided."""
        later = (self.transcript.get_revision_id(each.id) for each in self.entries if each.id > evidence.id)
        revision_ids = takewhile(bool, chain(later, [self.workspace.revision.id]))
        return [evidence.revision, *revision_ids][-1] != evidence.revision

    @property
    def checks(self) -> Literal["passed", "failed", "stale"] | None:
        if not (evidence := self.evidence):
            return None
        if evidence.revision != self.workspace.revision.id:
            return "stale"
        return "failed" if not evidence.passed else "passed" if evidence.tested else None

    @property
    def was_editing(self) -> bool:
        """Whether the latest turn was in edit mode. After any other, no pending change is accepted."""
        message = find_last(self.entries, UserMessage)
        return message is not None and message.mode == "edit"

    @property
    def open_plan(self) -> PlanProposal | None:
        """The latest plan, unless a message in edit mode, such as its approval, follows it."""
        for entry in reversed(self.entries):
            if isinstance(entry, PlanProposal):
                return entry
            if isinstance(entry, UserMessage) and entry.mode == "edit":
                break
        return None

    def subscribe(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        return self.transcript.subscribe(listener)

    def get_sibling_ids(self, entry: Entry) -> list[int]:
        return self.transcript.get_siblings(entry)

    async def send(
        self,
        text: str,
        attachments: Sequence[Attachment] = (),
        images: Sequence[str] = (),
        reflect: int = 0,
        mode: Mode | None = None,
    ) -> TurnEnded:
        """Store the message and run a turn. An error in the turn is recorded as a `Notice`.

        An invalid slash command raises, and nothing is stored.
        """
        message = UserMessage(text, tuple(attachments), tuple(images), mode=mode or self.mode)
        return await self._send_message(await self._expand_command(message), reflect)

    async def carry_out_plan(self, steps: Sequence[PlanStep], reflect: int = 0) -> TurnEnded:
        """Approve the open plan. `steps` are its steps after the user's edits."""
        if not (proposal := self.open_plan):
            raise DeskmateError("This session has no plan that awaits approval.")
        if not steps:
            raise DeskmateError("The plan has no steps.")
        request = find_last([entry for entry in self.entries if entry.id < proposal.id], UserMessage)
        text, attachments = (
            f"Carry out this plan:\n{format_plan(steps)}",
            request.attachments if request else (),
        )
        return await self._send_message(UserMessage(text, attachments, plan=tuple(steps)), reflect)

    async def resend(
        self,
        entry: UserMessage,
        text: str,
        attachments: Sequence[Attachment] | None = None,
        images: Sequence[str] | None = None,
        reflect: int = 0,
        mode: Mode | None = None,
    ) -> TurnEnded:
        """Send `text` in place of `entry`, on a new branch."""
        attachments = entry.attachments if attachments is None else attachments
        images = entry.images if images is None else images
        message = UserMessage(text, tuple(attachments), tuple(images), mode=mode or self.mode)
        message = await self._expand_command(replace(message, is_comment=entry.is_comment))
        return await self._send_message(message, reflect, replaced_entry=entry)

    async def retry(self, entry: Entry | None = None, reflect: int = 0) -> TurnEnded:
        """Resend the message at or before `entry`. Without `entry`, resume the interrupted turn."""
        message = find_last(
            [each for each in self.entries if entry is None or each.id <= entry.id], UserMessage
        )
        if message is None:
            raise DeskmateError("There is no message to try again.")
        if entry:
            return await self._send_message(replace(message, context=""), reflect, replaced_entry=message)
        return await self.turn_task.run(lambda: self._run_turn(message, reflect))

    async def take_draft(self, draft: DraftOffer) -> None:
        """Make `draft` pending, merged with the changes on disk since."""
        self.turn_task.require_idle()
        if self.workspace.revision and self.workspace.revision.id != draft.base_revision:
            raise DeskmateError("Other changes are pending. Accept or reject them, then take the draft.")
        await self._restore_revision(draft)
        note = "The user took the withdrawn changes, which are pending again."
        await self.record(Notice("", for_model=note))
        await self.record(
            Evidence(draft.summary, False, draft.tested, self.workspace.revision.id, draft.failure)
        )

    async def keep_trying(self, draft: DraftOffer, reflect: int = 0) -> TurnEnded:
        """Send the request of `draft` again, with its failure as feedback."""
        sent = find_last([entry for entry in self.entries if entry.id < draft.id], UserMessage)
        assert sent
        return await self._send_message(replace(sent, context=""), reflect, feedback=draft.failure)

    def stop(self) -> None:
        self.turn_task.stop()

    async def switch_to(self, entry_id: int) -> None:
        self.turn_task.require_idle()
        await self.transcript.switch_to(entry_id)
        await self._restore_revision(self.entries[-1])

    async def fork(self, entry: Entry | None = None) -> str:
        return await asyncio.to_thread(self.services.sessions.fork, self.id, entry.id if entry else None)

    async def load_requests(self, entry: Entry) -> list[dict[str, Any]]:
        return list(await asyncio.to_thread(self.services.sessions.load_requests, entry.id))

    async def accept(self, revision: Revision, selection: Selection | None = None) -> Decision:
        def accept_changes() -> Decision:
            label = find_history_label(self.transcript, self.services.db, selection or revision.changes)
            return self.workspace.accept(revision, selection, label)

        return await self._apply_decision(accept_changes)

    async def reject(
        self, revision: Revision, selection: Selection | None = None, comment: str = ""
    ) -> Decision:
        """`comment` is sent to the model, in the running turn or else in a new one."""
        decision = await self._apply_decision(lambda: self.workspace.reject(revision, selection))
        if comment.strip() and not (self.busy and await self._deliver_to_running_turn(comment)):
            await self._send_message(UserMessage(comment, mode=self.mode, is_comment=True), 0)
        return decision

    async def revise(self, change: FileChange, data: bytes) -> Decision:
        return await self._apply_decision(lambda: self.workspace.revise(change, data))

    async def plan_run(self, run: CodeRun) -> RunPlan:
        return await self.runs.plan_run(run)

    async def run_code(self, run: CodeRun, options: RunOptions) -> TurnEnded:
        """Execute a run that the user started. The model receives its result with the next message."""

        async def execute_run() -> str:
            call = create_run_call(run)
            result = await self.runs.execute_run(call, run, options)
            code = truncate_middle(run.code, 300)
            text = f"The user ran this {run.language} code:\n{code}\n{result.model_text}"
            await self.record(ToolResult(call, text, result.ok, result.card, by_user=True))
            return ""

        return await self.turn_task.run(execute_run)

    async def run_checks(self) -> TurnEnded:
        return await self.turn_task.run(lambda: checks.run_checks(self))

    async def keep_output(self, path: str) -> None:
        await asyncio.to_thread(self.runs.runner.keep_output, path)

    async def undo_state(self, entry: StateChange) -> None:
        self.turn_task.require_idle()
        assert self.stored_state is not None
        await self.reload_state()
        self.stored_state.revert_change(entry.before, entry.state)
        await self.commit_state("The user undid a change of the state.")

    async def add_notice(self, text: str) -> None:
        """Record `text` for both the user and the model."""
        await self.record(Notice(text, for_model=text))

    async def warm_up(self) -> None:
        """Does nothing while the model is known to be warm, so it may be called on every keystroke."""
        # The request would delay a running turn of any session, and replace its cached prompt.
        if self.services.model and not any(each.busy for each in self.services.conversations):
            await self._warmup.ensure_warm(
                self.services.model, self.services.dialect, self.services.estimator
            )

    async def aclose(self) -> None:
        if self not in self.services.conversations:
            return
        self.services.conversations.remove(self)
        await self._warmup.aclose()
        await self.turn_task.aclose()
        async with self._decision_lock:  # a running `accept` completes and is recorded first
            await self.runs.aclose()
        self._release()
        self.transcript.clear_listeners()  # an undo that completes later must not reach deleted widgets
        with suppress(DeskmateError):
            await asyncio.to_thread(self.services.sessions.delete_if_unused, self.id)

    async def _build_prefix(self, model: ChatModel) -> PromptPrefix:
        tools = self.get_tools(model.info, await self.services.mcp_servers.load_enabled_tools())
        return await create_dialect(self.services.dialect).build_prefix(self, model.info, tools.values())

    async def _run_turn(self, message: UserMessage, reflect: int, feedback: str = "") -> str:
        return await run_turn(self, self.services, message, reflect, feedback)

    async def _expand_command(self, message: UserMessage) -> UserMessage:
        if not parse_command(message.text)[0]:
            return message
        return await asyncio.to_thread(expand_command, message, self.services.project)

    async def _send_message(
        self, message: UserMessage, reflect: int, replaced_entry: Entry | None = None, feedback: str = ""
    ) -> TurnEnded:
        async def store_and_answer() -> str:
            return await self._run_turn(
                await run_shielded(self._store_message(message, replaced_entry)), reflect, feedback
            )

        ended = await self.turn_task.run(store_and_answer)
        self._warmup.record_use(self.services.model, self.services.dialect)
        return ended

    async def _store_message(self, message: UserMessage, replaced_entry: Entry | None) -> UserMessage:
        if replaced_entry:
            await self._restore_revision(replaced_entry)
            self.transcript.rewind_before(replaced_entry)
        await self.reload_state()
        model, is_native = self.services.model, self.services.dialect == "native"
        num_ctx = model.num_ctx if model else _FALLBACK_CONTEXT_SIZE
        try:
            context, warnings = await asyncio.to_thread(
                build_message_context, self, message.attachments, num_ctx, is_native
            )
        except Exception:
            await self.record(message)
            raise
        stored = await self.record(replace(message, context=context))
        if message.images and model and "vision" not in model.info.capabilities:
            warnings.append(f"{model.info.name} cannot see images, so they were not sent.")
        for warning in warnings:
            await self.record(Notice(warning, "warning"))
        return stored

    async def _restore_revision(self, entry: Entry) -> None:
        await asyncio.to_thread(self.workspace.restore, self.transcript.get_revision_id(entry.id))

    async def _deliver_to_running_turn(self, comment: str) -> bool:
        """Return False if the turn succeeds without having sent `comment` to the model."""
        notice = await self.record(
            Notice(f"Your comment: {comment}", for_model=USER_COMMENT_PREFIX + comment)
        )
        ended = await self.turn_task.wait()
        return self.last_sent_id >= notice.id or self.busy or bool(ended and ended.outcome != "done")

    async def _apply_decision(self, decide: Callable[[], Decision]) -> Decision:
        async def decide_and_record() -> Decision:
            async with self._decision_lock:
                self.decision_count += 1
                decision = await asyncio.to_thread(decide)
                await self.add_notice(decision.summary)
            return decision

        return await run_shielded(decide_and_record())

    def _emit_revision_changed(self) -> None:
        self._loop.call_soon_threadsafe(self.transcript.emit, RevisionChanged(self.workspace.revision))
