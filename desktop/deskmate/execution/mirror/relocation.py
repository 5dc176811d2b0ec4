"""Rewrite the project's path to the mirror's, which differs when there is no sandbox."""

import os
import re
import shlex
from pathlib import Path

from deskmate.execution.file_tree import FileStat

_MAX_LAUNCHER_BYTES = 256 * 1024
_PATH_FILE = re.compile(r"site-packages/([^/]+\.(pth|egg-link)|_+editable_[^/]+\.py)$")


def embeds_project_path(root: Path, path: str, entry: FileStat) -> bool:
    """Return whether `path` is a launcher or an editable install, which hold the project's path."""
    directory = path.rpartition("/")[0]
    if entry[1] > _MAX_LAUNCHER_BYTES:
        return False
    if directory.endswith("/bin"):
        return (root / directory).with_name("pyvenv.cfg").exists()
    return directory.endswith("node_modules/.bin") or bool(_PATH_FILE.search(path))


def replace_root(text: str, old: Path, new: Path | str) -> str:
    return re.sub(rf"(?<![\w.-]){re.escape(str(old))}(?![\w-]|\.\w)", lambda _: str(new), text)


def relocate_content(data: bytes, root: Path, copy: Path) -> bytes:
    if b"\0" in data:
        return data
    text = replace_root(os.fsdecode(data), root, copy)
    first, _, rest = text.partition("\n")
    if first.startswith(f"#!{copy}") and (" " in first or len(first) > 120):
        # A shebang allows no space and has a length limit. This is both shell and a Python string.
        text = f"#!/bin/sh\n'''exec' {shlex.quote(first[2:])} \"$0\" \"$@\"\n' '''\n{rest}"
    return os.fsencode(text)


def relocate_link(root: Path, path: str) -> str:
    """Return a target in the mirror for a link within the project, else the link's absolute target."""
    link = root / path
    target = Path(os.path.normpath(link.parent / os.readlink(link)))
    return os.path.relpath(target, link.parent) if target.is_relative_to(root) else str(target)
