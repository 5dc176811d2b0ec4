"""Runs the stages for a turn: localize and plan, then generate and verify until a candidate passes."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace

from deskmate.agent.pipeline import answers, commands
from deskmate.agent.pipeline.generate import additions, edits, refactorings, sweeps, tests
from deskmate.agent.pipeline.generate.expectations import update_expected_values
from deskmate.agent.pipeline.intents import select_steps
from deskmate.agent.pipeline.localize import localize
from deskmate.agent.pipeline.plan import Action, Candidate, Step, StepError, remember_step
from deskmate.agent.pipeline.prompts import classify_request
from deskmate.agent.pipeline.repair.call_sites import update_call_sites
from deskmate.agent.pipeline.repair.candidates import generate_repairs
from deskmate.agent.pipeline.verify import VerificationResult, get_verifier, offer_draft, propose_candidate
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.refactoring.text_edits import RefactoringError

_MAX_CANDIDATES = 12
_GENERATORS: dict[Action, Callable[[Step], AsyncGenerator[Candidate]]] = {
    Action.EDIT: edits.generate_edits,
    Action.SWEEP: sweeps.generate_sweep,
    Action.RESTRUCTURE: sweeps.generate_restructuring,
    Action.ADD: additions.generate_additions,
    Action.CREATE: additions.generate_files,
    Action.DOCUMENT: additions.generate_docstring,
    Action.WRITE_TESTS: tests.generate_tests,
    Action.REPAIR: generate_repairs,
    Action.RENAME: refactorings.generate_rename,
    Action.MOVE: refactorings.generate_move,
    Action.DELETE: refactorings.generate_deletion,
    Action.HEADER: refactorings.generate_header,
}
_RESPONDERS: dict[Action, Callable[[Step], Awaitable[str]]] = {
    Action.RUN_TESTS: commands.run_tests,
    Action.COMMAND: commands.run_command,
    Action.CALCULATE: commands.run_script,
    Action.QUESTION: answers.answer_question,
    Action.OVERVIEW: answers.answer_overview,
    Action.CHAT: answers.answer_chat,
}
_STEP_NAMES = {
    Action.REPAIR: "Looking for the fault",
    Action.RUN_TESTS: "Running the tests",
    Action.COMMAND: "Preparing the command",
    Action.CALCULATE: "Preparing the script",
    **dict.fromkeys((Action.QUESTION, Action.OVERVIEW, Action.CHAT), "Answering"),
}


async def run_coding_turn(turn: Turn) -> None:
    answers_by_step = [await _run_step(step) async for step in select_steps(turn, _get_request(turn))]
    await turn.answer("\n\n".join(answers_by_step))


async def run_computing_turn(turn: Turn) -> None:
    request = _get_request(turn)
    options = [Action.CALCULATE, Action.CHAT] if turn.mode == "edit" else [Action.CHAT]
    choice = await classify_request(turn, request, options)
    action = Action.CHAT if choice == Action.CHAT else Action.CALCULATE
    await turn.answer(await _run_step(Step(turn, action, await localize(turn, request), request)))


def _get_request(turn: Turn) -> str:
    """After a critic or a failed check, their feedback is part of the request."""
    request = truncate_middle(turn.request, turn.model.num_ctx // 8)
    return f"{request}\nFix this too: {truncate_middle(turn.feedback, 150)}" if turn.feedback else request


async def _run_step(step: Step) -> str:
    step.turn.report_step(_STEP_NAMES.get(step.action, f"Preparing the change ({step.action})"))
    try:
        if step.action in _RESPONDERS:
            await remember_step(step, None)
            return await _RESPONDERS[step.action](step)
        return await _find_candidate(step)
    except (StepError, RefactoringError) as error:
        return f"{error} I changed nothing for this request."


async def _find_candidate(step: Step) -> str:
    """Propose the first candidate that passes verification. Without one, offer the best as a draft."""
    turn, verifier = step.turn, get_verifier(step.turn)
    failed: list[tuple[Candidate, VerificationResult]] = []
    async with aclosing(_GENERATORS[step.action](step)) as candidates:
        async for candidate in candidates:
            texts = await step.complete_imports(candidate.texts)
            if any(texts == each.texts for each, _ in failed):
                continue
            turn.report_step(f"Checking candidate {len(failed) + 1} of at most {_MAX_CANDIDATES}")
            result = await verifier.verify(texts, target_test_ids=step.target_test_ids, example=step.example)
            if result.diagnostics and step.action in (Action.EDIT, Action.RESTRUCTURE) and candidate.location:
                texts = await update_call_sites(step, texts, result, candidate.location)
                result = await verifier.verify(texts, example=step.example)
            if result.broken_tests and step.action == Action.EDIT:
                texts, result = await update_expected_values(step, texts, result)
            if result.passed:
                for path, new_path in candidate.moves.items():
                    if not (moved := await turn.call("move_file", path=path, new_path=new_path)).ok:
                        raise StepError(moved.text)
                await propose_candidate(
                    turn, {p: t for p, t in texts.items() if p not in candidate.moves}, result
                )
                await remember_step(step, candidate.location)
                others = ", ".join(f"`{path}`" for path in texts if path not in candidate.texts)
                return candidate.summary + f" I updated its uses in {others}." * bool(others)
            step.failure = result.failure
            failed.append((replace(candidate, texts=texts), result))
            if len(failed) == _MAX_CANDIDATES:
                break
    await remember_step(step, failed[0][0].location if failed else None)
    if not failed:
        raise StepError(step.failure or "The model wrote no valid change.")
    draft, result = min(failed, key=lambda pair: len(pair[1].broken_tests) + len(pair[1].still_failing_tests))
    await offer_draft(turn, draft.texts, result)
    return f"No candidate passed the checks, so I propose nothing. {result.failure}"
