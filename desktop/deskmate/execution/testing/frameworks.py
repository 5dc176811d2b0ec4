"""Recognize the framework of a test command, and build the arguments for per-test results."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast

SUPPORT_DIRECTORY = "/run/deskmate/support/testing"
SCRATCH_DIRECTORY = "/run/deskmate/scratch/job"

type Framework = Literal["pytest", "unittest", "node", "jest", "vitest", "mocha", "other"]

_SHELL_SYNTAX = re.compile(r"[|&;<>$`\n]")
_NODE_SCRIPT = f"{SUPPORT_DIRECTORY}/deskmate_node.cjs"
_RECORDS = f"{SCRATCH_DIRECTORY}/records"
_REPORTER_OPTIONS = {
    "node": f"--require={_NODE_SCRIPT} --test-reporter={_NODE_SCRIPT}",
    "jest": f"--json --outputFile={_RECORDS} --coverage=false",
    "vitest": f"--run --reporter=json --outputFile={_RECORDS} --coverage.enabled=false",
    "mocha": f"--reporter=json --reporter-option=output={_RECORDS}",
}
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'])+"""
_OWN_REPORTER = re.compile(rf" (?:-R|--(?:test-)?reporter(?:-destination)?)[= ]{_VALUE}")
_NODE_OPTION = re.compile(
    rf"(?<= )(?:(?:-r|--(?:require|import|loader|env-file|test-(?:concurrency|timeout))) |-){_VALUE}"
)


@dataclass(frozen=True)
class TestCommand:
    __test__ = False

    framework: Framework
    shell_code: str
    python_arguments: tuple[str, ...] = ()  # for the project's interpreter, if it can run in a fork

    def build_shell_code(self, test_paths: Sequence[str]) -> str:
        """Return the command with its reporter, restricted to `test_paths` where it takes them."""
        if self.framework == "unittest":
            return shlex.join(("python", f"{SUPPORT_DIRECTORY}/deskmate_unittest.py", *self.python_arguments))
        if self.framework not in _REPORTER_OPTIONS:
            return self.shell_code
        code, reporter = _OWN_REPORTER.sub("", self.shell_code), _REPORTER_OPTIONS[self.framework]
        if self.framework != "node":
            return f"{code} {reporter} {shlex.join(test_paths)}"
        variables, _, arguments = code.partition("node ")
        if test_paths:
            options = _NODE_OPTION.findall(f" {arguments}")
            if len(test_paths) == 1:  # saves the start of the runner's own process
                options.remove("--test")
            arguments = " ".join((*options, shlex.join(f"./{path}" for path in test_paths)))
        return f"{variables}node {reporter} {arguments}"


def parse_test_command(command: str, package_json: str, has_virtual_environment: bool) -> TestCommand:
    """Skip a package manager where it only starts the framework, which saves its start-up time."""
    code = command.strip()
    if script := re.fullmatch(r"(?:npm|pnpm|yarn)(?: run)? ([\w:-]+)", code):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            scripts = json.loads(package_json)["scripts"]
            if not any(f"{hook}{script[1]}" in scripts for hook in ("pre", "post")):
                code = str(scripts[script[1]])
    code = re.sub(r"^(uv|poetry|pdm) run (?!-)" if has_virtual_environment else "^npx ", "", code)
    if _SHELL_SYNTAX.search(code):
        return TestCommand("other", command)
    if match := re.match(r"(?:\w+=\S* )*(?:(jest|vitest|mocha)|(node)(?: \S+)* --test)(?: |$)", code):
        return TestCommand(cast(Framework, match[1] or match[2]), code)
    with suppress(ValueError):
        match shlex.split(code):
            case ["pytest", *arguments] | ["python" | "python3", "-m", "pytest", *arguments]:
                return TestCommand("pytest", code, ("-m", "pytest", *arguments))
            case ["python" | "python3", "-m", "unittest", *arguments]:
                return TestCommand("unittest", code, ("-m", "unittest", *arguments))
            case ["python" | "python3", path, *arguments] | [path, *arguments] if path.endswith(".py"):
                return TestCommand("unittest", code, (path, *arguments))
    return TestCommand("other", command)
