"""Select the files that a run must not see, by name and by content."""

import os
from pathlib import Path

from deskmate.execution.file_tree import DIRECTORY, FileStat, FileStats, Scanner, is_file
from deskmate.execution.mirror.ignored import is_package_path
from deskmate.project.secrets import contains_secret, is_secret

# Their metadata holds history and credentials.
VCS_DIRECTORIES = (".git", ".hg", ".svn", ".jj")
MAX_SCANNED_BYTES = 2_000_000
_MAX_MOUNTED_BYTES = 64 * 1024  # in a mounted directory, which may hold gigabytes of data


class SecretFinder:
    """Finds the secret files below `root`. A result is cached until the file's stamp changes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._results: dict[str, tuple[FileStat, bool]] = {}
        self._scanner = Scanner(root, is_cacheable=self._is_installed, file_filter=self._is_candidate)

    def filter_secrets(self, entries: FileStats, max_bytes: int = MAX_SCANNED_BYTES) -> FileStats:
        """Return the secret files in `entries`. Only the first `max_bytes` of a file are read."""
        secrets = {}
        for path, entry in entries.items():
            if (result := self._results.get(path)) is None or result[0] != entry:
                result = self._results[path] = entry, self._is_secret_file(path, entry, max_bytes)
            if result[1]:
                secrets[path] = entry
        return secrets

    def scan_directory(self, directory: str = "", exclude: Path | None = None) -> FileStats:
        """Return the secret files and VCS directories in a directory that is mounted instead of copied."""
        vcs_directories = {}

        def should_enter(path: str) -> bool:
            if path.rpartition("/")[2] in VCS_DIRECTORIES:
                vcs_directories[path] = DIRECTORY
                return False
            return exclude is None or self._root / path != exclude

        entries = self._scanner.scan(should_enter, directory)
        files = {path: entry for path, entry in entries.items() if is_file(entry)}
        return self.filter_secrets(files, _MAX_MOUNTED_BYTES) | vcs_directories

    def _is_installed(self, path: str) -> bool:
        return is_package_path(f"{self._root.name}/{path}/")

    def _is_candidate(self, path: str) -> bool:
        return not self._is_installed(path) or self._has_secret_name(path)

    def _has_secret_name(self, path: str) -> bool:
        """The root itself may be a secret directory, such as `.aws`."""
        return is_secret(f"{self._root.name}/{path}" if self._root.name.startswith(".") else path)

    def _is_secret_file(self, path: str, entry: FileStat, max_bytes: int) -> bool:
        if entry == DIRECTORY:
            return False
        has_secret_name, is_package_file = self._has_secret_name(path), self._is_installed(path)
        # Packages ship public certificates, without which nothing can be downloaded.
        is_certificate = has_secret_name and is_package_file and path.endswith(".pem")
        if not is_file(entry) or ((has_secret_name or is_package_file) and not is_certificate):
            return has_secret_name
        try:
            with open(os.path.join(self._root, path), "rb") as file:
                data = file.read(MAX_SCANNED_BYTES if is_certificate else max_bytes)
        except OSError:
            return True
        return b"PRIVATE KEY" in data if is_certificate else contains_secret(data)
