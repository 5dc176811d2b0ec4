"""Describe the effects of a run that never become pending changes."""

import re
from collections.abc import Callable, Container
from pathlib import Path

from deskmate.execution.effects.classification import ClassifiedWrites, FileWrites
from deskmate.execution.file_tree import DIRECTORY, FileStats, Scanner, force_read, is_file, stat_path
from deskmate.execution.mirror.git import have_same_entries
from deskmate.execution.mirror.ignored import is_cache, is_package_path
from deskmate.execution.mirror.planner import MirrorPlan
from deskmate.formatting import format_list

_PACKAGE_RECORD = re.compile(r"\.dist-info/RECORD$|node_modules/[^.].*/package\.json$")
# Caches, logs and telemetry that toolchains write to the home or temporary directory on every run.
_TOOL_STATE = re.compile(
    r"home/(\.(cache|npm|m2|gradle|cargo|rustup|nuget|dotnet|java|config/(go|matplotlib)|local/state)|go/pkg)"
    r"|tmp/(node-compile-cache|v8-compile-cache.*|hsperfdata_.*|jest_.*)"
)


def scan_private_directories(layer: Path) -> FileStats:
    """Return the files in the sandbox's home and temporary directories, by absolute path."""
    scanner = Scanner(layer, fix_permissions=True)
    return {
        f"{layer}/{path}": entry
        for top in ("home", "account", "tmp", "shm")
        for path, entry in scanner.scan(lambda path: not _TOOL_STATE.fullmatch(path), top).items()
        if is_file(entry)
    }


def scan_beside_copy(copy: Path) -> FileStats:
    """Return the files that a run without a sandbox wrote to `..`, by absolute path."""
    entries = Scanner(copy.parent, fix_permissions=True).scan(lambda path: path != copy.name)
    return {f"{copy.parent}/{path}": entry for path, entry in entries.items() if is_file(entry)}


def describe_outside_writes(outside: FileStats, layer: Path, copy: Path) -> list[str]:
    """Temporary files are not reported, as nobody expects them to last."""
    paths = []
    for path in map(Path, sorted(outside)):
        if path.is_relative_to(copy.parent):
            paths.append(f"../{path.relative_to(copy.parent).as_posix()}")
        elif path.is_relative_to(layer / "home"):
            paths.append(f"~/{path.relative_to(layer / 'home').as_posix()}")
    return [f"Writes outside the project were discarded: {format_list(paths, 3)}."] if paths else []


def describe_private_effects(
    written: FileWrites,
    classified: ClassifiedWrites,
    plan: MirrorPlan,
    changed: Container[str],
    root: Path,
    locate: Callable[[str], Path],
) -> list[str]:
    messages = []
    if any(_alters_git_state(path, written, plan, locate) for path in classified.git):
        messages.append("Writes to .git were dropped: nothing was staged, committed, stashed or switched.")
    private = [path for path in classified.private if path not in changed and not is_cache(path)]
    if any(map(_PACKAGE_RECORD.search, classified.private)):
        messages.append("The package changes last for this session only.")
    private = [path for path in private if not is_package_path(path)]
    deleted = [path for path in private if not written[path] and stat_path(root / path)]
    groups = {
        "Writes to secret files were discarded": [path for path in private if path in plan.hidden],
        "These ignored paths or empty directories were not deleted on disk": [
            path for path in deleted if path not in classified.emptied
        ],
        "These empty directories were not created on disk": [
            p for p in classified.empty if written[p] == DIRECTORY
        ],
    }
    return messages + [f"{text}: {format_list(paths, 3)}." for text, paths in groups.items() if paths]


def _alters_git_state(
    path: str, written: FileWrites, plan: MirrorPlan, locate: Callable[[str], Path]
) -> bool:
    before = plan.generated.get(path)
    if not is_file(written[path]):
        return before is not None
    if before is None:
        return not path.endswith("/FETCH_HEAD") or bool(force_read(locate(path)))
    after = force_read(locate(path))
    if path.endswith(".git/index"):
        config = plan.generated[path.removesuffix("index") + "config"].data
        return not have_same_entries(before.data, after, 32 if b'objectformat = "sha256"' in config else 20)
    return before.data != after
