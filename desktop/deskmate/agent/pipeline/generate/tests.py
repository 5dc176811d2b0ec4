"""Candidates that add tests. The model writes calls, and the expected values are recorded by running them."""

import asyncio
import json
import posixpath
import re
from collections.abc import AsyncGenerator, Sequence

from deskmate.agent.pipeline.examples import build_import
from deskmate.agent.pipeline.generate.additions import generate_files
from deskmate.agent.pipeline.generate.cases import Case, parse_cases
from deskmate.agent.pipeline.localize import read_sources
from deskmate.agent.pipeline.plan import Candidate, Step, StepError
from deskmate.agent.pipeline.prompts import get_profile, write_code
from deskmate.agent.pipeline.regions import select_region
from deskmate.agent.pipeline.targets import choose_target
from deskmate.agent.pipeline.verify import get_verifier
from deskmate.formatting import format_count
from deskmate.search.project_summary import summarize_project
from deskmate.syntax.languages import get_file_role
from deskmate.syntax.source_file import SourceFile, SourceLocation

_MARKER = "RECORDED "
# A value is recorded only as a literal. A call with wrong arguments or names is the model's error.
_RECORDERS = {
    "python": """import ast
value = {expression}
try:
    expected = ast.literal_eval(repr(value)) == value and ("", repr(value))
except (ValueError, SyntaxError):
    expected = " at 0x" not in repr(value) and ("repr", repr(repr(value)))
if expected:
    print({marker!r} + "|".join(expected))""",
    "javascript": """const recorded = {expression};
const literal = JSON.stringify(recorded) ?? "undefined";
if (require("node:util").isDeepStrictEqual(eval(`(${{literal}})`), recorded))
  console.log({marker!r} + "|" + literal);""",
}


async def generate_tests(step: Step) -> AsyncGenerator[Candidate]:
    turn, target = step.turn, await _choose_subject(step)
    language = target.source.language
    if language not in _RECORDERS:
        async for candidate in generate_files(step):  # verification runs them with the project's command
            yield candidate
        return
    path = _choose_test_path(step, target)
    existing = await asyncio.to_thread(read_sources, turn.workspace, [path])
    command = (await asyncio.to_thread(summarize_project, turn.workspace)).test_command or ""
    comment, printer = ("#", "print") if language == "python" else ("//", "console.log")
    question = (
        f"{select_region(target, step.request, 50).markdown}\nRequest: {step.request}\n"
        f"A script that calls {target.name} in 6 different cases, each with a comment and {printer}(...)?"
    )
    for temperature in get_profile(turn).temperatures[:3]:
        script = await write_code(turn, question, language, 700, temperature, f"{comment} Case:")
        cases = parse_cases(SourceFile(target.source.path, script), target.name)
        recorded = [(case, result) for case in cases if (result := await _record_value(step, target, case))]
        if recorded:
            text = _render_tests(recorded, target, path, command, existing[0].text if existing else "")
            summary = f"I wrote {format_count(len(recorded), 'test')} for {target.title} in `{path}`."
            yield Candidate({path: text}, f"{summary} Their expected values are the code's present results.")
        else:
            step.failure = "None of the model's calls could be run."


async def _choose_subject(step: Step) -> SourceLocation:
    named = [each for each in step.localization.named if each.source.is_code]
    return named[0] if named else await choose_target(step)


def _choose_test_path(step: Step, target: SourceLocation) -> str:
    localization = step.localization
    for path in (*localization.new_paths, *localization.named_paths):
        if get_file_role(path) == "test":
            return path
    directories = (posixpath.dirname(path) for path in localization.paths if get_file_role(path) == "test")
    is_python = target.source.language == "python"
    name = f"test_{target.name.strip('_').lower()}.py" if is_python else f"{target.name}.test.js"
    return posixpath.join(next(directories, "tests" if is_python else "test"), name)


async def _record_value(step: Step, target: SourceLocation, case: Case) -> str | None:
    """ "wrapper|literal", if two runs agree on the value."""
    language = target.source.language
    recorder = _RECORDERS[language].format(expression=case.expression, marker=_MARKER)
    code, values = "\n".join([build_import(target), *case.setup, recorder]), set()
    if language == "python":
        code = (await step.complete_imports({"case.py": code}))["case.py"] or code
    for _ in range(2):
        report = await get_verifier(step.turn).run_example({}, language, code)
        if report is None:
            raise StepError(
                "Tests are proposed only after they have run, which needs the sandbox and approval."
            )
        values.add(report.output.partition(_MARKER)[2].strip())
    return values.pop() if len(values) == 1 else None


def _render_tests(
    recorded: Sequence[tuple[Case, str]], target: SourceLocation, path: str, command: str, existing: str
) -> str:
    is_python, is_unittest = target.source.language == "python", "unittest" in command
    blocks = []
    for number, (case, result) in enumerate(recorded, 1):
        wrapper, _, expected = result.partition("|")
        actual = f"{wrapper}({case.expression})" if wrapper else case.expression
        setup = [line for statement in case.setup for line in statement.split("\n")]
        if is_python:
            name = "_".join([*re.findall(r"[^\W_]+", f"{target.name} {case.title}".lower())[:9], str(number)])
            operator = "is" if expected in ("True", "False", "None") else "=="
            operand = f"({actual})" if re.search(r" (?:[=!<>]=?|in|is|and|or|if) |^not ", actual) else actual
            check = f"assert {operand} {operator} {expected}"
            lines = [
                f"def test_{name}({'self' * is_unittest}):",
                *(f"    {line}" for line in [*setup, check]),
            ]
            blocks.append("\n".join(f"{'    ' * is_unittest}{line}" for line in lines))
        else:
            body = "".join(
                f"  {line}\n" for line in [*setup, f"assert.deepStrictEqual({actual}, {expected});"]
            )
            blocks.append(f"it({json.dumps(case.title.strip() or actual)}, () => {{\n{body}}});")
    header = [build_import(target, path)]
    if not is_python:
        header.insert(0, 'const assert = require("node:assert");')
        header[1:1] = ['const { it } = require("node:test");'] * (
            "jest" not in command and "mocha" not in command
        )
    elif is_unittest:
        header.insert(0, "import unittest\n")
        blocks = [
            f"class {target.name.title().replace('_', '')}Test(unittest.TestCase):\n" + "\n\n".join(blocks)
        ]
    imports = "\n".join(line for line in header if line.strip() not in existing)
    return ("\n\n\n" if is_python else "\n\n").join(
        filter(None, [existing.rstrip(), imports, *blocks])
    ) + "\n"
