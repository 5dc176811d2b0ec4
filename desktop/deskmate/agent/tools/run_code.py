"""The tool that proposes a code run."""

from dataclasses import replace
from typing import Literal

from deskmate.agent.tools.context import ToolContext
from deskmate.agent.tools.definition import Result, tool
from deskmate.agent.transcript.cards import RunCard
from deskmate.changes.matching.wrapping import unfence_block
from deskmate.errors import DeskmateError
from deskmate.execution.spec import CodeRun

MAX_FAILED_RUNS = 5


@tool(read_only=True)  # `propose_run` requests the approval and shows the code
async def run_code(
    context: ToolContext, language: Literal["python", "shell", "javascript"], code: str
) -> Result:
    """Run code in the project folder, once the user approves. Print what you want to see."""
    executor = context.executor
    if not code.strip():
        raise DeskmateError("There is no code to run.")
    if executor.failed_run_count >= MAX_FAILED_RUNS:
        raise DeskmateError("Too many runs have failed in this turn. Tell the user what is wrong.")
    code = unfence_block(code).removesuffix("\n")
    result = await context.runs.propose_run(context.call, CodeRun(language, code))
    if isinstance(result.card, RunCard) and result.card.status == "ran":
        executor.failed_run_count = 0 if result.ok else executor.failed_run_count + 1
    if executor.failed_run_count >= MAX_FAILED_RUNS:
        return replace(result, model_suffix="\nThat was the last try. Tell the user what is wrong.")
    return result
