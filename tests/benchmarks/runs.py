"""What a run costs beside the same command run bare: `python -m tests.benchmarks.runs [--copy] [--small]`.

Goals, from a session's second run on: 100 ms extra on 1,000 files, and 500 ms on 20,000 files plus a
500 MB ignored directory. Before each run, one file is saved on disk and another gets a pending change.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from deskmate.changes.workspace import Workspace
from deskmate.execution import runner
from deskmate.execution.spec import CodeRun, RunOptions
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions

COMMAND = "cat src/0/0.py > /dev/null; date +%N > result.txt"
ROUND_COUNT = 9


def create_files(directory, file_count, size, files_per_directory):
    for index in range(file_count):
        file = directory / str(index // files_per_directory) / f"{index}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("#" * size)


def get_cpu_seconds():
    return sum(os.times()[:4])


async def measure_overhead(root, workspace, code_runner, index):
    (root / "src/0/1.py").write_text(f"saved = {index}\n")
    workspace.write("src/0/2.py", f"pending = {index}\n")
    start = time.perf_counter(), get_cpu_seconds()
    with tempfile.TemporaryDirectory() as output_directory:
        bare = COMMAND.replace("result.txt", f"{output_directory}/result.txt")
        subprocess.run(["bash", "-c", bare], cwd=root, check=True)
    middle = time.perf_counter(), get_cpu_seconds()
    result = await code_runner.run_code(CodeRun("shell", COMMAND), RunOptions(), print)
    end = time.perf_counter(), get_cpu_seconds()
    assert (result.exit_code, result.changed) == (0, ("result.txt",)), result.report
    return [1000 * ((c - b) - (b - a)) for a, b, c in zip(start, middle, end, strict=True)]


async def measure_project(title, goal, file_count, ignored_count):
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["DESKMATE_HOME"] = f"{temporary_directory}/data"
        root, db = Path(temporary_directory, "project"), Database()
        create_files(root / "src", file_count, 4000, files_per_directory=20)
        create_files(root / "node_modules", ignored_count, 20_000, files_per_directory=8)
        sessions = []
        for _ in range(2):
            session_id = Sessions(db).create(root)
            workspace = Workspace(Project(root), db, session_id)
            code_runner = runner.Runner(workspace, db, session_id)
            sessions.append(
                [await measure_overhead(root, workspace, code_runner, n) for n in range(ROUND_COUNT)]
            )
            code_runner.close()
        db.close()
    later = [statistics.median(column) for column in zip(*sessions[0][1:], *sessions[1][1:], strict=True)]
    print(f"{title} (goal: {goal} ms)")
    rows = {"project's first run": sessions[0][0], "session's first run": sessions[1][0], "later runs": later}
    for name, (wall, cpu) in rows.items():
        print(f"  {name:20} {wall:7.0f} ms extra ({cpu:.0f} ms of CPU)")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copy", action="store_true", help="measure the mode for systems with no sandbox")
    parser.add_argument("--small", action="store_true", help="measure only the project of 1,000 files")
    arguments = parser.parse_args()
    if arguments.copy:
        runner.find_sandbox_problem = lambda: "Turned off for the benchmark."
    print(runner.find_sandbox_problem() or subprocess.check_output(["bwrap", "--version"], text=True).strip())
    await measure_project("1,000 files", 100, 1000, 0)
    if not arguments.small:
        await measure_project("20,000 files and 500 MB ignored in 25,000 more", 500, 20_000, 25_000)


if __name__ == "__main__":
    asyncio.run(main())
