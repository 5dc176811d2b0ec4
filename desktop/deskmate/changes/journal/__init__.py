"""The only package that writes to the project. A set of files or path operations is written atomically.

One database transaction commits the write, after which the backups are deleted. After an interruption, the
journal row selects roll-forward or rollback, which needs no disk space.
"""

import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict

lazy import filelock

from deskmate.changes.errors import WriteError
from deskmate.changes.journal.file_system import (
    FSYNC_THREAD_COUNT,
    is_symlink_free,
    sync_path,
    translate_os_error,
)
from deskmate.changes.journal.renames import PathRenamer, Rename
from deskmate.changes.journal.writes import FileWriter, Step
from deskmate.changes.paths import archive
from deskmate.changes.paths.path_operations import PathOperation
from deskmate.changes.revision import FileChange
from deskmate.directories import get_project_data
from deskmate.errors import DeskmateError
from deskmate.formatting import format_list
from deskmate.project.root import TEMPORARY_PREFIX, Project
from deskmate.storage.database import Database
from deskmate.storage.write_plans import WritePlans

LOCK_TIMEOUT_SECONDS = 30


class Journal:
    def __init__(self, project: Project, db: Database) -> None:
        self._root = project.root
        self._db = db
        self._writer, self._renamer = FileWriter(project), PathRenamer(project.root)
        self._plans = WritePlans(db, project.root)

    @contextmanager
    def lock_project(self) -> Generator[None]:
        """Hold the project's inter-process write lock, and complete any interrupted write first."""
        lock = filelock.FileLock(get_project_data(self._root) / "write.lock")
        try:
            lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
        except filelock.Timeout:
            raise WriteError("Another Deskmate is still writing to this project") from None
        except OSError as error:
            raise WriteError(f"{lock.lock_file} cannot be locked: {error.strerror}") from error
        try:
            self._complete_journal()
            yield
        finally:
            lock.release()

    def recover(self) -> None:
        if self._plans.load():
            with self.lock_project():
                pass

    def write[Result](
        self,
        changes: Iterable[FileChange],
        commit: Callable[[dict[str, int]], Result],
        directories: Mapping[str, int] | None = None,
        forced_paths: Collection[str] = (),
    ) -> Result:
        """Write `changes`, inside `lock_project`. Emptied directories not in `directories` are removed.

        `commit` runs in the committing transaction, and receives the directories that existed before.
        """
        parts = {p.path: p for change in changes for p in change.split_move() if not p.is_noop}
        with translate_os_error("The project"):
            problems = [
                p for c in parts.values() if (p := self._writer.check_writable(c, parts, forced_paths))
            ]
            if problems:
                raise WriteError(format_list(problems))
            plan = self._writer.create_plan(parts, directories or {})
        self._plans.add(asdict(plan))
        try:
            with ThreadPoolExecutor(FSYNC_THREAD_COUNT) as pool:
                staged = [(step, state) for step in plan.steps if (state := parts[step.path].after)]
                futures = {step: pool.submit(self._writer.stage_file, step, state) for step, state in staged}
                for step, future in futures.items():
                    with translate_os_error(step.path):
                        future.result()
            for step in plan.steps:
                with translate_os_error(step.path):
                    self._writer.swap_file(step, parts[step.path], plan)
            for directory in {(self._root / step.path).parent for step in plan.steps}:
                sync_path(directory)
            with self._db.write():
                self._plans.mark_committed()
                return commit(plan.before)
        finally:
            self._complete_journal()

    def execute_operations(
        self, operations: Sequence[PathOperation], commit: Callable[[list[PathOperation]], None]
    ) -> None:
        """Execute all of `operations` in order, or none, inside `lock_project`.

        A deletion with an archive raises `ConflictError` if the disk differs from it. `commit` runs in the
        committing transaction, and receives the operations with an archive of everything deleted.
        """
        # A rollback infers from the disk which renames were executed, so none may look executed already.
        for operation in operations:
            self._renamer.check_operation(operation)
        prefix = f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}"
        renames = [
            Rename(
                each.source,
                each.target,
                f"{prefix}-{index}",
                archive.hash_archive(each.archive) if each.archive else None,
            )
            for index, each in enumerate(operations)
        ]
        self._plans.add({"renames": [asdict(rename) for rename in renames]})
        try:
            executed: list[PathOperation] = []
            for operation, rename in zip(operations, renames, strict=True):
                with translate_os_error(operation.path):
                    executed.append(self._renamer.execute_operation(operation, rename))
                if sum(len(each.archive or b"") for each in executed) > 2 * archive.MAX_ARCHIVE_BYTES:
                    raise WriteError("The selection is too large to be deleted at once")
            for path in {path for rename in renames for path in (rename.source, rename.target) if path}:
                sync_path((self._root / path).parent)
            with self._db.write():
                self._plans.mark_committed()
                commit(executed)
        finally:
            self._complete_journal()

    def _complete_journal(self) -> None:
        """Roll a committed write forward, and any other back. Idempotent."""
        for fields, is_committed in self._plans.load():
            steps = [
                Step(**step) for step in fields.get("steps", []) if is_symlink_free(self._root, step["path"])
            ]
            try:
                if "renames" in fields:
                    self._renamer.complete_renames(
                        [Rename(**each) for each in fields["renames"]], is_committed
                    )
                elif is_committed:
                    self._writer.roll_forward(steps, fields["wanted"])
                else:
                    self._writer.roll_back(steps, fields["before"])
            except OSError as error:
                raise DeskmateError(
                    f"An interrupted write could not be recovered at {error.filename}: {error.strerror}. "
                    "Deskmate tries again before it next writes."
                ) from error
            # On a full disk the row may remain. The next call is then a no-op.
            with suppress(DeskmateError):
                self._plans.delete()
