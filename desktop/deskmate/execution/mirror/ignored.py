"""Identify build outputs, caches and dependencies, whose changes stay in the private layer."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from deskmate.vcs.ignore import ALWAYS_IGNORED, IgnoreRules

# Build tools write these whether or not the project has a .gitignore yet.
_BUILD_MANIFESTS = {
    "target": ("pom.xml", "Cargo.toml", "build.sbt"),
    "build": ("build.gradle", "build.gradle.kts"),
}


def is_git_path(path: str) -> bool:
    return "/.git/" in f"/{path}/"


def is_package_path(path: str) -> bool:
    return "node_modules/" in path or "site-packages/" in path


def is_tool_file(path: str) -> bool:
    """Return whether `path` is a package, cache or other tool-internal file, and so never an output."""
    names = path.split("/")
    return is_package_path(path) or not ALWAYS_IGNORED.isdisjoint(names) or any(map(_is_tool_artifact, names))


def is_cache(path: str) -> bool:
    """Return whether `path` is in a tool's cache, which is regenerated and never holds a user's data."""
    names = path.split("/")
    cache_names = ALWAYS_IGNORED - {".venv", "node_modules"}
    return "node_modules/." in path or not cache_names.isdisjoint(names) or any(map(_is_tool_artifact, names))


def list_build_directories(paths: Iterable[str]) -> list[str]:
    """Return the output directories of the build manifests in `paths`, whether or not they exist."""
    parts = (path.rpartition("/") for path in paths)
    return [
        f"{parent}{slash}{output}"
        for parent, slash, name in parts
        for output, manifests in _BUILD_MANIFESTS.items()
        if name in manifests
    ]


def _is_tool_artifact(name: str) -> bool:
    return name in (".coverage", "CACHEDIR.TAG") or name.endswith((".egg-info", ".pyc"))


class IgnoreMatcher:
    """The ignore rules of one tree at one moment. Each directory's rules are read once.

    A tracked file is never ignored. Its directory may be, so that a large one is not copied.
    """

    def __init__(self, root: Path, project_root: Path | None = None) -> None:
        self._root = root
        self._rules = {"": IgnoreRules.load_root(root, project_root)}

    def __call__(self, path: str, is_dir: bool = False) -> bool:
        directory, _, name = path.rpartition("/")
        rules = self._get_rules(directory)
        if _is_tool_artifact(name) or rules.is_ignored(self._root, path, is_dir):
            return is_dir or not rules.is_tracked(path)
        return is_dir and self._is_build_directory(path)

    def _is_build_directory(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        return any(os.path.exists(self._root / parent / marker) for marker in _BUILD_MANIFESTS.get(name, ()))

    def _get_rules(self, directory: str) -> IgnoreRules:
        if directory not in self._rules:
            parent, _, name = directory.rpartition("/")
            rules = self._get_rules(parent).enter_directory(self._root, directory)
            is_generated = _is_tool_artifact(name) or self._is_build_directory(directory)
            self._rules[directory] = replace(rules, is_excluded=True) if is_generated else rules
        return self._rules[directory]
