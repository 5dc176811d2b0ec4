"""Interrupts an accept or an undo at each of its file operations in turn, in a child process.

Run as `python -m tests.changes.fault_injection DIRECTORY accept|undo kill|fail`. Prints each outcome.
"""

import errno
import itertools
import os
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401  (imported once, not in every child)

from deskmate.changes.errors import WriteError
from deskmate.changes.history import History
from deskmate.changes.workspace import Workspace
from deskmate.project.root import FileState, Project
from deskmate.project.text import decode_text
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from tests.support.files import snapshot_directory, write_files

WRITES = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.utime"}
NEED_SPACE = {"open", "os.mkdir", "os.rename"}
FILES = {"edited": "a\n", "old/deep/gone": "b\n", "was_folder/inner": "c\n", "was_file": "d\n"}
CHANGES = {
    "edited": FileState(b"A\n", 0o755),
    "old/deep/gone": None,
    "new/deep/moved": FileState(b"b\n"),
    "was_folder/inner": None,
    "was_folder": FileState(b"C\n"),
    "was_file": None,
    "was_file/inner": FileState(b"D\n"),
}


def interrupt_at(step, fault, directory):
    counter = itertools.count()

    def hook(event, args):
        is_write = event in WRITES or (event == "open" and args[1] == "x")
        if not is_write or not str(args[0]).startswith(str(directory)):
            return
        if fault == "kill" and next(counter) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "fail" and event in NEED_SPACE and next(counter) == step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)


def run_in_child(work):
    """Whether `work` was interrupted."""
    if (child := os.fork()) == 0:
        try:
            work()
        except WriteError as error:
            os._exit(3 if "No space left" in str(error) else 1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 3, -signal.SIGKILL), code
    return code != 0


def run_operation(project, db, session, operation):
    if operation == "undo":
        History(project, db).undo(History(project, db).list_sets()[0].id)
    else:
        workspace = Workspace(project, db, session)
        workspace.accept(workspace.revision)


def run_attempt(directory, operation, fault, step):
    write_files(directory, FILES)
    (directory / "old").chmod(0o750)
    project, db, start = Project(directory), Database(), snapshot_directory(directory)
    session = Sessions(db).create(project.root)
    Workspace(project, db, session).apply_states(CHANGES)
    if operation == "undo":
        run_operation(project, db, session, "accept")
    before = snapshot_directory(directory)
    db.close()

    def work():
        interrupt_at(step, fault, directory)
        run_operation(project, Database(), session, operation)

    def recover():
        interrupt_at(step % 5, "kill", directory)
        History(project, Database()).recover()

    interrupted = run_in_child(work)
    if fault == "fail" and interrupted:
        assert snapshot_directory(directory) == before, "a failure is taken back at once"
    run_in_child(recover)
    db = Database()
    history = History(project, db)
    history.recover()
    is_done = history.list_sets()[0].undone if operation == "undo" else bool(history.list_sets())
    if operation == "accept":
        assert bool(Workspace(project, db, session).revision) != is_done
    if not is_done:
        assert snapshot_directory(directory) == before, step
        run_operation(project, db, session, operation)
    if operation == "undo":
        assert snapshot_directory(directory) == start, step
    else:
        files = {
            path: FileState(data, mode)
            for path, (mode, data) in snapshot_directory(directory).items()
            if data
        }
        assert files == {path: state for path, state in CHANGES.items() if state}, step
        assert not (directory / "old").exists()
    db.close()
    print("all" if is_done else "nothing")
    return interrupted


if __name__ == "__main__":
    decode_text(b"warm")
    for number in itertools.count():
        if not run_attempt(Path(sys.argv[1]).resolve() / str(number), *sys.argv[2:], number):
            break
