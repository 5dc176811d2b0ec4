"""Find project locations in tracebacks, stack traces and compiler errors."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

# `a.py", line 3` (Python), `a.ts(3,1)` (tsc, MSBuild), `A.java:[3,1]` (Maven), `A.cs:line 3`, `a.c:3`.
_LOCATION = re.compile(r'(?<!\w)(\w*\.\w+)(?:", line |\((?=\d+[,)])|:\[|:line |:)(\d{1,9})')
_FILE_NAME_END = re.compile(r"\w*\.\w+$")
_PATH_DELIMITER = re.compile(r"""[\s"'(\[<@]""")
_DEPENDENCY_PATH = re.compile(
    r"node_modules/|^node:|(?i:/lib/python[\d.]+t?/|/python\d*/lib/)|^/rustc/|\.cargo/registry/|/pkg/mod/"
)
_FRAME = re.compile(r'(?m)^(?: *File ".*", line \d+.*\n(?: {4}.*\n)*|[ \t]+at .*:\d+\)?$\n?)')
_MAX_LINE_LENGTH = 2000


def parse_stack_frames(text: str, project_paths: Iterable[str]) -> list[tuple[str, int]]:
    """Return the project path and line number of each frame, innermost last.

    A path from another machine or checkout is matched by its suffix. Of compiler errors, the first is last.
    """
    paths_by_name = defaultdict(list)
    for path in project_paths:
        if name := _FILE_NAME_END.search(path):
            paths_by_name[name[0]].append(path)
    frames = []
    for line in text.replace("\\", "/").splitlines():
        line = (unquote(line) if "file://" in line else line)[:_MAX_LINE_LENGTH]
        for match in _LOCATION.finditer(line):
            if resolved := _resolve_path(line[: match.end(1)], paths_by_name.get(match[1], [])):
                frames.append((resolved, int(match[2])))
    # Only Python prints the innermost frame last.
    python_frames = [frame for frame in frames if frame[0].endswith(".py")]
    ordered = [frame for frame in reversed(frames) if not frame[0].endswith(".py")] + python_frames
    return list(dict.fromkeys(reversed(ordered)))[::-1]


def remove_frames(text: str) -> str:
    """Return `text` without the frames of Python, JavaScript and JVM stack traces. The messages remain."""
    return _FRAME.sub("", text)


def _resolve_path(prefix: str, candidates: list[str]) -> str | None:
    """Return the candidate that the end of `prefix` names, or None if there is none or several."""
    written = _PATH_DELIMITER.split(prefix.rpartition("/node_modules/@")[2])[-1]
    _, is_installed, written = written.rpartition("-packages/")  # may be an installed copy of the project
    if "/node_modules/@" in prefix or _DEPENDENCY_PATH.search(written):
        return None
    suffixes = [path for path in candidates if re.search(rf"(?<![\w.-]){re.escape(path)}$", prefix)]
    if suffixes and not is_installed:
        return max(suffixes, key=len)
    # A path relative to a subdirectory. For the JVM, `at package.Class.method(File.java` names one.
    written = re.sub(r"^(\.\.?/)+", "", written)
    matches = [path for path in candidates if f"/{path}".endswith(f"/{written}")]
    if method := re.search(r"([\w.]+)\.[\w$]+\.[\w$<>]+\(\w+\.(java|kt|scala)$", prefix):
        matches = [path for path in matches if f"{method[1].replace('.', '/')}/{written}" in path] or [
            path
            for path in matches
            if method[2] != "java"  # only Java ties packages to directories
        ]
    return matches[0] if len(matches) == 1 else None
