"""Turns an example in a request into a check that can be run on each candidate."""

import posixpath
import re

from deskmate.agent.pipeline.localize import get_exported_name
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.prompts import write_text
from deskmate.agent.pipeline.verify import get_verifier
from deskmate.syntax.source_file import SourceLocation

_LITERAL = re.compile(r"""(["'])(.*?)\1|(?<![\w.])(\d+(?:\.\d+)?)""")
_CALL_WITH_LITERAL = re.compile(
    r"""(?<![\w.])[\w.]+(?:\(\)\.\w+)*\((?=[^()]*?["'\d\[{])(?:[^()]|\([^()]*\))*\)(?:\.\w+\([^()]*\))*"""
)
_COLLECTION = re.compile(r"(?<![\w$\])])(?:\{[^{}]*:[^{}]*\}|\[[^\[\]]*,[^\[\]]*\])")
_INTERACTIVE_FRAME = re.compile(r'File "<[\w-]+>", line 1, in <module>\n +(?!File ")(\S.*)')
_INVALID_CHECK = re.compile(r"NameError|ReferenceError|SyntaxError|ImportError|ModuleNotFoundError")


def build_import(location: SourceLocation, importer: str = "") -> str:
    """The statement by which the file `importer`, or a script in the project root, reaches `location`."""
    path, name = location.source.path, location.symbol.parent or location.name
    if location.source.language == "python":
        module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return f"from {module} import {name}"
    relative = posixpath.relpath(path, posixpath.dirname(importer) or ".")
    alias = get_exported_name(location)
    binding = name if alias == location.name else f"{alias}: {name}"
    return f'const {{ {binding} }} = require("{relative if relative[0] == "." else "./" + relative}");'


async def extract_reproducer(step: Step) -> tuple[str, str] | None:
    """The command that a pasted traceback starts with, if it raises the same exception here."""
    if not (match := _INTERACTIVE_FRAME.search(step.request)):
        return None
    report = await get_verifier(step.turn).run_example({}, "python", match[1])
    last_line = report.output.strip().rpartition("\n")[2] if report and report.exit_code else ""
    return ("python", match[1]) if last_line and last_line in step.request else None


async def extract_example(step: Step, location: SourceLocation) -> tuple[str, str] | None:
    """A check for the first call with literal arguments in the request, if it fails without the change."""
    language, call = location.source.language, _CALL_WITH_LITERAL.search(step.request)
    if language not in ("python", "javascript") or not location.name:
        return None
    if call and location.symbol.parent and call[0].startswith(f"{location.name}("):
        return None  # a method without its object; a set-up that the model writes may contradict the request
    if call:
        code = await _write_comparison(step, location, call[0], step.request[call.end() :])
    elif location.symbol.kind == "function" and (argument := _COLLECTION.search(step.request)):
        call_text = f"{get_exported_name(location)}({argument[0]})"
        code = await _write_comparison(step, location, call_text, step.request[argument.end() :])
    else:
        return None
    report = await get_verifier(step.turn).run_example({}, language, code) if code else None
    error = _INVALID_CHECK.search(report.output) if report else None
    new_names = () if location.symbol.parent else step.localization.new_names  # a method is no global name
    is_new_name = error and any(name in error.string[error.start() :] for name in new_names)
    return (language, code) if report and report.exit_code != 0 and (not error or is_new_name) else None


async def _write_comparison(step: Step, location: SourceLocation, call: str, remainder: str) -> str:
    """The model supplies the expected value, which must occur in `remainder`, the request after `call`."""
    language = location.source.language
    assertion = f"assert {call} ==" if language == "python" else f"assert.deepEqual({call},"
    step.turn.report_step("Reading the request's example")
    question, prefill = (
        f"Request: {step.request}\nThe example as a check, with assert?",
        f"```{language}\n{assertion}",
    )
    expected = (await write_text(step.turn, question, prefill, ["\n", "```", " #", " //"], 40)).strip()
    literals = [text or number for _, text, number in _LITERAL.findall(expected)] or [expected.rstrip(");")]
    if not all(literal and literal in remainder for literal in literals):
        return ""
    if language == "python":
        module = build_import(location).split()[1]
        check = f"actual = {call}\nassert actual == ({expected}), f'the result is {{actual!r}}'"
        return f"import {module}\nfrom {module} import *\n{check}"
    names = f'const library = require("./{location.source.path}"); Object.assign(globalThis, library);'
    callee = re.split(r"\W", call)[0]
    return f'{names} globalThis.{callee} ??= library;\nrequire("node:assert").deepEqual({call}, {expected}'
