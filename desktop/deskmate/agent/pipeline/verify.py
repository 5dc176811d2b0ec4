"""A turn's verifier, and the two outcomes of verification: a proposal with evidence, or a draft."""

import asyncio
from weakref import WeakKeyDictionary

from rapidfuzz.distance import Postfix, Prefix

from deskmate.agent.pipeline.verification.change import load_change
from deskmate.agent.pipeline.verification.result import VerificationResult
from deskmate.agent.pipeline.verification.verifier import Verifier
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.context import ToolContext
from deskmate.agent.tools.definition import Result, Tool
from deskmate.agent.tools.files import build_change_result, delete_file
from deskmate.agent.tools.modes import ModeError
from deskmate.agent.transcript.entries import DraftOffer, ModelReply, Notice
from deskmate.agent.transcript.tree import run_shielded
from deskmate.changes.patch import format_patch_text
from deskmate.changes.revision import FileChange, Revision
from deskmate.errors import DeskmateError
from deskmate.execution.testing.results import FileTexts
from deskmate.llm.deltas import ToolCall, create_call_id

__all__ = ["VerificationResult", "Verifier", "get_verifier", "offer_draft", "propose_candidate"]

_verifiers: WeakKeyDictionary[Turn, Verifier] = WeakKeyDictionary()


def get_verifier(turn: Turn) -> Verifier:
    """Return the turn's verifier, which is closed when the turn ends or stops."""
    if turn.mode != "edit":
        raise ModeError("Testing a change", turn.mode)
    if turn not in _verifiers:
        _verifiers[turn] = Verifier(turn.conversation)
        turn.cleanup.push_async_callback(_verifiers[turn].aclose)
    return _verifiers[turn]


async def propose_candidate(turn: Turn, candidate: FileTexts, result: VerificationResult) -> None:
    """Make all of `candidate` pending, literally and in one step. The turn runner reports the evidence."""

    def write_literally(
        context: ToolContext, path: str, old: str = "", new: str = "", content: str = ""
    ) -> Result:
        change = context.workspace.set_text(path, candidate[path] or "")
        return build_change_result(context, "edited" if change.before else "created", change)

    base, writer = turn.workspace.revision, Tool(write_literally, read_only=True)
    change = await asyncio.to_thread(load_change, turn.workspace, candidate, {})
    calls = tuple(_build_call(path, old, new) for path, (old, new) in change.texts.items())
    tools = {"write_file": writer, "edit_file": writer, "delete_file": delete_file}
    for outcome in await turn.run_step(ModelReply("", calls=calls), tools) if calls else ():
        if not outcome.ok:
            await asyncio.to_thread(turn.workspace.restore, base.id)
            raise DeskmateError(outcome.text)
    get_verifier(turn).evidence[result.base_revision_id, turn.workspace.revision.id] = result


async def offer_draft(turn: Turn, candidate: FileTexts, result: VerificationResult) -> None:
    """Show `candidate` with its failure, and leave the pending changes as they are."""
    workspace, base = turn.workspace, turn.workspace.revision

    def write_candidate() -> None:
        for path, text in candidate.items():
            workspace.delete(path) if text is None else workspace.set_text(path, text)

    async def write_and_withdraw() -> None:
        try:
            await asyncio.to_thread(write_candidate)
        except DeskmateError:
            await asyncio.to_thread(workspace.restore, base.id)
            raise
        await withdraw_changes(turn, base, result)

    await run_shielded(write_and_withdraw())


async def withdraw_changes(turn: Turn, base: Revision, result: VerificationResult) -> None:
    """Turn the changes since `base` into a draft, whose entry references the revision that holds them."""
    workspace = turn.workspace

    def format_draft() -> str:
        changes = []
        for change in workspace.revision.changes.values():
            if (earlier := base.changes.get(change.path)) is None:
                changes.append(change)
            elif earlier.after != change.after:
                changes.append(FileChange(change.path, earlier.after, change.after))
        return format_patch_text(changes)

    async def record_and_restore() -> None:
        patch = await asyncio.to_thread(format_draft)
        await turn.record(DraftOffer(patch, result.summary, result.failure, result.is_tested, base.id))
        await asyncio.to_thread(workspace.restore, base.id)
        note = f"The changes were withdrawn, so the files are as before. The reason:\n{result.failure}"
        await turn.record(Notice("", for_model=note))

    await run_shielded(record_and_restore())


def _build_call(path: str, old: str | None, new: str | None) -> ToolCall:
    """The call that the transcript records. For an edit, it has the span of lines that differ."""
    if new is None:
        return ToolCall(create_call_id(), "delete_file", {"path": path})
    if not old:
        return ToolCall(create_call_id(), "write_file", {"path": path, "content": new})
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    start = max(Prefix.similarity(old_lines, new_lines) - 1, 0)
    end = -Postfix.similarity(old_lines[start + 1 :], new_lines[start + 1 :]) or None
    arguments = {"path": path, "old": "".join(old_lines[start:end]), "new": "".join(new_lines[start:end])}
    return ToolCall(create_call_id(), "edit_file", arguments)
