"""Plan mode in the guided dialect: list the steps of a request without carrying them out."""

from deskmate.agent.pipeline.intents import ANSWER_ACTIONS, draft_plan
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.entries import PlanProposal, PlanStep, UserMessage
from deskmate.agent.transcript.plans import format_plan
from deskmate.errors import DeskmateError

_MAX_STEPS = 6


async def propose_plan(turn: Turn) -> bool:
    """Return False if the request is a question, which needs an answer and no plan."""
    request = truncate_middle(turn.request, turn.model.num_ctx // 8)
    if turn.assistant.guide and {"read_file", "edit_file"} <= turn.tools.keys():
        steps = await draft_plan(turn, request)
        if len(steps) == 1 and steps[0].action in ANSWER_ACTIONS:
            turn.intent = steps[0]
            return False
    else:
        steps = await _split_tasks(turn, request)
    turn.proposed_steps = list(dict.fromkeys([*_get_open_steps(turn), *steps]))
    await turn.answer(f"Nothing changes or runs until you approve.\n\n{format_plan(turn.proposed_steps)}")
    return True


async def _split_tasks(turn: Turn, request: str) -> list[PlanStep]:
    turn.report_step("Planning")
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": _MAX_STEPS}
    tasks = await turn.ask_json(f"Request: {request}\nList each task, in the same words.", schema, 300)
    if not (steps := [PlanStep(task.strip()) for task in tasks or () if task.strip()]):
        raise DeskmateError("The model wrote no plan. Rephrase the request, or choose another model.")
    return steps


def _get_open_steps(turn: Turn) -> tuple[PlanStep, ...]:
    """The guided model sees no history, so a reply to an unapproved plan extends that plan."""
    entries = (entry for entry in reversed(turn.history) if isinstance(entry, PlanProposal | UserMessage))
    return latest.steps if isinstance(latest := next(entries, None), PlanProposal) else ()
