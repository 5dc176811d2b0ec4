"""Build the disposable git directory of a run from an allowlist of files and settings."""

import os
import re
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from deskmate.execution.file_tree import Scanner, is_file
from deskmate.project.secrets import contains_secret
from deskmate.vcs.git import run_git_binary

GIT_ERRORS = (OSError, ValueError, subprocess.SubprocessError)

_KEYWORD = r"(?i:true|false|yes|no|on|off|\d{0,2}|input|warn|lf|crlf|native|sha1|sha256|files|reftable)"
_REFSPEC = r"[+^]?(?:refs/\S+|HEAD)"
# Key pattern and value pattern of each allowed setting.
_ALLOWED_CONFIG = {
    r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|safecrlf|eol"
    r"|quotepath|longpaths|sparsecheckout|sparsecheckoutcone)|extensions\.(objectformat|refstorage)"
    r"|index\.sparse|remote\..+\.promisor|submodule\..+\.active": _KEYWORD,
    r"remote\..+\.fetch|branch\..+\.merge": _REFSPEC,
    r"branch\..+\.remote": r"[\w./-]+",
    r"(remote|submodule)\..+\.url": r"[^\s]+",
    r"user\.name": r".+",
    r"user\.email": r"\S+@\S+",
}
_STATE_DIRECTORIES = ("refs", "reftable", "logs", "info")
_STATE_FILE = re.compile(
    r"(refs|reftable|logs)/.+|info/(exclude|attributes|sparse-checkout)|index|sharedindex\.\w+|packed-refs"
    r"|shallow|HEAD|(ORIG|MERGE|REBASE|REVERT|CHERRY_PICK)_HEAD"
)


@dataclass(frozen=True)
class Repository:
    work_tree: Path  # the git directory itself, if the repository is bare
    git_directory: Path
    common_directory: Path  # differs from `git_directory` in a linked worktree

    @property
    def objects(self) -> Path:
        return self.common_directory / "objects"

    def query(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run a read-only command on exactly this repository. Raises one of GIT_ERRORS."""
        return run_git_binary(
            self.work_tree,
            "--no-replace-objects",
            *arguments,
            stdin=stdin,
            search_parents=False,
            timeout_seconds=60,
        )


def find_repository(work_tree: Path) -> Repository:
    """Resolve `work_tree/.git`, which is a directory or a gitfile. Raises one of GIT_ERRORS."""
    own = work_tree / ".git"
    if own.is_file():
        own = work_tree / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    pointer = own / "commondir"
    common = own / os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else own
    return Repository(work_tree, own.resolve(strict=True), common.resolve(strict=True))


def read_state_files(repository: Repository) -> dict[str, bytes]:
    """Return the files of a standalone git directory, without objects. Raises one of GIT_ERRORS."""
    common, own = repository.common_directory, repository.git_directory
    # The top-level files of the common directory belong to the main worktree, except these two.
    paths = {p: common for p in _list_state_files(common) if "/" in p or p in ("packed-refs", "shallow")}
    paths |= dict.fromkeys(_list_state_files(own), own)
    if own != common:  # a worktree's own reftable stack holds only HEAD, so it goes on top of the shared one
        paths.pop("reftable/tables.list", None)
    files = {path: (directory / path).read_bytes() for path, directory in paths.items()}
    if own != common and (common / "reftable").is_dir():
        files["reftable/tables.list"] = b"".join(
            (d / "reftable/tables.list").read_bytes() for d in (common, own)
        )
    for path, data in files.items():
        if path.startswith("logs/"):  # `git pull URL` records its arguments
            files[path] = re.sub(rb"\w+://\S+", lambda m: os.fsencode(_sanitize_url(os.fsdecode(m[0]))), data)
    return files | {"config": _build_config(repository), "refs/.keep": b""}


def have_same_entries(first_index: bytes, second_index: bytes, hash_size: int) -> bool:
    """Compare two index files, except for the cached stat data, which `git diff` also rewrites."""
    try:
        return list(_parse_index(first_index, hash_size)) == list(_parse_index(second_index, hash_size))
    except ValueError, struct.error:
        return False


def _parse_index(data: bytes, hash_size: int) -> Iterator[bytes]:
    """Yield the mode, object id, flags and path of each entry, as gitformat-index(5) defines them."""
    version, entry_count = struct.unpack_from(">II", data, 4)
    start = 12
    for _ in range(entry_count):
        (flags,) = struct.unpack_from(">H", data, start + 40 + hash_size)
        path_start = start + 42 + hash_size + (2 if flags & 0x4000 else 0)
        # In version 4, a varint that may be zero precedes the path, and entries have no padding.
        end = data.index(0, path_start + 1)
        yield data[start + 24 : start + 28] + data[start + 40 : end]
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8


def _list_state_files(directory: Path) -> list[str]:
    entries = Scanner(directory).scan(lambda path: path.partition("/")[0] in _STATE_DIRECTORIES)
    files = (path for path, entry in entries.items() if is_file(entry) and not path.endswith(".lock"))
    return list(filter(_STATE_FILE.fullmatch, files))


def _build_config(repository: Repository) -> bytes:
    """git itself resolves includes, config.worktree and the global configuration."""
    lines = []
    for setting in os.fsdecode(repository.query("config", "--list", "-z")).split("\0"):
        key, has_value, value = setting.partition("\n")
        value = _sanitize_url(value) if key.endswith(".url") else value if has_value else "true"
        is_allowed = any(re.fullmatch(k, key) and re.fullmatch(v, value) for k, v in _ALLOWED_CONFIG.items())
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        # A subsection can be a URL, as in `[remote "https://..."]`.
        if is_allowed and ":" not in subsection and not contains_secret(f"{key} {value}"):
            header = f"{section} {_quote(subsection)}" if subsection else section
            lines.append(f"[{header}]\n\t{name} = {_quote(value)}\n")
    return os.fsencode("".join(lines))


def _sanitize_url(url: str) -> str:
    """Remove the user information, query and fragment of `url`. The ssh user `git` is kept."""
    url = re.sub(r"(?<=://)(?!git@[^@]*$).*@|^(?!git@[^@]*$|.*://).*@", "", url)
    return re.split(r"[?#;]", url)[0]


def _quote(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
