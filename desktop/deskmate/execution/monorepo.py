"""Dependencies that a project resolves from its parent directories."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
lazy import _winapi

from deskmate.execution.file_tree import prepare_path

_MANIFEST_PATTERNS = ("package.json", "tsconfig*.json", "pnpm-workspace.yaml", "pyproject.toml")


def find_parent_modules(root: Path) -> list[Path]:
    """Return the `node_modules` directories that Node.js searches above `root`, the nearest first."""
    candidates = (parent / "node_modules" for parent in root.parents)
    return [path for path in candidates if os.path.isdir(path) and not root.is_relative_to(path)]


def find_workspace_parents(root: Path) -> list[Path]:
    """Return the parents of `root` up to its monorepo's root, which is never the home directory."""
    home = Path(os.path.realpath(Path.home()))
    parents = [parent for parent in root.parents if not home.is_relative_to(parent)]
    for index, parent in enumerate((root, *parents)):
        if index and os.path.exists(parent / ".git"):
            return parents[:index]
    with_modules = [index for index, p in enumerate(parents, 1) if os.path.isdir(p / "node_modules")]
    return parents[: max(with_modules, default=0)]


def find_shared_paths(root: Path, python_prefix: str | None) -> list[Path]:
    """Return the paths outside `root` that module resolution reads: packages and manifests."""
    parents, shared = find_workspace_parents(root), find_parent_modules(root)
    if not parents:
        return shared

    def add_package(link: Path) -> None:
        target = Path(os.path.realpath(link))
        is_sibling = target.is_relative_to(parents[-1]) and not root.is_relative_to(target)
        if is_sibling and target.is_dir() and not any(map(target.is_relative_to, (root, *shared))):
            shared.append(target)
            module_directories.append(target / "node_modules")

    module_directories = [root / "node_modules", *shared]
    for directory in module_directories:  # grows with each linked package
        for package in _list_packages(directory):
            if package.is_symlink() and os.path.isfile(package / "package.json"):
                add_package(package)
    for path_file in Path(python_prefix).glob("lib/*/site-packages/*.pth") if python_prefix else ():
        with contextlib.suppress(OSError, ValueError):
            for line in filter(os.path.isabs, os.fsdecode(path_file.read_bytes()).splitlines()):
                add_package(Path(line))
    manifests = (file for parent in parents for name in _MANIFEST_PATTERNS for file in parent.glob(name))
    return shared + [file for file in manifests if not file.is_symlink()]


def link_parent_modules(root: Path, copy: Path) -> None:
    """Without a sandbox: merge the parents' `node_modules` into one directory of links beside `copy`."""
    if copy.name == "node_modules":
        return
    merged = prepare_path(copy.parent, "node_modules")
    for directory in find_parent_modules(root):
        for package in _list_packages(directory):
            link, target = merged / package.relative_to(directory), Path(os.path.realpath(package))
            if target.is_dir() and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                is_inside = target.is_relative_to(root)
                _link_directory(link, copy / target.relative_to(root) if is_inside else target)


def _list_packages(directory: Path) -> Iterator[Path]:
    for path in directory.glob("[!.]*"):
        yield from path.glob("*") if path.name.startswith("@") else [path]


def _link_directory(link: Path, target: Path) -> None:
    if sys.platform == "win32":
        _winapi.CreateJunction(str(target), str(link))  # a symbolic link needs a privilege
    else:
        link.symlink_to(target)
