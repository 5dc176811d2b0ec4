"""Run a turn: the dialect answers, then failed verification and the critic may each add passes."""

import asyncio
from functools import partial
from typing import Any

from deskmate.agent.dialects.protocol import Dialect, run_pass
from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.session.context import Context
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.transcript.entries import Notice, PlanProposal, PlanStep, UserMessage
from deskmate.agent.transcript.plans import split_plan
from deskmate.agent.transcript.tree import run_shielded
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.formatting import format_list
lazy from deskmate.agent.dialects.guided.dialect import GuidedDialect
lazy from deskmate.agent.dialects.native.dialect import NativeDialect
lazy from deskmate.agent.session.checks import conclude_turn, verify_turn
lazy from deskmate.agent.session.reflection import request_critique

MAX_REPAIR_ROUNDS = 2


def create_dialect(name: str) -> Dialect:
    return NativeDialect() if name == "native" else GuidedDialect()


async def run_turn(
    conversation: ConversationState,
    resources: ProjectResources[Any],
    message: UserMessage,
    reflect: int,
    feedback: str,
) -> str:
    """Return the answer to `message`, which is already stored."""
    model = await resources.ensure_model()
    client = ModelClient(model, resources.estimator, conversation.transcript.emit)
    dialect = create_dialect(resources.dialect)
    turn = Turn(
        conversation,
        client,
        message,
        is_native=resources.dialect == "native",
        mcp_tools=await resources.mcp_servers.load_enabled_tools(),
        get_index=lambda: resources.index,
        allow_secret=lambda path: resources.set_allowed_secrets({*resources.project.allowed_secrets, path}),
        create_context=partial(Context, resources),
    )
    turn.feedback = feedback
    try:
        with resources.pause_indexing():
            await asyncio.to_thread(turn.workspace.refresh)
            answer = await _run_passes(dialect, turn, resources, reflect)
            if turn.mode == "plan":
                await _record_plan(turn, answer)
            await resources.save_prompt_speed()
            return answer
    finally:
        await run_shielded(turn.cleanup.aclose())
        if client.partial_reply:
            await turn.record(client.partial_reply)


async def _run_passes(dialect: Dialect, turn: Turn, resources: ProjectResources[Any], reflect: int) -> str:
    conversation, workspace = turn.conversation, turn.workspace
    base, decision_count = workspace.revision, conversation.decision_count
    repair_count = critique_count = 0
    may_edit = turn.mode == "edit"  # otherwise the revision changes only by the user's decisions
    await (_carry_out_plan if turn.message.plan and not turn.is_native else run_pass)(dialect, turn)
    while True:
        has_changes = may_edit and workspace.revision.id != base.id and not conversation.delegation_depth
        result = await verify_turn(turn, base) if has_changes else None
        failure = result.failure if result else ""
        # Without a review, a syntax error from an earlier turn must be repaired too.
        needs_valid_syntax = failure or (may_edit and conversation.is_unattended)
        syntax_errors = describe_syntax_errors(workspace.revision) if needs_valid_syntax else ""
        if syntax_errors:
            failure = f"The changes break the syntax of {syntax_errors}."
        # Another guided pass would repeat the assistant's actions. Its pipeline has its own repair stage.
        if repair_count < MAX_REPAIR_ROUNDS and (syntax_errors or (failure and turn.is_native)):
            await turn.record(
                Notice(f"{failure}\nAsking the model for a repair.", for_model=f"{failure}\nFix that.")
            )
            await dialect.repair_syntax(turn, failure, repair_count)
            repair_count += 1
            continue
        critique_count += 1
        if failure or critique_count > reflect:
            break
        if not await request_critique(turn, resources, critique_count, result.summary if result else ""):
            break
        await run_pass(dialect, turn)
    if not result:
        return turn.final_answer or ""
    # Withdrawing the changes would also undo what the user has decided about them meanwhile.
    is_kept = conversation.decision_count != decision_count or (syntax_errors and conversation.is_unattended)
    evidence = await conclude_turn(turn, base, result, not is_kept)
    # For an assistant that keeps records or notes, "not tested" is no part of the answer.
    is_relevant = turn.assistant.knows_project or result.is_tested or not result.passed
    return f"{turn.final_answer}\n\n{evidence}" if is_relevant else turn.final_answer or ""


async def _carry_out_plan(dialect: Dialect, turn: Turn) -> None:
    """Run one pass for each step, as if the step were the request."""
    steps, answers = turn.message.plan, []
    for number, step in enumerate(steps, 1):
        turn.report_step(f"Plan step {number} of {len(steps)}: {' '.join(step.text[:200].split())}")
        turn.request, turn.intent = step.text, step
        await run_pass(dialect, turn)
        answers.append(turn.final_answer or "")
    turn.request, turn.intent, turn.final_answer = turn.message.request, None, "\n\n".join(answers)


async def _record_plan(turn: Turn, answer: str) -> None:
    steps = turn.proposed_steps
    if turn.is_native:
        steps = (await asyncio.to_thread(split_plan, answer))[0] or [PlanStep(answer)]
    if steps:
        await turn.record(PlanProposal(tuple(steps)))


def describe_syntax_errors(revision: Revision) -> str:
    """Return the syntax errors that `revision` introduces, or an empty string."""
    changes = revision.changes.values()
    return format_list(
        [f"{change.path} ({change.syntax_error})" for change in changes if change.syntax_error]
    )


def require_valid_syntax(revision: Revision, session_id: str) -> None:
    if errors := describe_syntax_errors(revision):
        raise DeskmateError(
            f"The changes stay pending because they break the syntax of {errors}. "
            f"To write them anyway: deskmate sessions apply {session_id} --yes"
        )
