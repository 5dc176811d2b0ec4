"""The parameters and the result of a run."""

from dataclasses import dataclass

_ALIASES = {
    "python": ("python", "python3", "py", "py3"),
    "shell": ("shell", "sh", "bash", "zsh", "shellscript", "powershell", "pwsh", "ps1"),
    "javascript": ("javascript", "js", "node", "nodejs", "mjs", "cjs"),
}


def resolve_language(name: str) -> str | None:
    """Return the runnable language for a fence label or an alias."""
    label = name.strip().lower()
    return next((language for language, aliases in _ALIASES.items() if label in aliases), None)


@dataclass(frozen=True)
class CodeRun:
    language: str
    code: str


@dataclass(frozen=True)
class RunOptions:
    network: bool = False
    direct: bool = False  # on the project itself, without a sandbox


@dataclass(frozen=True)
class RunPlan:
    interpreter: str
    isolated: bool


@dataclass(frozen=True)
class RunResult:
    exit_code: int | None  # None if a limit ended the run
    output: str  # for the card: bounded, with ANSI colours
    report: str  # the text for the model
    changed: tuple[str, ...] = ()
    images: tuple[str, ...] = ()  # absolute paths in the session's directory
    outputs: tuple[str, ...] = ()  # files in the private layer, which the user may keep
    notes: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()  # one message per effect that will not reach the project
