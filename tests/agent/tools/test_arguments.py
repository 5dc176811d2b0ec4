import pytest

from deskmate.agent.tools.arguments import repair_call
from deskmate.agent.tools.run_code import run_code
from deskmate.llm.deltas import ToolCall


@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("python", "git status --short", "shell"),
        ("javascript", "git log -n 3", "shell"),
        ("python", "ls -la", "python"),  # also a valid expression
        ("python", "print(1", "python"),
        ("python", "git status\nprint(1)", "python"),
    ],
)
def test_command_given_as_a_script_runs_in_the_shell(language, code, expected):
    call = ToolCall("1", "run_code", {"language": language, "code": code})
    assert repair_call(call, {"run_code": run_code}).arguments["language"] == expected
