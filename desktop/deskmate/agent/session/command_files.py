"""Load the user's and the project's slash commands from Markdown files. They are text: nothing executes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy import yaml

from deskmate.agent.transcript.entries import Mode
from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.project.root import Project
from deskmate.project.text import decode_text

_PROJECT_DIRECTORIES = (".deskmate", ".agents", ".claude")
_PATTERNS = ("commands/*.md", "commands/*/*.md", "skills/*/SKILL.md")
_MAX_FILE_BYTES = 100_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n[ \t].*|\n(?=\n))*)", re.MULTILINE)
_MODES: dict[str, Mode] = {"ask": "ask", "plan": "plan", "edit": "edit"}


@dataclass(frozen=True)
class SlashCommand:
    name: str
    description: str
    argument_hint: str = ""
    template: str = ""
    mode: Mode = "edit"  # the most permissive mode in which it runs
    source: str = ""  # the file's path; empty for a built-in command
    error: str = ""  # why the file cannot be used


def list_command_files(project: Project) -> dict[str, Path]:
    """Return the files by command name. A project's file never replaces one of the user's. Blocks."""
    files: dict[str, Path] = {}
    for directory in (get_data_home(), *(project.root / name for name in _PROJECT_DIRECTORIES)):
        for name, file in _scan_directory(directory):
            files.setdefault(name, file)
    return files


def load_command(project: Project, name: str, file: Path) -> SlashCommand:
    """Blocks. A file that cannot be used gives a command with an `error`."""
    is_own = not any(file.is_relative_to(project.root / each) for each in _PROJECT_DIRECTORIES)
    source = str(file) if is_own else file.relative_to(project.root).as_posix()
    try:
        if not file.is_file():
            raise DeskmateError("It is not a regular file.")
        if not is_own:
            project.check_readable(source)
            if not project.resolve(source).lower().endswith(".md"):
                raise DeskmateError("It links to a file that is not Markdown.")
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise DeskmateError(f"It is larger than the limit of {format_size(_MAX_FILE_BYTES)}.")
        fields, template = _split_front_matter(decode_text(file.read_bytes()).lf_text)
        if not template:
            raise DeskmateError("It has no prompt.")
        if not (mode := _MODES.get(fields.get("mode", "edit").lower())):
            raise DeskmateError(f"Its mode is {fields['mode']!r}, but must be ask, plan or edit.")
    except (DeskmateError, OSError) as error:
        message = f"/{name} cannot be loaded from {source}. {error}"
        return SlashCommand(name, message, source=source, error=message)
    description = fields.get("description") or template.partition("\n")[0].lstrip("# ")
    if not is_own and file.name.lower() == "skill.md":
        template += f"\n\nThe files that this text refers to are in {source.rpartition('/')[0]}/."
    return SlashCommand(name, description, fields.get("argument-hint", ""), template, mode, source)


def _scan_directory(directory: Path) -> Iterator[tuple[str, Path]]:
    for pattern in _PATTERNS:
        for file in sorted(directory.glob(pattern, case_sensitive=False)):
            parts = file.relative_to(directory).with_suffix("").parts[1:]
            name = parts[0] if pattern.startswith("skills") else ":".join(parts)
            if not any(part.startswith(".") for part in parts):
                yield re.sub(r"[^\w.:-]+", "-", name).lower(), file


def _split_front_matter(text: str) -> tuple[dict[str, str], str]:
    if not ((match := _FRONT_MATTER.match(text)) and (_FIELD.search(match[1]) or not match[1].strip())):
        return {}, text.strip()
    fields = {key.lower(): _parse_value(value) for key, value in _FIELD.findall(match[1])}
    return fields, text[match.end() :].strip()


def _parse_value(text: str) -> str:
    """Text that is no YAML string is taken literally: `[file] [line]` and `Use when: …` are common."""
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(value := yaml.load(text, yaml.BaseLoader), str):
            text = value
    return " ".join(text.split())
