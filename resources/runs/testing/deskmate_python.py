"""Runs a Python test framework in the server's process, and records results, stacks and coverage."""

import atexit
import contextlib
import json
import os
import runpy
import signal
import sys
import tempfile
import threading
import time
import traceback

PROJECT_PREFIX = os.path.join(os.environ["DESKMATE_ROOT"], "")
MONITORING_TOOL_ID = 4  # not reserved for debuggers, coverage.py, profilers or optimizers


class TimeLimitExceeded(BaseException):
    pass


def get_project_path(filename):
    if filename.startswith(PROJECT_PREFIX) and "/site-packages/" not in filename:
        return os.path.normpath(filename[len(PROJECT_PREFIX) :])
    return None


def format_frames(frames):
    frames = [(frame.f_code.co_filename, line) for frame, line in frames]
    return "".join(f'File "{name}", line {line}\n' for name, line in frames if get_project_path(name))


class Recorder:
    """Appends a JSON line when a test starts and when it ends, so that a crash names its test."""

    def __init__(self):
        self.options = json.loads(os.environ["DESKMATE_OPTIONS"])
        self.selectors, self.record, self.lines = self.options["test_ids"], None, {}
        self.prefixes = tuple(name + end for name in self.selectors for end in ("::", "[", "/"))
        self.file = open(os.environ["DESKMATE_SCRATCH"] + "/records", "a")  # noqa: SIM115
        self.dump_json, self.get_time = json.dumps, time.monotonic  # tests may patch them
        signal.signal(signal.SIGURG, self.abort_run)
        signal.signal(signal.SIGPROF, self.abort_test)
        if self.options["coverage"]:
            self.start_coverage()

    def is_selected(self, test_id):
        return not self.selectors or test_id in self.selectors or test_id.startswith(self.prefixes)

    def start_coverage(self):
        def record_line(code, line):
            self.lines.setdefault(code.co_filename, set()).add(line)
            return monitoring and monitoring.DISABLE

        def trace(frame, event, argument):
            if event == "line":
                record_line(frame.f_code, frame.f_lineno)
            return trace if event != "call" or get_project_path(frame.f_code.co_filename) else None

        monitoring = getattr(sys, "monitoring", None)
        if monitoring:
            monitoring.use_tool_id(MONITORING_TOOL_ID, "deskmate")
            monitoring.register_callback(MONITORING_TOOL_ID, monitoring.events.LINE, record_line)
            monitoring.set_events(MONITORING_TOOL_ID, monitoring.events.LINE)
        self.restart_coverage = monitoring.restart_events if monitoring else lambda: sys.settrace(trace)
        if not monitoring:
            threading.settrace(trace)

    def write_record(self, record):
        self.file.write(self.dump_json(record) + "\n")
        self.file.flush()

    def start_test(self, test_id, has_time_limit=True):
        self.write_record({"id": test_id, "status": "started"})
        self.record, self.lines, self.started = {"id": test_id, "status": "passed"}, {}, self.get_time()
        if self.options["coverage"]:
            self.restart_coverage()
        if has_time_limit:  # in CPU time, which neither system load nor pytest-timeout's SIGALRM affects
            signal.setitimer(signal.ITIMER_PROF, self.options["test_timeout_seconds"], 1)

    def set_status(self, status, **details):
        if self.record and self.record["status"] != "failed":
            self.record.update(details, status=status)

    def record_error(self, error):
        trace = format_frames(traceback.walk_tb(error.__traceback__))
        if isinstance(error, SyntaxError):
            trace += f'File "{error.filename}", line {error.lineno}\n'
        message = "".join(traceback.format_exception_only(type(error), error))
        self.set_status("failed", message=message[:4000], trace=trace)

    def finish_test(self):
        signal.setitimer(signal.ITIMER_PROF, 0)
        record, self.record = self.record, None
        if record:
            covered = {get_project_path(name): list(lines) for name, lines in list(self.lines.items())}
            covered.pop(None, None)
            self.write_record(dict(record, covered=covered, seconds=self.get_time() - self.started))

    def record_timeout(self, frame):
        trace = format_frames(reversed(list(traceback.walk_stack(frame))))
        self.set_status("failed", timed_out=True, trace=trace)

    def abort_test(self, number, frame):
        self.record_timeout(frame)
        raise TimeLimitExceeded

    def abort_run(self, number, frame):
        self.record_timeout(frame)
        self.finish_test()
        os._exit(1)


def warm_up_pytest():
    """pytest imports many modules only during a run, so it runs once on a file outside the project."""
    import pytest

    import_path = list(sys.path)
    with tempfile.TemporaryDirectory() as directory:
        with open(f"{directory}/deskmate_warm_up.py", "w") as file:
            file.write("def test_failure():\n    assert [1] == [2]\n")
        pytest.main(["-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", file.name])
    sys.path[:] = import_path


def has_project_module():
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return any(get_project_path(file) for file in files if isinstance(file, str))


def is_fork_valid(candidate_paths):
    """Return False if the candidate changes what the server has loaded, or a module hides a project file."""
    if any(path.endswith(("/conftest.py", ".toml", ".ini", ".cfg")) for path in candidate_paths):
        return False
    return not any(
        name.endswith(".py") or os.path.exists(f"{directory}/{name}/__init__.py")
        for directory in filter(os.path.isdir, (".", "src"))
        for name in os.listdir(directory)
        if name.partition(".")[0] in sys.modules and name != "__main__.py"
    )


def run_program(arguments):
    """Run `python ARGUMENTS` in this process, and return the exit code."""
    try:
        if arguments[0] == "-m":
            sys.argv, sys.path[0] = arguments[1:], os.getcwd()
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
            runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")
    except SystemExit as error:
        if isinstance(error.code, (int, type(None))):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def exit_process(exit_code):
    """Exit normally, except for the slow teardown of all modules."""
    for finalize in (threading._shutdown, atexit._run_exitfuncs, sys.stdout.flush, sys.stderr.flush):
        with contextlib.suppress(Exception):
            finalize()
    os._exit(exit_code)
