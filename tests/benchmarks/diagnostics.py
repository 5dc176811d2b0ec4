"""Measure false alarms: python -m tests.benchmarks.diagnostics REPOSITORY... [--commits N]

Each recent commit that changes source files is checked as a candidate on its parent. A diagnostic is either
a false alarm or a defect that was committed, so read the printed ones. Compilers are not run.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from deskmate.changes.workspace import Workspace
from deskmate.diagnostics.check import find_new_diagnostics
from deskmate.project.root import Project
from deskmate.project.text import normalize_newlines
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions

PATHSPECS = [f"*.{suffix}" for suffix in ("py", "js", "mjs", "ts", "tsx", "go", "rs", "c", "cpp", "java")]


def get_cpu_seconds():
    return sum(os.times()[:4])  # includes child processes


def run_git(directory, *arguments):
    return subprocess.check_output(["git", "-C", directory, *arguments]).decode(errors="replace")


def read_candidate(root, commit):
    fields = run_git(root, "diff", "--name-status", "--no-renames", "-z", f"{commit}~", commit).split("\0")
    return {
        path: None if status == "D" else normalize_newlines(run_git(root, "show", f"{commit}:{path}"))
        for status, path in zip(fields[:-1:2], fields[1::2], strict=True)
        if Path(path).suffix
    }


def replay_commits(repository, commit_count, root):
    run_git(".", "clone", "-q", "--shared", "--no-checkout", repository, root)
    options = f"-{commit_count}", "--min-parents=1", "--max-parents=1"
    commits = run_git(root, "rev-list", *options, "HEAD", "--", *PATHSPECS).split()
    db, durations, flagged_count = Database(), [], 0
    workspace = Workspace(Project(root), db, Sessions(db).create(root))
    for commit in commits:
        run_git(root, "checkout", "-qf", f"{commit}~")
        candidate, start = read_candidate(root, commit), get_cpu_seconds()
        diagnostics = asyncio.run(find_new_diagnostics(workspace, candidate))
        durations.append((get_cpu_seconds() - start) * 1000)
        flagged_count += bool(diagnostics)
        for diagnostic in diagnostics[:3]:
            print(f"  {commit[:8]} {diagnostic}", flush=True)
    db.close()
    timing = f"CPU median {statistics.median(durations):.0f} ms, maximum {max(durations):.0f} ms"
    print(f"{repository}: {flagged_count} of {len(commits)} commits flagged; {timing}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--commits", type=int, default=100)
    arguments = parser.parse_args()
    for repository in arguments.repositories:
        with TemporaryDirectory() as directory:
            os.environ["DESKMATE_HOME"] = f"{directory}/home"
            replay_commits(repository, arguments.commits, Path(directory, "project"))


if __name__ == "__main__":
    main()
