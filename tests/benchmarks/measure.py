"""The stall meter that the window's benchmarks share."""

import asyncio
import os
import tempfile
import time

from PySide6.QtCore import Qt, QTimer

from deskmate.ui import theme
from deskmate.ui.shell.event_loop import create_event_loop


class StallMeter:
    """The longest time for which the event loop was blocked, inside `async with StallMeter() as stall`.

    `wall_ms` is the perceived delay, and grows when the machine is busy. `cpu_ms` counts the UI thread's own
    work only, so it misses waits for the GIL or the disk.
    """

    def __init__(self):
        self.wall_ms = self.cpu_ms = 0.0
        self._timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)

    async def __aenter__(self):
        self._last = time.perf_counter(), time.thread_time()
        self._timer.start()
        return self

    async def __aexit__(self, *_):
        await asyncio.sleep(0.05)  # include the repaint that the work scheduled
        self._timer.stop()

    def _tick(self):
        wall, cpu = time.perf_counter(), time.thread_time()
        self.wall_ms = max(self.wall_ms, (wall - self._last[0]) * 1000)
        self.cpu_ms = max(self.cpu_ms, (cpu - self._last[1]) * 1000)
        self._last = wall, cpu

    def __str__(self):
        return f"longest stall {self.wall_ms:.0f} ms ({self.cpu_ms:.0f} ms of CPU)"


def run_benchmark(main):
    """Run `await main()` in a themed application, with no display and a temporary data directory."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory() as home:
        os.environ["DESKMATE_HOME"] = home
        with asyncio.Runner(loop_factory=create_event_loop) as runner:
            theme.apply_theme("light")
            return runner.run(main())
