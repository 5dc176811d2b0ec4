"""Run a conversation's single active task, and record its cancellation or error."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.tools.code_runs import CodeRuns
from deskmate.agent.tools.loop_detector import NoProgressError
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.entries import STOP_MESSAGE, Entry, ModelReply, Notice, ToolResult
from deskmate.agent.transcript.events import TurnEnded, TurnStarted
from deskmate.agent.transcript.tree import Transcript, find_last
from deskmate.errors import DeskmateError
from deskmate.execution.spec import resolve_language
from deskmate.llm.deltas import ToolCall
from deskmate.llm.errors import ModelError, ModelNotFoundError, ServerConnectionError, ToolsUnsupportedError
from deskmate.storage.database import StorageError

log = logging.getLogger(__name__)


class TurnTask:
    def __init__(self, transcript: Transcript, runs: CodeRuns, is_native: Callable[[], bool]) -> None:
        self._transcript = transcript
        self._runs = runs
        self._is_native = is_native
        self._task: asyncio.Task[TurnEnded] | None = None
        self._is_stoppable = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    def require_idle(self) -> None:
        if self.busy:
            raise DeskmateError("The model is still working. Wait for it, or press Stop.")

    async def run(self, work: Callable[[], Awaitable[str]]) -> TurnEnded:
        self.require_idle()
        self._is_stoppable = True
        task = self._task = asyncio.create_task(self._run_and_finalize(work))
        self._transcript.emit(TurnStarted())
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await self.aclose()
            raise

    def stop(self) -> None:
        # Deferred: a task that is cancelled before its first step would not store the user's message.
        if task := self._task:
            task.get_loop().call_soon(self._cancel, task)

    async def wait(self) -> TurnEnded | None:
        return await asyncio.shield(self._task) if self._task else None

    async def aclose(self) -> None:
        self.stop()
        await self.wait()

    async def close_pending_calls(self, reason: str) -> None:
        """Record a `ToolResult` for each pending call, so that it is not rerun or left unanswered."""
        active_run, self._runs.active_run = self._runs.active_run, None
        reply = find_last(self._transcript.entries, ModelReply)
        frame = reply.frame if reply else ""
        for call in _find_pending_calls(self._transcript.entries):
            card = _build_stopped_card(call)
            if active_run and active_run[0] == call:
                card, active_run = active_run[1], None
            output = f" Output so far:\n{truncate_middle(card.output, 200)}" if card and card.output else ""
            await self._transcript.add(ToolResult(call, reason + output, False, card, frame=frame))
        if active_run:
            call, card = active_run
            text = f"A run that the user started was stopped: {truncate_middle(card.code, 100)}"
            await self._transcript.add(ToolResult(call, text, False, card, by_user=True, frame=frame))

    def _cancel(self, task: asyncio.Task[TurnEnded]) -> None:
        if task is self._task and self._is_stoppable:
            self._is_stoppable = False
            task.cancel()

    async def _run_and_finalize(self, work: Callable[[], Awaitable[str]]) -> TurnEnded:
        notice, reason = None, "The turn ended with an error before this call did."
        try:
            ended = TurnEnded("done", await work())
        except asyncio.CancelledError:
            ended, notice = TurnEnded("stopped", STOP_MESSAGE), Notice(STOP_MESSAGE)
            reason = "The user stopped this call before it ended."
        except Exception as error:
            notice = self._build_error_notice(error)
            ended = TurnEnded("failed", notice.text)
        self._is_stoppable = False
        try:
            if notice:
                with suppress(StorageError):  # the user still gets the reason, in TurnEnded
                    await self.close_pending_calls(reason)
                    await self._transcript.add(notice)
        finally:
            self._task = None
            self._transcript.emit(ended)
        return ended

    def _build_error_notice(self, error: Exception) -> Notice:
        if isinstance(error, BrokenPipeError):  # as in `deskmate run --json | head`
            return Notice("Stopped, as nothing reads the output.")
        if not isinstance(error, DeskmateError):
            log.error("The turn failed", exc_info=error)
            return Notice(f"Unexpected error ({type(error).__name__}: {error}).", "error", "retry")
        if isinstance(error, ModelNotFoundError | ServerConnectionError):
            return Notice(str(error), "error", "setup" if isinstance(error, ModelNotFoundError) else "retry")
        if isinstance(error, ToolsUnsupportedError):
            return Notice(str(error), "error", "guided")
        if isinstance(error, NoProgressError) and self._is_native():
            return Notice(f"{error} Rephrase the request, or try the guided dialect.", "error", "guided")
        return Notice(
            str(error), "error", "retry" if isinstance(error, ModelError | NoProgressError) else None
        )


def _find_pending_calls(entries: Sequence[Entry]) -> Sequence[ToolCall]:
    result_count = 0
    for entry in reversed(entries):
        if isinstance(entry, ModelReply):
            return entry.calls[result_count:]
        result_count += isinstance(entry, ToolResult) and not entry.by_user
    return ()


def _build_stopped_card(call: ToolCall) -> RunCard | None:
    language, code = resolve_language(str(call.arguments.get("language"))), call.arguments.get("code")
    if call.name == "run_code" and language and isinstance(code, str):
        return RunCard(language, code, "stopped")
    return None
