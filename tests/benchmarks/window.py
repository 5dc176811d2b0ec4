"""The window's start-up, idle cost and longest stalls.

python -m tests.benchmarks.window [start] [idle] [files] [line] [--scale N] [--directory DIR]
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import psutil

from deskmate.directories import get_data_home
from deskmate.storage.database import Database
from deskmate.ui.shell.app import WindowManager
from deskmate.ui.widgets.palette import Palette
from tests.benchmarks.measure import StallMeter, run_benchmark
from tests.support.fake_ollama import FakeOllama
from tests.support.waiting import wait_until
from tests.ui.helpers import activate_window, press_keys, type_text, wait_for_widget, wait_until_ready

# Each child prints its CPU time when it first paints; Deskmate's does so when its tree has painted rows.
BARE = """
import time
from PySide6.QtWidgets import QApplication, QLabel
class Window(QLabel):
    def paintEvent(self, event):
        super().paintEvent(event)
        print(time.process_time(), flush=True)
app = QApplication([])
window = Window("Hello")
window.resize(1280, 800)
window.show()
app.exec()
"""
DESKMATE = """
import gc, sys, time
gc.disable()  # as main() does before these imports
from deskmate.cli import main
from deskmate.ui.explorer.tree import FileTree, QTreeWidget
def paint(tree, event):
    QTreeWidget.paintEvent(tree, event)
    if tree.items:
        del FileTree.paintEvent
        print(time.process_time(), flush=True)
FileTree.paintEvent = paint
main(sys.argv[1:])
"""


@contextmanager
def start_child(code, directory):
    """A child that has painted its window, with the wall and CPU seconds that it took."""
    started_at = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # As after an installation, modules are compiled once and not on each start.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(get_data_home() / "bytecode")}
    with subprocess.Popen([sys.executable, "-c", code, directory], env=os.environ | cached, **pipes) as child:
        try:
            cpu = float(child.stdout.readline())
            yield psutil.Process(child.pid), time.perf_counter() - started_at, cpu
        finally:
            child.terminate()


async def measure_start(options):
    times = {BARE: [], DESKMATE: []}
    for _ in range(9):
        for code, samples in times.items():
            with start_child(code, options.directory) as (_, wall, cpu):
                samples.append((wall, cpu))
    for column, name in enumerate(("wall", "CPU")):
        bare, deskmate = (statistics.median(each[column] for each in samples) for samples in times.values())
        print(
            f"start, {name}: {deskmate * 1000:.0f} ms, bare {bare * 1000:.0f} ms:",
            f"{deskmate / bare:.2f}x (goal 2x)",
        )


async def measure_idle(options):
    for code in (BARE, DESKMATE):  # compiles the modules, as an installation does, for both sides
        with start_child(code, options.directory):
            await asyncio.sleep(5)
    with tempfile.TemporaryDirectory() as empty, start_child(BARE, empty) as (bare, *_):
        Path(empty, "src").mkdir()  # a row for the tree to paint
        for name, directory in (("a project without files", empty), (options.directory, options.directory)):
            with start_child(DESKMATE, directory) as (deskmate, *_):
                await asyncio.sleep(25)
                before, _ = measure_usage(deskmate)
                wake_up_count = count_wake_ups(deskmate)
                await asyncio.sleep(10)
                (after, memory), (_, bare_memory) = measure_usage(deskmate), measure_usage(bare)
                wake_up_count = count_wake_ups(deskmate) - wake_up_count
            print(
                f"idle in {name}: {(after - before) * 10:.1f}% of a core, {wake_up_count} wake-ups in 10 s",
                end=", ",
            )
            print(f"{memory:.0f} MB, bare {bare_memory:.0f} MB: {memory / bare_memory:.2f}x (goal 2.5x)")


def count_wake_ups(process):
    return sum(psutil.Process(thread.id).num_ctx_switches().voluntary for thread in process.threads())


def measure_usage(process):
    """CPU seconds so far and megabytes now, with the process's children."""
    processes = (process, *process.children(recursive=True))
    return sum(sum(p.cpu_times()[:2]) for p in processes), sum(p.memory_info().rss for p in processes) / 1e6


@asynccontextmanager
async def measure_stalls(name):
    started_at = time.perf_counter()
    async with StallMeter() as stall:
        yield
        seconds = time.perf_counter() - started_at
    print(f"{name}: {stall}; done in {seconds:.2f} s")


@asynccontextmanager
async def open_window(directory, name):
    with closing(Database()) as db:
        windows = WindowManager(db)
        window = windows.open(directory)
        await wait_until(window.isVisible)
        async with measure_stalls(name):
            await wait_until_ready(window)
        await activate_window(window)
        yield window
        windows.close_all()
        await windows.all_closed.wait()


async def measure_files(options):
    count = 100_000 * options.scale
    words = ("user", "order", "cache", "render", "parser", "index", "token", "shape", "queue", "audit")
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            # A quarter of them lie in one directory.
            subdirectory = "flat" if number % 4 == 0 else f"pkg{number % 97}/{words[number // 97 % 10]}"
            os.makedirs(f"{scratch}/{subdirectory}", exist_ok=True)
            Path(
                scratch, subdirectory, f"{words[number % 10]}_{words[number // 10 % 10]}_{number}.py"
            ).touch()
        async with open_window(Path(scratch), f"opening {count:,} files") as window:
            async with measure_stalls(f"expanding a directory of {count // 4:,}"):
                await window.files.tree.expand_directories(["flat"])
            async with measure_stalls("quick-open, with the first scan"):
                press_keys("Ctrl+P")
                palette = await wait_for_widget(window, Palette)
                await wait_until(lambda: palette.list.rows, 300)
            for query in ("order_cache_9921", "prsrq99", "nothing-like-it"):
                palette.field.clear()
                async with measure_stalls(f"quick-open, typing {query!r} at 20 keys a second"):
                    for letter in query:
                        await asyncio.sleep(0.05)
                        type_text(letter)
                    await palette.search.wait_finished()
            press_keys("Esc")


async def measure_line(options):
    size = 5_000_000 * options.scale
    contents = {
        "one-line.json": '{"id":12345,"é":[1,2]},' * (size // 24) + "needle",
        "many-lines.py": "total = add(total, 'é')  # step\n" * (size // 33) + "needle",
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in contents.items():
            Path(scratch, name).write_text(text, "utf-8")
        async with open_window(Path(scratch), "opening a small project") as window:
            for name in contents:
                async with measure_stalls(f"viewing {name}, {size / 1e6:.0f} MB"):
                    window.viewer.open(name)
                    await window.viewer.load_task.wait_finished()
                async with measure_stalls("finding a word at its end"):
                    window.viewer.find_bar.open()
                    window.viewer.find_bar.field.setText("needle")
                    await wait_until(
                        lambda: window.viewer.find_bar.count_label.text() in ("1 of 1", "No matches"), 120
                    )
                window.viewer.find_bar.field.clear()
                await wait_until(lambda: not window.viewer.find_bar.count_label.text())


async def main():
    parts = {"start": measure_start, "idle": measure_idle, "files": measure_files, "line": measure_line}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument(
        "--directory", default=str(Path(__file__).parents[2] / "desktop"), help="for start and idle"
    )
    options = parser.parse_args()
    with FakeOllama() as server:
        os.environ["OLLAMA_HOST"] = server.url
        for name in options.parts:
            await parts[name](options)


if __name__ == "__main__":
    run_benchmark(main)
