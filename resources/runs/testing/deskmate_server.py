"""Runs one job per request inside the sandbox, and restores the files after each.

Requests and replies are JSON lines on the standard streams. This directory runs on the project's own
interpreter, so it needs Python 3.7 and no package. The host never writes to a directory that the sandbox
can change while the sandbox is alive, since a job could redirect that write with a symbolic link.
"""

import base64
import contextlib
import functools
import gc
import glob
import importlib
import json
import os
import re
import select
import shutil
import signal
import stat
import sys
import time

import deskmate_python

REPLY_PREFIX = b"\ndeskmate-reply "
POLL_SECONDS = 0.05
SCRATCH = os.environ["DESKMATE_SCRATCH"]  # emptied for each job
OUTPUT_PATH = f"{SCRATCH}-output"
MAX_RESULT_BYTES = 100 * 10**6


class FileRestorer:
    """Applies a candidate, and afterwards undoes every change below `roots`."""

    def __init__(self, roots, excluded, retained, backup_paths):
        self.roots, self.excluded, self.is_retained = roots, set(excluded), re.compile(retained).search
        self.stats, self.backups = self.scan_files(), {}
        for path in backup_paths:
            self.back_up_file(path, keep_mtime=True)

    def scan_files(self):
        stats, directories = {}, list(self.roots)
        for directory in directories:
            with os.scandir(directory) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        stats[entry.path] = get_signature(entry.stat(follow_symlinks=False))
                    elif entry.path not in self.excluded and not self.is_retained(entry.path):
                        stats[entry.path] = (entry.stat().st_mode,)
                        directories.append(entry.path)
        return stats

    def back_up_file(self, path, keep_mtime):
        if stat.S_ISREG(self.stats.get(path, (0,))[0]):
            with open(path, "rb") as file:
                self.backups[path] = file.read(), os.stat(path).st_mtime_ns if keep_mtime else None

    def apply_candidate(self, files):
        for path, data in sorted(files.items(), key=lambda item: item[1] is not None):
            self.back_up_file(path, keep_mtime=False)  # once restored, it must look new to build tools
            remove_path(path)
            if data is not None:
                self.write_file(path, base64.b64decode(data))

    def write_file(self, path, data, mtime_ns=None):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
        os.chmod(path, stat.S_IMODE(self.stats.get(path, (0o644,))[0]))
        if mtime_ns:
            os.utime(path, ns=(mtime_ns, mtime_ns))

    def restore_files(self, candidate_paths):
        """Return the paths that have no backup. The host then starts a new sandbox."""
        current, unrestored = self.scan_files(), []
        changed = {path for path, _ in current.items() ^ self.stats.items()}
        for path in sorted(changed.union(candidate_paths)):
            remove_path(path)
            if path in self.backups:
                self.write_file(path, *self.backups[path])
                self.stats[path] = get_signature(os.lstat(path))
            elif path in self.stats:
                unrestored.append(path)
        return unrestored


