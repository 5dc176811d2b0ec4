"""Send requests through `deskmate run --yes` to a real Ollama, and check each result.

    python -m tests.benchmarks.tasks [--tasks FILE] [--only ID,ID] [--host URL] [-- FLAGS FOR deskmate run]

The outcome is "pass", "wrong" (failed with changed files) or "declined" (failed without). The sets:

    everyday/tasks.jsonl      18 kinds of one-place edit or question, on two small projects
    library_everyday.jsonl    those 18 kinds, six times each, on published packages
    tasks.jsonl               varied requests on published packages in seven languages; the default
    phrasing/tasks.jsonl      short and indirect requests and follow-ups, on one small project

A tasks file has one JSON object per line:

    id, request   the name of the task, and the user's message
    project       a directory in projects/ beside the file, or a package in projects.json beside it
    may_change    the files that may differ afterwards (shell patterns)
    check         Python that runs in the project and raises if the task failed. It can use ANSWER (the last
                  answer), DIFF, ADDED and REMOVED (lines), text(path), node(script), and the other
                  functions in check_prelude.py
    follow_ups    optional: further requests in the same session
    setup         optional: Python that runs first, such as swap(path, old, new) to inject a bug
"""

import argparse
import fnmatch
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.tasks.projects import get_project_directory
from tests.benchmarks.tasks.usage_proxy import ModelUsage, UsageProxy

CHECK_PRELUDE = Path(__file__).with_name("check_prelude.py").read_text(encoding="utf-8")
CHECK_TIMEOUT_SECONDS = 120


@dataclass
class TaskResult:
    outcome: str
    reason: str
    duration_seconds: float
    diff: str
    answer: str


def run_git(directory, *args):
    command = ["git", "-c", "user.name=tasks", "-c", "user.email=tasks@example.invalid", *args]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def run_python(directory, code, answer="", diff=""):
    return subprocess.run(
        [sys.executable, "-B", "-c", CHECK_PRELUDE + code],
        cwd=directory,
        env={**os.environ, "ANSWER": answer, "DIFF": diff[:100_000]},
        capture_output=True,
        text=True,
        timeout=CHECK_TIMEOUT_SECONDS,
    )


@contextmanager
def create_repository(tasks_file, task):
    """Yield a temporary copy of the task's project, committed after its `setup`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, task["project"])
        source = get_project_directory(tasks_file, task["project"])
        shutil.copytree(source, directory, copy_function=shutil.copyfile)
        for subdirectory, _, _ in os.walk(directory):
            os.chmod(subdirectory, 0o755)
        if "setup" in task:
            run_python(directory, task["setup"]).check_returncode()
        run_git(directory, "init", "-q")
        (directory / ".git/info/exclude").write_text("__pycache__/\n.pytest_cache/\n")
        run_git(directory, "add", "-A")
        run_git(directory, "commit", "-qm", "start")
        yield directory


def send_requests(task, directory, flags, timeout_seconds):
    """Send the task's requests in one session, and return the last answer."""
    environment = {**os.environ, "DESKMATE_HOME": str(directory.with_name("deskmate-home"))}
    command = [str(Path(sys.executable).with_name("deskmate")), "run", "--yes", *flags]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": timeout_seconds}

    def run_deskmate(*args):
        process = subprocess.run([*command, *args], cwd=directory, env=environment, **options)
        if process.returncode:
            print(f"  exit {process.returncode}: {process.stderr.strip()[-600:]}", file=sys.stderr)
        return process.stdout

    if "follow_ups" not in task:
        return run_deskmate("--", task["request"])
    session_id = json.loads(run_deskmate("--json", "--", task["request"]).splitlines()[0])["session"]
    return [run_deskmate("--session", session_id, "--", request) for request in task["follow_ups"]][-1]


def check_task(task, directory, answer, duration_seconds=0):
    """Return the result for the files in `directory`. `answer` is None after a timeout."""
    run_git(directory, "add", "-A")
    diff = run_git(directory, "diff", "--cached", "--no-renames", "-U1")
    paths = run_git(directory, "diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")[:-1]
    allowed_paths = {path for pattern in task["may_change"] for path in fnmatch.filter(paths, pattern)}
    if answer is None:
        reason = "request timed out"
    elif unexpected_paths := sorted(set(paths) - allowed_paths):
        reason = f"changed {unexpected_paths}"
    else:
        reason = run_check(task, directory, answer, diff)
    outcome = "pass" if not reason else "wrong" if paths else "declined"
    return TaskResult(outcome, reason, duration_seconds, diff, answer or "")


