"""A short summary of the project for the system prompt."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice

from deskmate.errors import DeskmateError
from deskmate.execution.testing.detection import find_test_command
from deskmate.syntax.languages import get_file_role, get_language, is_code
lazy from deskmate.changes.workspace import Workspace

# The walk is breadth-first, so the sample includes the top levels of any project.
_SAMPLE_SIZE = 3000
_MAX_LAYOUT_CHARS = 320
_MAX_INSTRUCTION_BYTES = 4000  # as many Chinese characters would fill a small context window


@dataclass(frozen=True)
class ProjectSummary:
    languages: tuple[str, ...]
    layout: str
    test_command: str | None
    instructions: str  # the project's AGENTS.md

    def as_text(self) -> str:
        lines = [
            f"Languages: {', '.join(self.languages)}" if self.languages else "",
            f"Files: {self.layout or 'none yet'}",
            f"Test command: {self.test_command}" if self.test_command else "",
            f"Instructions from AGENTS.md:\n{self.instructions}" if self.instructions else "",
        ]
        return "\n".join(filter(None, lines))


def summarize_project(workspace: Workspace) -> ProjectSummary:
    """Summarize the project with its pending changes. Blocking; reads at most `_SAMPLE_SIZE` paths."""
    project, pending = workspace.project, workspace.revision.states
    sample = {path for path, _ in islice(project.walk(), _SAMPLE_SIZE)}
    existing = (path for path in sample | pending.keys() if pending.get(path, True))
    paths = sorted(path for path in existing if not project.is_secret(path))
    languages = _detect_languages(paths)
    command = find_test_command(paths, languages, partial(_read_text, workspace))
    return ProjectSummary(languages, _format_layout(paths), command, read_instructions(workspace)[0])


def _detect_languages(paths: list[str]) -> tuple[str, ...]:
    counts = Counter(get_language(path) for path in paths if get_file_role(path) != "generated")
    del counts[""]
    ranked = [pair for pair in counts.most_common() if is_code(pair[0])] or counts.most_common()
    return tuple(name for name, count in ranked[:3] if count * 10 >= ranked[0][1])


def _format_layout(paths: list[str]) -> str:
    """List every file if they fit, else the top-level directories with as many children as fit."""
    paths = [path for path in paths if not path.startswith(".") and not path.endswith("/__init__.py")]
    directories: dict[str, dict[str, None]] = {}
    files = []
    for path in paths:
        top, slash, rest = path.partition("/")
        if slash:
            directories.setdefault(top, {})[rest] = None
        else:
            files.append(path)
    text = _format_listing(directories, files, 100)
    for width in (12, 8, 5, 3, 0):
        if len(text) <= _MAX_LAYOUT_CHARS:
            break
        shallow = {
            top: dict.fromkeys("".join(rest.partition("/")[:2]) for rest in children if width)
            if get_file_role(f"{top}/a") == "source"
            else {}
            for top, children in directories.items()
        }
        main_files = sorted(files, key=lambda name: not name.lower().startswith("readme"))
        text = _format_listing(shallow, main_files, max(width, 3))
    return text if len(text) <= _MAX_LAYOUT_CHARS else text[:_MAX_LAYOUT_CHARS].rpartition(" ")[0] + " …"


def _format_listing(directories: dict[str, dict[str, None]], files: list[str], width: int) -> str:
    def truncate(names: list[str]) -> list[str]:
        return names[:width] + ["…"] * (len(names) > width)

    parts = []
    for top, children in directories.items():
        names = " ".join(truncate(list(children)))
        parts.append(f"{top}/ ({names})" if len(children) > 1 else f"{top}/{names}")
    return " ".join(parts + truncate(files))


def read_instructions(workspace: Workspace) -> tuple[str, bool]:
    """Return the part of AGENTS.md for the prompt, and whether it was truncated. Blocking."""
    text = _read_text(workspace, "AGENTS.md").strip()
    start = text.encode()[:_MAX_INSTRUCTION_BYTES].decode(errors="ignore")
    if start == text:
        return text, False
    kept = start.rsplit("\n", 1)[0]
    return f"{kept}\n(AGENTS.md goes on after line {len(kept.splitlines())}; read it for the rest.)", True


def _read_text(workspace: Workspace, path: str) -> str:
    try:
        return workspace.read_text(path)
    except DeskmateError:
        return ""
