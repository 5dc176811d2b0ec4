"""Steps that are not classified freely: those of a slash command, of an approved plan and of ask mode."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from deskmate.agent.pipeline.localize import localize, read_sources
from deskmate.agent.pipeline.plan import Action, Step, StepError, plan_steps
from deskmate.agent.pipeline.prompts import classify_request
from deskmate.agent.pipeline.targets import choose_target, choose_targets
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.entries import FIX_TESTS_REQUEST, PlanStep
from deskmate.syntax.source_file import SourceLocation

ANSWER_ACTIONS = (Action.QUESTION, Action.OVERVIEW, Action.CHAT)


async def select_steps(turn: Turn, request: str) -> AsyncIterator[Step]:
    """Like `plan_steps`, but honour `turn.intent` and ask mode."""
    turn.report_step("Locating the code")
    # A critic's feedback revises a change, which `plan_steps` handles.
    intent = turn.intent if turn.mode != "edit" or not turn.feedback else None
    if intent and intent.action in Action:
        yield await _restore_step(turn, request, intent)
    elif turn.mode == "ask":
        localization = await localize(turn, request)
        choice = await classify_request(turn, request, ANSWER_ACTIONS)
        yield Step(turn, Action(choice or Action.CHAT), localization, request)
    else:
        async for step in plan_steps(turn, request):
            yield step


async def draft_plan(turn: Turn, request: str) -> list[PlanStep]:
    """Plan `request` without carrying it out."""
    return [await _describe_step(step) async for step in select_steps(turn, request)]


async def _describe_step(step: Step) -> PlanStep:
    localization, targets = step.localization, list[SourceLocation]()
    with suppress(StepError):  # reported when the step is carried out
        if step.action == Action.EDIT:
            targets = await choose_targets(step)
        elif step.action == Action.DOCUMENT:
            targets = [await choose_target(step)]
    if len(targets) == 1:
        return PlanStep(step.request, step.action, targets[0].source.path, targets[0].qualified_name)
    paths = localization.new_paths if step.action == Action.CREATE else localization.named_paths
    return PlanStep(step.request, step.action, paths[0] if len(paths) == 1 else "")


async def _restore_step(turn: Turn, request: str, intent: PlanStep) -> Step:
    localization = await localize(turn, request)
    if intent.text == FIX_TESTS_REQUEST:  # its words name no code
        localization.named, localization.named_paths = [], []
    elif intent.action == Action.REPAIR and not (localization.named or localization.named_paths):
        # Where to edit if no test fails.
        localization.named_paths = [each.source.path for each in localization.ranked[:1]]
    elif intent.action == Action.QUESTION and not (localization.selection or localization.named):
        named = (
            each for each in localization.sources if each.path in localization.named_paths and each.lines
        )
        if len(turn.message.text.split()) == 1 and (
            source := next(named, None)
        ):  # `/explain` on the open file
            localization.selection = source.get_range(range(len(source.lines)))
    elif intent.action == Action.CREATE and intent.path and not localization.new_paths:
        localization.new_paths.append(intent.path)
    elif intent.symbol and not localization.selection:
        sources = await asyncio.to_thread(read_sources, turn.workspace, [intent.path])
        locations = (location for source in sources for location in source.locations)
        localization.selection = next(
            (each for each in locations if each.qualified_name == intent.symbol), None
        )
    return Step(turn, Action(intent.action), localization, request)
