"""The Git page with 500 changed files: how long each operation takes, and the longest stall.

The goal: no stall over 50 ms. Run as `python -m tests.benchmarks.git`.
"""

import asyncio
import gc
import random
import tempfile
import time
from pathlib import Path

import pytest

from deskmate.storage.database import Database
from deskmate.ui.shell.app import WindowManager
from deskmate.ui.widgets import input_guard
from tests.benchmarks.measure import StallMeter, run_benchmark
from tests.benchmarks.review import edited
from tests.support.fake_ollama import FakeOllama
from tests.support.repositories import GitRepository

FILE_COUNT = 500


async def measure_operations(window, repository):
    panel = window.controller.git

    async def open_page():
        window.show_page(panel)
        while not (panel.page and panel.page.browser.changes):
            await asyncio.sleep(0.005)

    async def refresh_one_file():
        repository.write_files({"part0/file0.py": "changed = True\n"})
        await panel.page.refresh_changes()

    async def toggle_all():
        for _ in range(2):
            panel.page.selection.toggle_all()
            await asyncio.sleep(0.01)

    async def commit_all():
        panel.page.box.editor.field.setPlainText("Change everything")
        panel.page.box.start_commit()
        while panel.page.box.is_busy:
            await asyncio.sleep(0.005)

    for operation in (open_page, refresh_one_file, toggle_all, commit_all):
        async with StallMeter() as stall:
            start_time = time.perf_counter()
            await operation()
            elapsed_ms = (time.perf_counter() - start_time) * 1000
        print(f"{operation.__name__}: {elapsed_ms:.0f} ms, {stall}")
    assert repository.list_status() == []


async def main():
    input_guard.REACTION_SECONDS, generator = 0, random.Random(0)
    files = {f"part{n % 20}/file{n}.py": tuple(edited(generator, 300, 3)) for n in range(FILE_COUNT)}
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch, FakeOllama() as server:
        patch.setenv("OLLAMA_HOST", server.url)
        repository = GitRepository.create(Path(root), patch)
        repository.commit_files({path: before for path, (before, _) in files.items()})
        repository.write_files({path: after for path, (_, after) in files.items()})
        gc.collect()
        windows = WindowManager(Database())
        window = windows.open(Path(root))
        await window.startup_task
        await asyncio.sleep(8)  # until the model is connected and the project is indexed
        await measure_operations(window, repository)
        windows.close_all()
        await windows.all_closed.wait()


if __name__ == "__main__":
    run_benchmark(main)
