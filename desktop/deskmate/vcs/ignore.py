"""Decide which paths are ignored: git's rules, with or without a repository."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from deskmate.vcs.gitignore import Gitignore, parse_gitignore
from deskmate.vcs.repository import Repository, find_repository, open_repository

ALWAYS_IGNORED = frozenset(
    {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".DS_Store"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".gradle"}
)


@dataclass(frozen=True)
class IgnoreRules:
    """The rules for the direct children of one directory. Paths are relative to the project root."""

    project_root: Path
    repository: Repository | None = None
    # A project path becomes a repository path by losing `nested_prefix` and gaining `project_prefix`.
    project_prefix: str = ""
    nested_prefix: str = ""
    # Each with the length of its directory's prefix in a repository path; the highest precedence first.
    files: tuple[tuple[Gitignore, int], ...] = ()
    is_excluded: bool = False  # the directory itself is ignored, so no pattern can re-include a child

    @classmethod
    def load_root(cls, root: Path, project_root: Path | None = None) -> IgnoreRules:
        """If `root` is a copy of the project, `project_root` is the original, whose repository applies."""
        rules = standalone = cls(project_root or root)
        if repository := find_repository(rules.project_root):
            work_tree = repository.work_tree
            rules, path = rules._start_repository(repository, ""), ""
            for name in rules.project_root.relative_to(work_tree).parts:
                rules = rules._add_gitignore(work_tree, path)
                path = f"{path}/{name}" if path else name
                rules = replace(rules, is_excluded=rules.is_excluded or bool(rules._match_path(path, True)))
            rules = replace(rules, project_prefix=path and f"{path}/")
            # A project that an enclosing repository (of dotfiles, say) ignores whole is no part of it.
            if rules.is_excluded and not repository.is_tracked(path):
                rules = standalone
        return rules._add_gitignore(root, "")

    def enter_directory(self, root: Path, directory: str) -> IgnoreRules:
        """Return the rules for the children of `directory`, which is a child of this one."""
        is_excluded = self.is_ignored(root, directory, True)
        nested = open_repository(self.project_root / directory)
        if nested and (not is_excluded or self.is_tracked(directory)):
            return self._start_repository(nested, f"{directory}/")._add_gitignore(root, directory)
        return replace(self, is_excluded=True) if is_excluded else self._add_gitignore(root, directory)

    def is_ignored(self, root: Path, path: str, is_dir: bool) -> bool:
        """Return whether `path` is ignored unless it is tracked: see `is_tracked`."""
        name = path.rpartition("/")[2]
        if self.is_excluded or name in ALWAYS_IGNORED or name.startswith(".deskmate-tmp-"):
            return True
        if self.files and (verdict := self._match_path(self._to_repository_path(path), is_dir)) is not None:
            return verdict
        return is_dir and os.path.exists(f"{root}/{path}/pyvenv.cfg")

    def is_tracked(self, path: str) -> bool:
        """Return whether git tracks `path` or any file below it."""
        return self.repository is not None and self.repository.is_tracked(self._to_repository_path(path))

    def list_tracked_children(self, directory: str) -> Iterator[str]:
        """Yield the name of the child of `directory` that leads to each tracked file below it."""
        prefix = self._to_repository_path(directory and f"{directory}/")
        for path in self.repository.list_tracked_files(prefix) if self.repository else ():
            yield path[len(prefix) :].partition("/")[0]

    def _to_repository_path(self, path: str) -> str:
        return self.project_prefix + path[len(self.nested_prefix) :]

    def _match_path(self, repository_path: str, is_dir: bool) -> bool | None:
        for file, prefix_length in self.files:
            if (verdict := file.match_path(repository_path[prefix_length:], is_dir)) is not None:
                return verdict
        return None

    def _start_repository(self, repository: Repository, nested_prefix: str) -> IgnoreRules:
        rules = IgnoreRules(self.project_root, repository, nested_prefix=nested_prefix)
        for file in repository.exclude_files:
            rules = rules._add_file(file, 0)
        return rules

    def _add_gitignore(self, root: Path, directory: str) -> IgnoreRules:
        file = root / directory / ".gitignore"
        if os.path.islink(file):  # git does not follow these
            return self
        return self._add_file(file, len(self._to_repository_path(directory and f"{directory}/")))

    def _add_file(self, file: Path, prefix_length: int) -> IgnoreRules:
        try:
            content = file.read_bytes() if os.path.isfile(file) else b""
        except OSError:
            return self
        parsed = content and parse_gitignore(content, bool(self.repository and self.repository.ignores_case))
        return replace(self, files=((parsed, prefix_length), *self.files)) if parsed else self
