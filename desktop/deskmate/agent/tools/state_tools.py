"""The tools of assistants that have state or a plan."""

import json
from typing import Annotated, Any

lazy import jsonpatch
lazy import jsonpointer
lazy from pydantic import BeforeValidator

from deskmate.agent.tools.context import ToolContext
from deskmate.agent.tools.definition import Result, Tool, tool
from deskmate.agent.tools.schema import flatten_schema
from deskmate.agent.transcript.cards import PlanCard, PlanTask
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json

_PATCH_EXAMPLE = '[{"op": "add", "path": "/items/-", "value": "tea"}]'
_STATUS_ALIASES = {
    "todo": ("todo", "pending", "open", "new", "notstarted", "planned", "queued", "waiting", "incomplete"),
    "doing": ("doing", "inprogress", "active", "started", "ongoing", "running", "current", "wip"),
    "done": ("done", "completed", "complete", "finished"),
}


def update_state(context: ToolContext, patches: list[dict[str, Any]]) -> str:
    """Change the state with JSON Patch operations, such as {"op":"add","path":"/items/-","value":1}."""
    state = context.state
    assert state is not None
    patched = state.data
    for patch in patches:
        try:
            patched = jsonpatch.apply_patch(patched, [patch])
        except (
            jsonpatch.JsonPatchException,
            jsonpointer.JsonPointerException,
            TypeError,
            LookupError,
            ValueError,
        ) as error:
            step = f"{patch.get('op')} at {patch.get('path')}"
            raise DeskmateError(
                f"Nothing changed: {step} failed ({str(error)[:200]}). Patches look like {_PATCH_EXAMPLE}."
            ) from None
    try:
        state.value = state.validate(patched)
    except DeskmateError as error:
        raise DeskmateError(f"Nothing changed. {error}") from None
    return "The state is updated." if patched != state.data else "That changed nothing."


def create_state_tool(schema: Json | None) -> Tool:
    """The description includes `schema`, because an empty list in the state does not show its item type."""
    state_tool = Tool(update_state, read_only=True)
    if schema:
        state_tool.description += f" The state is {_format_schema(flatten_schema(schema))}"
    return state_tool


def _format_schema(schema: Json) -> str:
    if "properties" in schema:
        required = schema.get("required", ())
        fields = (
            f"{name}{'?' * (name not in required)}: {_format_schema(field)}"
            + (f" ({field['description']})" if "description" in field else "")
            for name, field in schema["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    if "items" in schema:
        return f"[{_format_schema(schema['items'])}]"
    choices = [*map(json.dumps, schema.get("enum", ())), *map(_format_schema, schema.get("anyOf", ()))]
    return "|".join(choices) or str(schema.get("type", "any"))


def _normalize_status(task: Any) -> Any:
    """Map the status names of other planning tools to those of `PlanTask`."""
    if not isinstance(task, dict):
        return task
    given = "".join(filter(str.isalpha, str(task.get("status") or "todo").lower()))
    statuses = (status for status, aliases in _STATUS_ALIASES.items() if given in aliases)
    return task | {"status": next(statuses, given)}


@tool(read_only=True)
def update_plan(tasks: list[Annotated[PlanTask, BeforeValidator(_normalize_status)]]) -> Result:
    """Set the whole checklist for a job of many steps."""
    done = sum(task.status == "done" for task in tasks)
    return Result(f"The plan is saved: {done} of {len(tasks)} done.", PlanCard(tuple(tasks)))
