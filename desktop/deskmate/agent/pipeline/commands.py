"""Steps that run something: the tests, a shell command or a script. Code reports the outcome."""

import ast
import asyncio
import re

from deskmate.agent.pipeline.examples import build_import
from deskmate.agent.pipeline.plan import Step, StepError
from deskmate.agent.pipeline.prompts import fence_code, get_profile, write_code
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.entries import ToolResult
from deskmate.execution.output import strip_terminal_codes
from deskmate.search.project_summary import summarize_project
from deskmate.syntax.check import find_syntax_error

_SCRIPT_PATH = "script.py"
_FAILURE_LINE = re.compile(
    r"\s*(?:FAIL|ERROR\b|--- FAIL|not ok|[✖✕●]|\d+\) |test .* FAILED|\w*(?:Error|Exception)\b)"
)


async def _run_code(turn: Turn, language: str, code: str) -> RunCard:
    result = await turn.call("run_code", language=language, code=code)
    if not isinstance(result.card, RunCard) or result.card.status == "failed":
        raise StepError(result.text)
    if result.card.status != "ran":
        raise StepError(f"The run was {result.card.status}.")
    return result.card


def _get_output(card: RunCard, line_count: int) -> str:
    lines = strip_terminal_codes(card.output).rstrip().split("\n")[-line_count:]
    return "\n".join(line[:300] + "…" * (len(line) > 300) for line in lines)


async def run_tests(step: Step) -> str:
    command = (await asyncio.to_thread(summarize_project, step.turn.workspace)).test_command
    if not command:
        raise StepError("I found no tests in this project. Tell me the command that runs them.")
    card = await _run_code(step.turn, "shell", command)
    if card.exit_code == 0:
        return f"The tests pass (`{card.code}`).\n\n{fence_code(_get_output(card, 3).strip())}"
    failures = [line for line in _get_output(card, 2000).split("\n") if _FAILURE_LINE.match(line)][:15]
    report = "\n".join(dict.fromkeys([*failures, _get_output(card, 1 if failures else 15)]))
    return f"The tests fail (`{card.code}`):\n\n{fence_code(report)}"


async def run_command(step: Step) -> str:
    layout = (await asyncio.to_thread(summarize_project, step.turn.workspace)).layout
    question = (
        f"Files: {' '.join(step.localization.named_paths) or layout}\nRequest: {step.request}\nShell command?"
    )
    if not (command := await write_code(step.turn, question, "sh", 100)):
        raise StepError("I could not work out the command. Type it in backticks.")
    card = await _run_code(step.turn, "shell", command)
    outcome, output = "succeeded" if card.exit_code == 0 else "failed", _get_output(card, 30)
    return f"The command {outcome}" + (f":\n\n{fence_code(output)}" if output else " with no output.")


async def run_script(step: Step) -> str:
    """Have the model write a Python script, and correct it after an error."""
    turn, localization = step.turn, step.localization
    task = _describe_last_run(turn)
    for source in [each for each in localization.sources if each.path in localization.named_paths][:2]:
        task += f"{source.path} begins:\n{fence_code(truncate_middle('\n'.join(source.lines[:4]), 100))}\n"
    task += f"Request: {step.request}\n"
    called = [each for each in localization.named if each.name in localization.code_names]
    imports = [build_import(each) for each in called if each.source.language == "python"][:2]
    prefill = "\n".join([f"# {' '.join(localization.request.split())[:200]}", *imports, ""])
    question, problem, scripts = f"{task}Python script that prints the result?", "", set()
    for temperature in get_profile(turn).temperatures:
        code = await write_code(turn, question, "python", 500, temperature, prefill)
        if len(code) <= len(prefill) or code in scripts:
            problem = problem or "the model did not finish the script"
            continue
        scripts.add(code)
        if not (problem := find_syntax_error(_SCRIPT_PATH, code.encode(errors="replace")) or ""):
            script = (await step.complete_imports({_SCRIPT_PATH: _print_last_value(code)}))[_SCRIPT_PATH]
            card = await _run_code(turn, "python", script or "")
            output = _get_output(card, 40)
            if card.exit_code == 0 and (output or card.changed or card.images or card.outputs):
                return f"The script printed:\n\n{fence_code(output)}" if output else "The script ran."
            problem = _get_output(card, 1) or " ".join(card.notes) or "it printed nothing"
        question = f"{task}{fence_code(code, 'python')}\nThis failed: {problem}\nCorrected script?"
        if missing := re.match(r"ModuleNotFoundError: No module named '(\w+)", problem):
            task, prefill = (
                re.sub(rf"(?i)\b{missing[1]}\b", "plain Python", text) for text in (task, prefill)
            )
            question = f"{task}Python script that prints the result, with only the standard library?"
    raise StepError(f"I could not get a script to work. The last one failed: {problem.rstrip('.')}.")


def _describe_last_run(turn: Turn) -> str:
    """A follow-up builds on the script of the previous turn."""
    cards = [entry.card for entry in turn.history[-3:] if isinstance(entry, ToolResult)]
    if not cards or not isinstance(card := cards[-1], RunCard):
        return ""
    script = fence_code(truncate_middle(card.code, 200), card.language)
    return f"Earlier:\n{script}\nIt printed: {truncate_middle(_get_output(card, 5), 60)}\n"


def _print_last_value(code: str) -> str:
    """Print the last value of a script that prints nothing, as a notebook would."""
    if "print(" in code or ".show(" in code:
        return code
    match ast.parse(code).body[-1:]:
        case [ast.Expr(value=value) as statement]:
            return "\n".join([*code.split("\n")[: statement.lineno - 1], f"print({ast.unparse(value)})"])
        case [ast.Assign(targets=[ast.Name(id=name)])]:
            return f"{code}\nprint({name})"
    return code