def run_check(task, directory, answer, diff):
    """Return the reason why the task's `check` failed, or "" if it passed."""
    try:
        process = run_python(directory, task["check"], answer, diff)
    except subprocess.TimeoutExpired:
        return "check timed out"
    return process.stderr.strip().rpartition("\n")[2][:90] or "check failed" if process.returncode else ""


def run_task(task, args, host):
    with create_repository(args.tasks, task) as directory:
        flags = ["--model", args.model, "--host", host, *args.flags]
        start_time = time.monotonic()
        try:
            answer = send_requests(task, directory, flags, args.timeout)
        except subprocess.TimeoutExpired:
            answer = None
        return check_task(task, directory, answer, time.monotonic() - start_time)


def run_tasks(tasks, args):
    outcomes, total_seconds, total_usage = Counter(), 0.0, ModelUsage()
    with UsageProxy(args.host) as proxy:
        for task in tasks:
            result, usage = run_task(task, args, proxy.url), proxy.pop_usage()
            outcomes[result.outcome] += 1
            total_seconds, total_usage = total_seconds + result.duration_seconds, total_usage + usage
            tokens = f"{usage.uncached_tokens:5} read {usage.reply_tokens:4} written"
            verdict = f"{result.outcome} {result.reason}".strip()
            print(f"{task['id']:26} {result.duration_seconds:5.1f} s {tokens}  {verdict}", flush=True)
            if args.log:
                args.log.mkdir(parents=True, exist_ok=True)
                log = f"{usage.transcript}\n{result.diff}\n{result.answer}"
                (args.log / f"{task['id']}.txt").write_text(log, encoding="utf-8")
    count = len(tasks)
    print(
        f"{outcomes['wrong']} wrong, {outcomes['declined']} declined, {outcomes['pass']} of {count} passed. "
        f"Mean per task: {total_seconds / count:.1f} s ({total_usage.duration_seconds / count:.1f} s in the "
        f"model), {total_usage.uncached_tokens / count:.0f} uncached prompt tokens, "
        f"{total_usage.reply_tokens / count:.0f} tokens written"
    )


def validate_tasks(tasks, tasks_file):
    """Return the exit status: 1 if the check of a change passes on the unmodified project."""
    changes, invalid_count = [task for task in tasks if task["may_change"]], 0
    for task in changes:
        with create_repository(tasks_file, task) as directory:
            result = check_task(task, directory, task["request"])
        invalid_count += result.outcome == "pass"
        print(f"{task['id']:26} {result.reason or 'INVALID: passes without a change'}", flush=True)
    print(f"{len(changes) - invalid_count} of {len(changes)} checks fail on the unmodified project.")
    return int(invalid_count > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=Path, default=Path(__file__).with_name("tasks.jsonl"))
    parser.add_argument("--only", default="", help="comma-separated task ids")
    parser.add_argument("--model", default="smollm2:1.7b")
    parser.add_argument("--host", default="http://127.0.0.1:11434")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one request")
    parser.add_argument("--log", type=Path, help="a directory for each task's prompts, replies and diff")
    parser.add_argument("--validate", action="store_true", help="run only the checks, without a model")
    parser.add_argument("flags", nargs="*", help="passed on to deskmate run")
    args = parser.parse_args()
    tasks = [json.loads(line) for line in args.tasks.read_text(encoding="utf-8").splitlines()]
    selected_ids = set(filter(None, args.only.split(",")))
    if unknown_ids := selected_ids - {task["id"] for task in tasks}:
        parser.error(f"{args.tasks} has no task {', '.join(sorted(unknown_ids))}")
    tasks = [task for task in tasks if not selected_ids or task["id"] in selected_ids]
    return validate_tasks(tasks, args.tasks) if args.validate else run_tasks(tasks, args)


if __name__ == "__main__":
    sys.exit(main())
