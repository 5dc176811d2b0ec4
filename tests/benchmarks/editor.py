"""Editor latency in the real window: keystrokes, and stalls on open, paste, replace-all and save.

python -m tests.benchmarks.editor [LINE_COUNT]
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
from deskmate.ui.shell.app import WindowManager
from tests.benchmarks.measure import StallMeter, run_benchmark
from tests.support.fake_ollama import FakeOllama
from tests.support.waiting import wait_until
from tests.ui.editor.helpers import select_range, wait_for_editor
from tests.ui.helpers import activate_window, press_keys, type_text, wait_until_ready

FUNCTION = '''def scale_{0}(values, factor={0}):
    """Return each of `values` times `factor`."""
    result = []  # in the same order
    for index, value in enumerate(values):
        if value is None:
            raise ValueError(f"value {{index}} is missing")
        result.append(value * factor)
    return result


'''


async def measure_keystrokes(viewer, row):
    """Time each key press up to the end of its paint, at a typing speed that lets debounced work run."""
    select_range(viewer, (row, 0))
    await wait_for_editor(viewer)
    wall_times, cpu_times = [], []
    async with StallMeter() as stall:
        for index, character in enumerate("total = sum(scale_1([1, 2]))\n" * 3):
            wall, cpu = time.perf_counter(), time.thread_time()
            press_keys("Return") if character == "\n" else type_text(character)
            QApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)
            wall_times.append((time.perf_counter() - wall) * 1000)
            cpu_times.append((time.thread_time() - cpu) * 1000)
            await asyncio.sleep(1 if index % 30 == 29 else 0.05)
    wall, cpu = (
        f"median {statistics.median(each):.1f}, max {max(each):.1f} ms" for each in (wall_times, cpu_times)
    )
    print(f"keystroke in line {row + 1:,}: {wall} (CPU: {cpu}); {stall}")


async def measure_operation(name, viewer, start):
    started = time.perf_counter()
    async with StallMeter() as stall:
        if asyncio.iscoroutine(result := start()):
            await result
        await viewer.load_task.wait_finished()
        await viewer.editor.view.update_task.wait_finished()
        seconds = time.perf_counter() - started
        await wait_for_editor(viewer)
        await asyncio.sleep(1)  # the backup, the change marks and the start of the diagnostics
    print(f"{name}: {seconds:.2f} s, {stall}")


async def main():
    line_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    text = "".join(map(FUNCTION.format, range(line_count // 10)))
    with tempfile.TemporaryDirectory() as directory, FakeOllama() as server:
        os.environ["OLLAMA_HOST"] = server.url
        Path(directory, "large.py").write_text(text)
        Settings(db := Database()).set("model", "test")
        windows = WindowManager(db)
        window = await wait_until_ready(windows.open(Path(directory)))
        await activate_window(window)
        await window.controller.services.index.wait_until_current(120)
        viewer = window.viewer
        await measure_operation(f"open {line_count:,} lines", viewer, lambda: viewer.open("large.py"))
        viewer.setFocus()
        for row in 9, line_count - 1:
            await measure_keystrokes(viewer, row)
        await measure_operation("save", viewer, viewer.tab.save)
        QApplication.clipboard().setText(text)
        await measure_operation(f"paste {line_count:,} lines", viewer, viewer.editor.paste)
        QApplication.clipboard().clear()
        await measure_operation("undo the paste", viewer, viewer.editor.view.undo)
        press_keys("Ctrl+H")
        await measure_operation("find", viewer, lambda: viewer.find_bar.field.setText("value"))
        viewer.find_bar.replacement_field.setText("item")
        await measure_operation("replace all", viewer, viewer.find_bar.replace_all)
        await measure_operation("save", viewer, viewer.tab.save)
        await measure_operation("select all", viewer, viewer.editor.selectAll)
        await measure_operation("comment all", viewer, viewer.editor.commands.toggle_comment)
        window.close()
        await wait_until(lambda: not windows.open_windows, 60)


if __name__ == "__main__":
    run_benchmark(main)
