"""How soon the review shows its first screen, and the longest stall while it is used.

The goals: 200 ms and 50 ms. Run as `python -m tests.benchmarks.review [SEED]`.
"""

import asyncio
import gc
import random
import sys
import tempfile
import time
from pathlib import Path

from deskmate.agent.session.services import ProjectServices
from deskmate.assistants.code import assistant
from deskmate.project.root import FileState, Project
from deskmate.storage.database import Database
from deskmate.ui.review.panel import ReviewPanel
from deskmate.ui.widgets import input_guard
from tests.benchmarks.measure import StallMeter, run_benchmark


def generate_source(rng, lines):
    """Python with repeated lines and multi-line strings, as real code has."""
    text = []
    while len(text) < lines:
        name = f"step_{rng.randrange(10**9)}"
        text += [f"def {name}(items, limit={rng.randrange(99)}):", '    """Sum up.', "", '    Café.\n    """']
        text += ["    total = 0", "    for item in items:"]
        text += [f"        total += weigh(item, {rng.randrange(500)})" for _ in range(rng.randint(1, 9))]
        text += ["    return total", "", ""]
    return "\n".join(text).split("\n")[:lines]


def edited(rng, lines, hunks):
    old = generate_source(rng, lines)
    new = list(old)
    for index in range(lines // hunks // 2, lines, lines // hunks):
        new[index] += f"  # checked {rng.randrange(999)}"
    return ("\n".join(side).encode() + b"\n" for side in (old, new))


def generate_cases(rng):
    yield "30 lines, 2 hunks", {"small.py": edited(rng, 30, 2)}
    yield "20,000 lines, 500 hunks", {"big.py": edited(rng, 20_000, 500)}
    yield "500 files of 300 lines", {f"part{n % 20}/file{n}.py": edited(rng, 300, 3) for n in range(500)}
    line = b"".join(b"var v%d=%d;" % (n, rng.randrange(99)) for n in range(350_000))
    yield "one line of 5 MB", {"app.min.js": (line, line.replace(b"v200000=", b"w200000="))}


async def poll_until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def measure_review(name, files, directory):
    states = {}
    for path, (old, new) in files.items():
        (directory / path).parent.mkdir(exist_ok=True)
        (directory / path).write_bytes(old)
        states[path] = FileState(new)
    db = Database()
    services = ProjectServices(Project(directory), db)
    conversation = await services.open_conversation(assistant)
    await asyncio.to_thread(conversation.workspace.apply_states, states)
    panel = ReviewPanel()
    panel.resize(640, 900)
    panel.show()
    view = panel.view
    await asyncio.sleep(0.1)

    async with StallMeter() as opening:
        start, cpu = time.perf_counter(), time.process_time()
        panel.set_conversation(conversation)
        await poll_until(lambda: view.targets)  # set by the first paint
        first, first_cpu = time.perf_counter() - start, time.process_time() - cpu
        await panel.browser.load_task.wait_finished()
    async with StallMeter() as browsing:
        for step in [lambda: view.scroll_by(700)] * 20 + [lambda: view.scroll_to(view.count_rows())]:
            step()
            await asyncio.sleep(0.03)
        panel.browser.set_side_by_side(True)
        view.go_to_stop(view.diff.stop_count // 2)
        await asyncio.sleep(1)
    input_guard.REACTION_SECONDS = 0
    async with StallMeter() as deciding:
        start = time.perf_counter()
        view.request_command("accept")
        await poll_until(lambda: not panel.is_deciding)
        hunk_seconds = time.perf_counter() - start
        for command in (lambda: view.request_command("reject"), panel.undo_button.click) if view.stop else ():
            command()
            await poll_until(lambda: not panel.is_deciding)
        start = time.perf_counter()
        panel.accept_button.click()
        await poll_until(lambda: not panel.is_deciding)
        rest_seconds = time.perf_counter() - start
    assert all((directory / path).read_bytes() == state.data for path, state in states.items())

    print(f"{name}: first screen {first * 1000:.0f} ms ({first_cpu * 1000:.0f} ms of CPU)")
    print(f"  opening: {opening}\n  scrolling: {browsing}\n  deciding: {deciding}")
    print(f"  one hunk accepted in {hunk_seconds * 1000:.0f} ms, the rest in {rest_seconds * 1000:.0f} ms")
    panel.deleteLater()
    await services.aclose()
    db.close()


async def main():
    gc.freeze()  # as the window does after its imports
    for name, files in generate_cases(random.Random(sys.argv[1] if sys.argv[1:] else "0")):
        with tempfile.TemporaryDirectory() as directory:
            await measure_review(name, files, Path(directory))


if __name__ == "__main__":
    run_benchmark(main)
