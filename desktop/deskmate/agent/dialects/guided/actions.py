"""Guided turns for any assistant: select among its tools and state actions, or reply with text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial

from deskmate.agent.dialects.guided.extraction import REPLY, AmbiguousRequestError, Extractor
from deskmate.agent.dialects.guided.selection import NO_MATCH
from deskmate.agent.dialects.guided.state_actions import Action, Outcome, build_state_actions
from deskmate.agent.pipeline.prompts import get_prefix
from deskmate.agent.prompting.tokens import count_tokens, truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.definition import Tool
from deskmate.agent.transcript.entries import FrameChange, ModelReply, UserMessage
from deskmate.llm.deltas import Json

_REPLY_TOKENS = 500
_HISTORY_STEP = 8  # messages dropped at a time, so that most prompts keep their cached prefix


async def run_actions(turn: Turn) -> None:
    if turn.feedback:  # the actions have run and must not be repeated
        draft = next((e.text for e in reversed(turn.entries) if isinstance(e, ModelReply) and e.text), "")
        facts = [
            f"Your draft: {truncate_middle(draft, 300)}",
            f"Improve it: {truncate_middle(turn.feedback, 200)}",
        ]
        await _stream_reply(turn, facts)
    elif not await _try_actions(turn, _build_actions(turn), "Talk, or answer a question."):
        await _stream_reply(turn, [])


async def use_server_tools(turn: Turn) -> bool:
    """Offer the MCP tools before a custom guide runs. Return True if one handled the request."""
    tools = {name: _make_tool_action(tool) for name, tool in turn.tools.items() if tool.origin == "server"}
    about = "Anything else, such as reading, changing or running code."
    is_open = turn.mode == "edit" and not (turn.feedback or (turn.intent and turn.intent.action))
    return is_open and await _try_actions(turn, tools, about, get_prefix(turn.model.info))


def _build_actions(turn: Turn) -> dict[str, Action]:
    tools = dict(turn.tools)
    actions = {}
    if tools.pop("update_state", None) and turn.conversation.stored_state:
        actions = build_state_actions(turn.conversation.stored_state)
        if example_actions := {example[1] for example in turn.assistant.examples}:
            actions = {name: action for name, action in actions.items() if name in example_actions}
    if tools.pop("update_plan", None):
        actions["make plan"] = Action("The user asks for a plan, or for the steps of a job.", _make_plan)
        if any(task.status != "done" for task in turn.conversation.plan):
            actions["finish step"] = Action("A step of the plan is done.", _finish_step)
    return {name: _make_tool_action(tool) for name, tool in tools.items()} | actions


async def _try_actions(
    turn: Turn, actions: Mapping[str, Action], reply_description: str, prefix_messages: Sequence[Json] = ()
) -> bool:
    """Run the actions that the model selects. Return False if it selects none."""
    descriptions = {name: action.description for name, action in actions.items()}
    extractor = Extractor(turn, descriptions | {REPLY: reply_description}, prefix_messages)
    frames, outcomes = turn.conversation.frames, []
    if actions:
        turn.report_step("Choosing an action")
    for name in await extractor.select_actions() if actions else ():
        turn.report_step(f"Action: {name}")
        try:
            outcomes.append(await actions[name].run(extractor))
        except AmbiguousRequestError as error:
            outcomes.append(Outcome(str(error)))
            break
        if len(turn.conversation.frames) > len(frames):
            return True  # the new frame answers
        if len(turn.conversation.frames) < len(frames):
            break
        extractor.results.append(f"{name} gave: {truncate_middle(outcomes[-1].text, 150)}")
    if outcomes and outcomes[-1].is_answer:
        await turn.answer("\n\n".join(outcome.text for outcome in outcomes if outcome.is_answer))
    elif outcomes:
        await _stream_reply(turn, [f"Result: {outcome.text}" for outcome in outcomes])
    return bool(outcomes)


def _make_tool_action(tool: Tool) -> Action:
    return Action(truncate_middle(tool.description, 40), partial(_call_tool, tool))


async def _call_tool(tool: Tool, extractor: Extractor) -> Outcome:
    description = truncate_middle(tool.description, 100)
    arguments = await extractor.extract_arguments(tool.name, tool.parameters, description)
    if missing := [name for name in tool.parameters.get("required", ()) if name not in arguments]:
        raise AmbiguousRequestError(f"For {tool.name} I need to know: {', '.join(missing)}.")
    result = await extractor.turn.call(tool.name, **arguments)
    if not result.ok:  # a small model would claim that it worked
        raise AmbiguousRequestError(result.text)
    return Outcome(result.text, is_answer=result.card is not None)


async def _make_plan(extractor: Extractor) -> Outcome:
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 8}
    question = f"{extractor.previous_exchange}{extractor.text}\nList the steps, in a few words each."
    steps = await extractor.turn.ask_json(question, schema, 300)
    if not steps or not isinstance(steps, list):
        raise AmbiguousRequestError("I could not make a plan. Say what the job is.")
    await extractor.turn.call("update_plan", tasks=[{"title": str(step)} for step in steps])
    return Outcome("\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)))


async def _finish_step(extractor: Extractor) -> Outcome:
    plan = extractor.turn.conversation.plan
    open_titles = [task.title for task in plan if task.status != "done"]
    listed = "".join(f"{number}. {task.title}\n" for number, task in enumerate(plan, 1))
    question = f"{listed}Message: {extractor.text}\nWhich step is done?"
    title = await extractor.ask(question, {"enum": [*open_titles, NO_MATCH]})
    if title not in open_titles:
        raise AmbiguousRequestError("Which step is done?")
    tasks = [*map(asdict, plan)]
    next(task for task in tasks if task["title"] == title and task["status"] != "done")["status"] = "done"
    await extractor.turn.call("update_plan", tasks=tasks)
    open_titles.remove(title)
    next_step = f"Next: {open_titles[0]}" if open_titles else "That was the last step."
    return Outcome(f"Done: {title}\n\n{next_step}")


async def _stream_reply(turn: Turn, facts: Sequence[str]) -> None:
    """Stream a reply with the assistant's system prompt and as much history as fits."""
    history = [message for entry in turn.history if (message := _to_message(entry))]
    while sum(count_tokens(message["content"]) for message in history) > turn.model.num_ctx // 4:
        del history[:_HISTORY_STEP]
    memory = turn.frames.memory if turn.conversation.frames else None
    memory_line = f"Memory: {truncate_middle(str(memory), 200)}" if memory else ""
    background = "\n".join(filter(None, (turn.message.context, memory_line)))
    text = "\n\n".join(filter(None, (background, turn.request, "\n".join(f"[{fact}]" for fact in facts))))
    images = turn.message.images if "vision" in turn.model.info.capabilities else ()
    message = {"role": "user", "content": text} | ({"images": list(images)} if images else {})
    messages = [await turn.conversation.build_system_message(), *history, message]
    temperature = 0 if facts else None
    turn.report_step("Answering")
    await turn.stream_answer(messages, max_tokens=_REPLY_TOKENS, temperature=temperature, think=False)


def _to_message(entry: object) -> Json | None:
    match entry:
        case UserMessage(request=text) | FrameChange(for_model=text) if text:
            return {"role": "user", "content": truncate_middle(text, 300)}
        case ModelReply(text, complete=True) if text:
            return {"role": "assistant", "content": truncate_middle(text, 300)}
    return None