def get_signature(status):
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remove_path(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    if path.endswith(".py"):  # bytecode would stay valid after a same-size edit in the same second
        directory, name = os.path.split(glob.escape(path[:-3]))
        for bytecode_path in glob.glob(f"{directory}/__pycache__/{name}.*.pyc"):
            os.unlink(bytecode_path)


def enter_job(job, can_resume):
    """In the fork: return to resume the preloaded framework, or else execute the job's command."""
    try:
        os.setsid()
        os.dup2(os.open(job["stdin"], os.O_RDONLY), 0)
        os.environ.update(job["variables"])
        if can_resume and job["can_resume"] and deskmate_python.is_fork_valid(job["files"]):
            importlib.invalidate_caches()
            return
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which exec would preserve
            signal.signal(number, signal.SIG_DFL)
        os.execvp(job["arguments"][0], job["arguments"])
    except (OSError, ValueError) as error:
        os.write(2, f"The command cannot be started: {error}\n".encode())
    os._exit(127)


def measure_memory():
    """Return the largest resident set of one process. The host limits the total."""
    sizes = [0]
    for path in glob.glob("/proc/[0-9]*/statm"):
        with contextlib.suppress(OSError, IndexError), open(path) as file:
            sizes.append(int(file.read().split()[1]))
    return max(sizes) * os.sysconf("SC_PAGE_SIZE")


def wait_for_job(job, pid, exit_pipe):
    """Return the exit code, the name of an exceeded limit, and the peak memory."""
    deadline, peak_bytes, pipes = time.monotonic() + job["timeout_seconds"], 0, [exit_pipe]
    while True:
        remaining_seconds = max(0, min(POLL_SECONDS if pipes else 0.001, deadline - time.monotonic()))
        if select.select(pipes, [], [], remaining_seconds)[0]:
            pipes = []
        exited, status, usage = os.wait4(pid, os.WNOHANG)
        if exited:
            exit_code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
            return exit_code, None, max(peak_bytes, usage.ru_maxrss * 1024)
        peak_bytes = max(peak_bytes, measure_memory())
        exceeded = {
            "memory": peak_bytes > job["memory_bytes"],
            "output": os.path.getsize(OUTPUT_PATH) > job["output_bytes"],
            "time": time.monotonic() >= deadline,
        }
        for limit in filter(exceeded.get, exceeded):
            # Let the current test record its stack and coverage.
            open(f"{SCRATCH}/interrupt", "w").close()  # for the watchdog of deskmate_node.cjs
            signal_descendants(signal.SIGURG)  # ignored by a process without a handler
            select.select([exit_pipe], [], [], job["grace_seconds"])
            return None, limit, 0


def signal_descendants(number):
    """Return whether any process exists."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)  # every process of the sandbox's PID namespace, except this one and init
        return True
    return False


def read_scratch_file(path, head_bytes, tail_bytes=0):
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        data = file.read(head_bytes)
        if tail_bytes and os.path.getsize(path) > head_bytes + tail_bytes:
            data += b"\n[...]\n"
            file.seek(-tail_bytes, os.SEEK_END)
        return (data + file.read(tail_bytes)).decode("utf-8", "replace")


def finish_job(job, pid, exit_pipe, restorer):
    started = time.monotonic()
    exit_code, limit, peak_bytes = wait_for_job(job, pid, exit_pipe)
    duration_seconds = time.monotonic() - started
    os.close(exit_pipe)
    if limit:
        signal_descendants(signal.SIGKILL)
        os.waitpid(pid, 0)
    while signal_descendants(signal.SIGKILL):  # until init has reaped them
        time.sleep(0.001)
    try:
        unrestored = restorer.restore_files(job["files"])
    except OSError:
        unrestored = [""]
    return {
        "exit_code": exit_code,
        "exceeded_limit": limit,
        "peak_bytes": peak_bytes,
        "duration_seconds": duration_seconds,
        "output": read_scratch_file(OUTPUT_PATH, 20000, 80000),
        "records": read_scratch_file(f"{SCRATCH}/records", MAX_RESULT_BYTES),
        "unrestored": unrestored,
    }


def serve_jobs(requests, replies, directories, can_resume=True):
    """Return only in the fork of a job, which then continues from the caller's state."""
    can_resume = can_resume and not deskmate_python.has_project_module()
    restorer, reply = FileRestorer(**directories), {}
    sys.stdout.flush()
    gc.freeze()  # a collection in the fork would copy every page
    while True:
        replies.write(REPLY_PREFIX + json.dumps(reply).encode() + b"\n")
        replies.flush()
        job = json.loads(requests.readline() or os._exit(0))
        os.truncate(OUTPUT_PATH, 0)
        remove_path(SCRATCH)
        os.mkdir(SCRATCH)
        restorer.apply_candidate(job["files"])
        exit_pipe, write_end = os.pipe()  # reaches its end when the job has exited
        pid = os.fork()
        if not pid:
            os.set_inheritable(write_end, True)
            requests.close()
            replies.close()
            return enter_job(job, can_resume)
        os.close(write_end)
        reply = finish_job(job, pid, exit_pipe, restorer)


def main():
    if os.getppid() != 1:
        sys.exit("deskmate_server.py signals every process, so it runs only in Deskmate's sandbox.")
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(OUTPUT_PATH, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    configuration = json.loads(requests.readline())
    arguments = configuration["python_arguments"]
    serve = functools.partial(serve_jobs, requests, replies, configuration["directories"])
    if configuration["framework"] == "unittest":
        import deskmate_unittest

        deskmate_unittest.warm_up()
        serve()
        deskmate_unittest.run_tests(arguments)
    elif configuration["framework"] == "pytest":
        with contextlib.suppress(Exception, SystemExit):  # the first job then reports the error
            import deskmate_pytest

            deskmate_python.warm_up_pytest()
            deskmate_pytest.set_fork_point(serve, configuration["has_conftest"])
            exit_code = deskmate_python.run_program(arguments)
            if requests.closed:
                deskmate_python.exit_process(exit_code)
    serve(can_resume=False)


if __name__ == "__main__":
    main()
