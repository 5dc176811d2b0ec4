"""A git repository for a test, isolated from this computer's git configuration."""

import os
import subprocess


class GitRepository:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root, monkeypatch):
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
            monkeypatch.delenv(f"GIT_{name}", raising=False)
        repository = cls(root)
        repository.run_git("init", "-q", "-b", "main")
        repository.run_git("config", "user.name", "Test")
        repository.run_git("config", "user.email", "test@example.invalid")
        return repository

    def run_git(self, *arguments, check=True):
        process = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, check=check)
        return os.fsdecode(process.stdout)

    def write_files(self, files):
        for path, content in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(os.fsencode(content))

    def commit_files(self, files, message="First"):
        self.write_files(files)
        self.run_git("add", "-A")
        self.run_git("commit", "-qm", message)

    def write_hook(self, name, script):
        self.write_files({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.root / ".git/hooks" / name).chmod(0o755)

    def read_object(self, name):
        return self.run_git("cat-file", "blob", name)

    def list_status(self):
        return self.run_git("status", "--porcelain", "-z", "--no-renames").split("\0")[:-1]

    def list_subjects(self):
        return self.run_git("log", "--format=%s", check=False).splitlines()


def make_numbered_text(**replacements):
    """Return 30 lines. The argument `line_3="x"` replaces the third."""
    return "".join(f"{replacements.get(f'line_{number}', f'line {number}')}\n" for number in range(1, 31))
