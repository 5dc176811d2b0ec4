"""Cost of a candidate's test run against the bare command: `python -m tests.benchmarks.candidates DIR...`.

Goal: at most 100 ms extra. Each project runs its whole suite bare and as a candidate, then one test as a
candidate: a failing one, if any. CPU time covers every process, and depends less on system load.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from deskmate.changes.workspace import Workspace
from deskmate.execution.runner import Runner
from deskmate.execution.spec import RunOptions
from deskmate.execution.testing.session import TestSession
from deskmate.project.root import Project
from deskmate.search.project_summary import summarize_project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions


def get_cpu_seconds():
    processes = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(process.cpu_times()[:4]) for process in processes)


async def measure_calls(call, round_count):
    """Return the median wall time and the mean CPU time, in milliseconds."""
    await call()  # fills the bytecode caches
    cpu_start, wall_times = get_cpu_seconds(), []
    for _ in range(round_count):
        start = time.perf_counter()
        await call()
        wall_times.append(time.perf_counter() - start)
    return 1000 * statistics.median(wall_times), 1000 * (get_cpu_seconds() - cpu_start) / round_count


async def measure_project(root, db, round_count):
    session_id = Sessions(db).create(root)
    workspace = Workspace(Project(root), db, session_id)
    runner, command = Runner(workspace, db, session_id), summarize_project(workspace).test_command
    tests, cpu_start, start = TestSession(runner, command), get_cpu_seconds(), time.perf_counter()
    baseline = await tests.run_tests(coverage=True, timeout_seconds=60)
    rows = {
        "start and baseline": (1000 * (time.perf_counter() - start), 1000 * (get_cpu_seconds() - cpu_start))
    }
    target = (baseline.failures or list(baseline.results.values()))[0]
    candidate = {
        path: workspace.read_text(path) + "\n" for path in target.covered_lines if path != target.path
    }
    variables = runner.build_variables(RunOptions())
    del variables["PYTHONDONTWRITEBYTECODE"]
    run_bare = partial(subprocess.run, command, shell=True, cwd=root, env=variables, capture_output=True)
    run_candidate = partial(tests.run_tests, candidate, timeout_seconds=60)
    for name, call in {
        "suite, bare": partial(asyncio.to_thread, run_bare),
        "suite, candidate": run_candidate,
        "one test, candidate": partial(run_candidate, test_ids=[target.id], fail_fast=True),
    }.items():
        rows[name] = await measure_calls(call, round_count)
    await tests.aclose()
    print(f"{root.name}: `{command}`, {len(baseline.results)} tests, {len(baseline.failures)} failing")
    bare_wall, bare_cpu = rows["suite, bare"]
    for name, (wall, cpu) in rows.items():
        print(
            f"  {name:20} {wall:6.0f} ms ({wall / bare_wall:.2f}x) {cpu:6.0f} ms CPU ({cpu / bare_cpu:.2f}x)"
        )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DESKMATE_HOME"] = f"{scratch}/data"
        db = Database()
        for project in arguments.projects:  # on a copy, as the bare command writes caches
            root = shutil.copytree(project, Path(scratch, project.name), symlinks=True)
            await measure_project(root, db, arguments.rounds)
        db.close()


if __name__ == "__main__":
    asyncio.run(main())
