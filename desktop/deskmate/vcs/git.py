"""Read-only git commands that execute nothing that the repository configures."""

import hashlib
import os
import subprocess
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from deskmate.errors import DeskmateError
from deskmate.programs import find_program

type GitStatus = Literal["modified", "added", "deleted", "untracked", "conflicted"]
TIMEOUT_SECONDS = 10
# Other GIT_ variables could redirect git to another repository.
_CONFIG_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitError(DeskmateError):
    """`output` is what git and its hooks printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(f"{message}\n{output}".strip())
        self.message, self.output = message, output


def get_git_status(root: Path) -> dict[str, GitStatus]:
    """Return changed paths under `root`, or {} on failure. An untracked directory is a single entry."""
    try:
        prefix = run_git(root, "rev-parse", "--show-prefix").removesuffix("\n")
        drivers = list_drivers(root)
        listing = run_git(
            root,
            *build_driver_overrides(drivers),
            # A submodule has a configuration of its own.
            *("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-unormal", "."),
        )
        entries = [entry for entry in listing.split("\0") if entry]
        if "filter.lfs" in drivers and any(entry.startswith(" M") for entry in entries):
            lfs_paths = set(run_git(root, "ls-files", "-z", "--", ":(attr:filter=lfs)").split("\0"))
            modified = {entry[3:].removeprefix(prefix) for entry in entries if entry.startswith(" M")}
            unchanged = {
                f" M {prefix}{path}"
                for path in modified & lfs_paths
                if matches_lfs_pointer(root, path, f":./{path}")
            }
            entries = [entry for entry in entries if entry not in unchanged]
    except OSError, subprocess.SubprocessError, GitError:
        return {}
    return {entry[3:].removeprefix(prefix).removesuffix("/"): _parse_status(entry[:2]) for entry in entries}


def list_drivers(root: Path) -> set[str]:
    """Return the configuration sections that name a program, such as `filter.lfs` or `hook.lint`."""
    keys = run_git(root, "config", "--list", "--name-only", "-z").split("\0")
    return {key.rpartition(".")[0] for key in keys if key.startswith(("filter.", "hook."))}


def build_driver_overrides(drivers: Iterable[str]) -> list[str]:
    """Return the git options that disable `drivers`. `core.hooksPath` does not affect a configured hook."""
    options = []
    for driver in drivers:
        if "=" in driver:  # -c cannot name it, so it would stay enabled
            raise GitError(f"git's configuration section {driver!r} cannot be disabled. Rename it.")
        settings = ("enabled=false",) if driver.startswith("hook") else ("clean=", "process=", "required=")
        options += [part for setting in settings for part in ("-c", f"{driver}.{setting}")]
    return options


def find_git(root: Path) -> str:
    if not (program := find_program("git", root)):
        raise FileNotFoundError("git was not found on PATH.")
    return program


@contextmanager
def convert_git_errors() -> Generator[None]:
    try:
        yield
    except subprocess.CalledProcessError as error:
        output = os.fsdecode(error.stderr or b"").strip()
        raise GitError(f"git failed with exit code {error.returncode}.", output) from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git did not finish within {error.timeout:g} seconds.") from error
    except OSError as error:
        raise GitError(str(error)) from error


def run_git(root: Path, *arguments: str) -> str:
    return os.fsdecode(run_git_binary(root, *arguments))


def run_git_binary(
    root: Path,
    *arguments: str,
    stdin: bytes = b"",
    search_parents: bool = True,
    timeout_seconds: float = TIMEOUT_SECONDS,
    variables: Mapping[str, str] | None = None,
) -> bytes:
    """Return git's output. Raises `OSError` or `subprocess.SubprocessError` on any failure."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in _CONFIG_VARIABLES
    }
    # No refresh of the index, and no fetch of missing objects, which would start a configured transport.
    environment.update(GIT_OPTIONAL_LOCKS="0", GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="none")
    environment.update(variables or {})
    if not search_parents:
        environment["GIT_CEILING_DIRECTORIES"] = str(root.parent)
    overrides = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
    return subprocess.check_output(
        [find_git(root), "-C", root, *overrides, *arguments],
        env=environment,
        input=stdin,
        stderr=subprocess.PIPE,
        timeout=timeout_seconds,
    )


def matches_lfs_pointer(root: Path, path: str, pointer_object: str) -> bool:
    """With the LFS filter off, git compares a file with its pointer. Compare the pointer's hash instead."""
    pointer = run_git(root, "cat-file", "blob", pointer_object)
    with (root / path).open("rb") as file:
        return f"\noid sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}\n" in pointer


def _parse_status(code: str) -> GitStatus:
    if code == "??":
        return "untracked"
    if "U" in code or code in ("AA", "DD"):
        return "conflicted"
    return "deleted" if "D" in code else "added" if "A" in code else "modified"
