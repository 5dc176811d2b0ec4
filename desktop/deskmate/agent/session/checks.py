"""Verify a turn's changes, or on the user's request all pending changes, and record the evidence."""

import asyncio
from contextlib import aclosing

from deskmate.agent.pipeline.verification.result import VerificationResult
from deskmate.agent.pipeline.verify import Verifier, get_verifier, withdraw_changes
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.code_runs import create_run_call
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.entries import Evidence, ToolResult
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.spec import CodeRun


async def verify_turn(turn: Turn, base: Revision) -> VerificationResult | None:
    """Verify the changes since `base`, once for each revision. Return None if there is nothing to verify."""
    verifier = get_verifier(turn)
    while True:  # the user may accept, reject or edit the changes during a run
        revision_id = turn.workspace.revision.id
        if result := verifier.evidence.get((base.id, revision_id)):
            return result
        if not (result := await verifier.verify_pending(base)):
            return None
        verifier.evidence[base.id, revision_id] = result


async def conclude_turn(turn: Turn, base: Revision, result: VerificationResult, may_withdraw: bool) -> str:
    """Record the evidence, or offer failed changes as a draft. Return the sentence for the answer."""
    verifier = get_verifier(turn)
    if may_withdraw and not result.passed:
        await withdraw_changes(turn, base, result)
        return f"The changes failed their checks, so nothing is proposed.\n{result.failure}"
    revision_id = next(key[1] for key, value in verifier.evidence.items() if value is result)
    return (await _record_evidence(turn.conversation, verifier, result, revision_id)).text


async def run_checks(conversation: ConversationState) -> str:
    """Run the tests and the check commands on all pending changes. Return the failure, or ""."""
    async with aclosing(Verifier(conversation, is_manual=True)) as verifier:
        if not (commands := await verifier.list_commands()):
            raise DeskmateError("This project has no tests and no check commands. Add commands in Settings.")
        revision_id = conversation.workspace.revision.id
        if await asyncio.to_thread(find_sandbox_problem):
            result = await _run_without_sandbox(conversation, commands)
        else:
            result = await verifier.verify_pending(Revision())
        if result:
            await _record_evidence(conversation, verifier, result, revision_id)
        return result.failure if result else ""


async def _run_without_sandbox(
    conversation: ConversationState, commands: list[str]
) -> VerificationResult | None:
    """Each command is an ordinary code run, with its own approval. Return None if one does not run."""
    notes, failures = [], []
    for run in (CodeRun("shell", command) for command in commands):
        call = create_run_call(run)
        result = await conversation.runs.propose_run(call, run)
        text = f"The check `{run.code}`: {result.model_text}"
        await conversation.record(ToolResult(call, text, result.ok, result.card, by_user=True))
        if not (isinstance(result.card, RunCard) and result.card.status == "ran"):
            return None
        notes.append(f"`{result.card.code}` {'passes' if result.ok else 'fails'}")
        failures += [] if result.ok else notes[-1:]
    return VerificationResult("\n".join(failures), notes=tuple(notes))


async def _record_evidence(
    conversation: ConversationState, verifier: Verifier, result: VerificationResult, revision_id: str | None
) -> Evidence:
    evidence = Evidence(
        result.summary,
        result.passed,
        result.is_tested,
        revision_id,
        result.failure,
        fixed_tests=result.fixed_tests,
        broken_tests=result.broken_tests,
        still_failing_tests=result.still_failing_tests,
        changed_tests=result.changed_tests,
        diagnostics=tuple(map(str, result.diagnostics or ())),
        commands=() if result.is_tested else tuple(await verifier.list_commands()),
    )
    return await conversation.record(evidence)
