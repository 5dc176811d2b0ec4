"""Run scans on a background thread, one at a time, on request."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from deskmate.project.root import Project
from deskmate.search.index.database import IndexUnavailableError, open_database
from deskmate.search.index.sync import LARGE_PROJECT_FILES, build_worker_command, sync_index

_LARGE_PROJECT_DELAY_SECONDS = 30.0
_log = logging.getLogger(__name__)


class Scanner:
    def __init__(self, project: Project, file: Path, on_scanned: Callable[[], None]) -> None:
        self._project = project
        self._file = file
        self._on_scanned = on_scanned
        self._condition = threading.Condition()
        self._running = False
        self._closed = False
        self._worker: Popen[str] | None = None
        self._requested = self._finished = 0
        self._succeeded = False
        self._urgent = False
        self._next_scan_time = 0.0
        self.is_large_project = False  # the last scan found more than LARGE_PROJECT_FILES

    def request_scan(self, urgent: bool = False) -> int:
        """Request a new scan and return its id. In a large project it is delayed unless `urgent`."""
        with self._condition:
            self._requested += 1
            self._urgent |= urgent
            if not self._running and not self._closed:
                self._running = True
                threading.Thread(target=self._run_scans, name="index", daemon=True).start()
            self._condition.notify_all()
            return self._requested

    def wait_for_scan(self, timeout_seconds: float) -> bool:
        """Block until a scan started after this call has finished. Return False on timeout or failure."""
        scan_id = self.request_scan(urgent=True)
        with self._condition:
            self._condition.wait_for(lambda: self._finished >= scan_id or self._closed, timeout_seconds)
            return self._finished >= scan_id and self._succeeded

    def close(self) -> None:
        with self._condition:
            self._closed = True
            if self._worker:
                self._worker.kill()
            self._condition.notify_all()

    def _run_scans(self) -> None:
        while scan_id := self._wait_for_request():
            succeeded = False
            try:
                # The first attempt deletes a corrupt database.
                succeeded = self._scan() or self._scan()
            except Exception:
                _log.exception("Indexing failed")
            with self._condition:
                self._finished, self._succeeded = scan_id, succeeded
                self._next_scan_time = time.monotonic() + _LARGE_PROJECT_DELAY_SECONDS * self.is_large_project
                self._condition.notify_all()
                if succeeded and not self._closed:
                    self._on_scanned()

    def _wait_for_request(self) -> int:
        with self._condition:
            if self._requested > self._finished:
                delay = self._next_scan_time - time.monotonic()
                self._condition.wait_for(lambda: self._urgent or self._closed, delay)
            self._urgent = False
            self._running = self._requested > self._finished and not self._closed
            return self._requested if self._running else 0

    def _scan(self) -> bool:
        try:
            done = sync_index(self._project, self._file, small_only=True, is_cancelled=lambda: self._closed)
            if not (done or self._run_worker()):
                return False
            with open_database(self._file) as database:
                self.is_large_project = database.count_files() > LARGE_PROJECT_FILES
        except IndexUnavailableError:
            self.is_large_project = False
            return False
        return True

    def _run_worker(self) -> bool:
        if self._closed:
            return False
        command = build_worker_command(self._project, self._file)
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True, errors="replace") as worker:
            with self._condition:
                self._worker = worker
                if self._closed:
                    worker.kill()
            if worker.stdout and (output := worker.stdout.read()):
                _log.info("Index worker output: %s", output)
            return worker.wait() == 0
