"""The project root and its path rules. All tools, runs and searches access files through it."""

import heapq
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.programs import open_project_roots
from deskmate.project.paths import is_within
from deskmate.project.secrets import contains_secret, is_secret
from deskmate.vcs.ignore import IgnoreRules
from deskmate.vcs.repository import find_repository

MAX_FILE_BYTES = 50 * 10**6
TEMPORARY_PREFIX = ".deskmate-tmp-"


class OutsideProjectError(DeskmateError):
    """The path resolves outside the project."""


class SecretFileError(DeskmateError):
    """The file contains secrets, and the user has not allowed the model to read it."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} may hold secrets, and the user has not allowed it. Go on without it.")
        self.path = path


@dataclass(frozen=True)
class FileState:
    data: bytes
    mode: int = 0o644


@dataclass(frozen=True)
class DirectoryEntry:
    name: str
    path: str
    is_dir: bool
    ignored: bool


class Project:
    def __init__(self, directory: Path | str) -> None:
        self.root = Path(os.path.realpath(Path(directory).expanduser()))
        if not self.root.is_dir():
            raise DeskmateError(f"{directory} is not a directory.")
        self.allowed_secrets: set[str] = set()
        open_project_roots[self] = self.root
        # If the project is the home directory, it contains Deskmate's data directory.
        home = Path(os.path.realpath(get_data_home()))
        if self.root == home:
            raise DeskmateError(
                f"{directory} is Deskmate's data directory, and cannot be opened as a project."
            )
        # The files of a project such as ~/.aws are secret because of the root's own name.
        self._secret_prefix = f"{self.root.name}/" if self.root.name.startswith(".") else ""
        self._data_directory = home.relative_to(self.root).as_posix() if self.root in home.parents else None

    def resolve(self, path: str, write: bool = False) -> str:
        """Return the project-relative path that `path` resolves to; "" is the root."""
        try:
            real = Path(os.path.realpath(self.root / path))
        except ValueError, OSError:
            raise DeskmateError(f"{path[:200]!r} is not a valid path.") from None
        relative = self._to_relative(real)
        if not real.is_relative_to(self.root) or self._is_in_data_directory(relative):
            raise OutsideProjectError(f"{path} is outside the project. Use a path relative to its root.")
        if write and any(map(_is_git_directory, (*Path(os.path.normpath(path)).parts, *relative.split("/")))):
            raise DeskmateError(f"{path} belongs to git, and nothing under .git may be changed.")
        return relative

    def resolve_entry(self, path: str) -> str:
        """Resolve `path` for a rename or deletion. A symbolic link in its last component is not followed."""
        parent, name = os.path.split(os.path.normpath(path))
        if name in ("", ".", "..") or "\0" in name or name.startswith(TEMPORARY_PREFIX):
            raise DeskmateError(f"{path[:200]!r} does not name a file or directory in the project.")
        if _is_git_directory(name):
            raise DeskmateError(f"{path} belongs to git, and nothing under .git may be changed.")
        real = f"{self.resolve(parent, write=True)}/{name}".removeprefix("/")
        if self._data_directory and is_within(self._data_directory, real):
            raise DeskmateError(f"{path} contains Deskmate's data directory.")
        return real

    def is_secret(self, path: str) -> bool:
        """Test the name only, which is fast enough for listings."""
        return is_secret(self._secret_prefix + path)

    def has_secret_content(self, path: str) -> bool:
        """Return whether the file on disk holds a private key or an access token. Reads the file."""
        try:
            state = self.read(path)
        except DeskmateError:  # no caller can read it through `read` either
            return False
        return state is not None and contains_secret(state.data)

    def is_withheld(self, path: str) -> bool:
        return self.is_secret(path) and path not in self.allowed_secrets

    def check_readable(self, path: str) -> None:
        """Raise `SecretFileError` if `path` or the target of its symbolic links is a secret file."""
        real = self.resolve(path)
        for name in (real, self._to_relative(Path(os.path.normpath(self.root / path)))):
            if self.is_withheld(name):
                raise SecretFileError(name)
        if real not in self.allowed_secrets and self.has_secret_content(real):
            raise SecretFileError(real)

    def check_content(self, path: str, state: FileState | None) -> None:
        """Raise `SecretFileError` if `state`, a version of the resolved `path`, holds a withheld secret."""
        if state and path not in self.allowed_secrets and contains_secret(state.data):
            raise SecretFileError(path)

    def is_ignored(self, path: str, is_dir: bool = False) -> bool:
        return bool(path) and self._is_ignored_by(self._load_rules(path.rpartition("/")[0]), path, is_dir)

    def create_ignore_filter(self) -> Callable[[str], bool]:
        """Return a predicate for the files that `walk` omits. It loads the rules of each directory once."""

        @cache
        def load_rules(directory: str) -> IgnoreRules:
            if not directory:
                return IgnoreRules.load_root(self.root)
            return load_rules(directory.rpartition("/")[0]).enter_directory(self.root, directory)

        return lambda path: (
            self._is_in_data_directory(path)
            or self._is_ignored_by(load_rules(path.rpartition("/")[0]), path, False)
        )

    def read(self, path: str) -> FileState | None:
        """Return the file on disk, or None if it does not exist."""
        file = self.root / self.resolve(path)
        try:
            status = file.stat()
            if stat.S_ISDIR(status.st_mode):
                raise DeskmateError(f"{path or '.'} is a folder, not a file.")
            if not stat.S_ISREG(status.st_mode):
                raise DeskmateError(f"{path} is a device, socket or pipe, not a regular file.")
            if status.st_size > MAX_FILE_BYTES:
                raise DeskmateError(f"{path} is larger than the limit of {format_size(MAX_FILE_BYTES)}.")
            return FileState(file.read_bytes(), stat.S_IMODE(status.st_mode))
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise DeskmateError(f"{path[:200]} cannot be read: {error.strerror}.") from error

    def list_children(self, directory: str = "") -> list[DirectoryEntry]:
        """Return the entries of `directory` on disk: directories first, then by name."""
        return self.list_first_children(directory, sys.maxsize)[0]

    def list_first_children(
        self, directory: str, limit: int, *, check_ignored: bool = True
    ) -> tuple[list[DirectoryEntry], int]:
        """Return the first `limit` entries of `list_children` and the total count, in O(limit) memory.

        Without `check_ignored`, no entry is marked as ignored, and git is not run.
        """
        real = self.resolve(directory)
        rules, prefix = self._load_rules(real) if check_ignored else None, real and real + "/"
        count = 0

        def scan_entries() -> Iterator[tuple[bool, str, str]]:
            nonlocal count
            with suppress(OSError), os.scandir(self.root / real) as items:
                for item in items:
                    if not _is_git_directory(item.name) and prefix + item.name != self._data_directory:
                        count += 1
                        is_dir = os.path.isdir(item) if item.is_symlink() else item.is_dir()
                        yield not is_dir, item.name.casefold(), item.name

        entries = []
        for is_file, _, name in heapq.nsmallest(limit, scan_entries()):
            ignored = rules is not None and self._is_ignored_by(rules, prefix + name, not is_file)
            entries.append(DirectoryEntry(name, prefix + name, not is_file, ignored))
        return entries, count

    def walk(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield each non-ignored regular file, including secret ones. Symbolic links are not followed."""
        directories = [("", IgnoreRules.load_root(self.root))]
        for directory, rules in directories:
            items, prefix = self._scan_directory(directory), directory and directory + "/"
            has_rules = any(item.name in (".gitignore", ".git") for item in items)
            if directory and (has_rules or rules.is_ignored(self.root, directory, True)):
                rules = rules.enter_directory(self.root, directory)
            if rules.is_excluded:  # one tracked .gitkeep must not cost a lookup for each ignored sibling
                tracked_names = set(rules.list_tracked_children(directory))
                items = [item for item in items if item.name in tracked_names]
            for item in items:
                path = prefix + item.name
                if item.is_file(follow_symlinks=False):
                    if not self._is_ignored_by(rules, path, False):
                        yield path, item
                elif item.is_dir(follow_symlinks=False) and not (
                    path == self._data_directory or self._is_ignored_by(rules, path, True)
                ):
                    directories.append((path, rules))

    def find_git_directory(self) -> Path | None:
        """Return the git directory that contains this work tree's HEAD."""
        repository = find_repository(self.root)
        return repository.git_directory if repository else None

    def get_branch(self) -> str | None:
        """Return the git branch, or the abbreviated commit ID if HEAD is detached. May run git."""
        repository = find_repository(self.root)
        return repository.get_branch() if repository else None

    def _is_ignored_by(self, rules: IgnoreRules, path: str, is_dir: bool) -> bool:
        return rules.is_ignored(self.root, path, is_dir) and not rules.is_tracked(path)

    def _to_relative(self, absolute: Path) -> str:
        is_inside = self.root in absolute.parents
        return absolute.relative_to(self.root).as_posix() if is_inside else ""

    def _is_in_data_directory(self, path: str) -> bool:
        return self._data_directory is not None and is_within(path, self._data_directory)

    def _scan_directory(self, directory: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self.root / directory))
        except OSError:
            return []

    def _load_rules(self, directory: str) -> IgnoreRules:
        """Return the ignore rules for the children of `directory`."""
        rules, path = IgnoreRules.load_root(self.root), ""
        for name in filter(None, directory.split("/")):
            path = f"{path}/{name}" if path else name
            rules = rules.enter_directory(self.root, path)
        return rules


def _is_git_directory(name: str) -> bool:
    # macOS and Windows resolve these spellings to the same directory.
    return name.lower().partition(":")[0].rstrip(". ") in (".git", "git~1")
