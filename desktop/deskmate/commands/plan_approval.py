"""Approve or edit a plan on the terminal."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from deskmate.agent.transcript.entries import PlanStep
from deskmate.agent.transcript.plans import format_plan, parse_edited_plan
from deskmate.commands import terminal
from deskmate.errors import DeskmateError
from deskmate.programs import find_program
from deskmate.project.text import decode_text


def request_plan_approval(steps: Sequence[PlanStep]) -> Sequence[PlanStep]:
    """Return the approved steps, which are none without a terminal."""
    while steps:
        answer = terminal.read_answer("Carry out this plan? [y/N, e to edit] ")
        if answer not in ("e", "edit"):
            return steps if answer in ("y", "yes") else ()
        try:
            steps = parse_edited_plan(_edit_text(format_plan(steps)), steps)
        except (DeskmateError, OSError, ValueError) as error:
            terminal.print_status(f"The plan is unchanged. {error}")
        terminal.print_status(format_plan(steps))
    return ()


def _edit_text(text: str) -> str:
    default = "notepad" if os.name == "nt" else "vi"
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or default
    name, *arguments = shlex.split(editor, posix=os.name != "nt")
    if not (program := find_program(name)):
        raise DeskmateError(f"The editor {name} was not found. Set VISUAL or EDITOR.")
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "plan.md")
        file.write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace")
        # Standard output may be a pipe, so the editor draws on standard error.
        if status := subprocess.run([program, *arguments, file], stdout=2, check=False).returncode:
            raise DeskmateError(f"The editor {name} exited with status {status}.")
        return decode_text(file.read_bytes()).lf_text
