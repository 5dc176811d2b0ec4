"""The chat's longest stalls, and its memory over many turns.

python -m tests.benchmarks.chat [--scale N] [CASE ...]
"""

import argparse
import asyncio
import gc
import tempfile
import time
from pathlib import Path

import psutil
from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest

from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.entries import ModelReply, UserMessage
from deskmate.agent.transcript.serialization import serialize_entry
from deskmate.assistants.code import assistant
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.ui.chat.composer.draft import Draft
from deskmate.ui.chat.panel import ChatPanel
from tests.benchmarks.measure import StallMeter, run_benchmark
from tests.support.fake_ollama import FakeOllama
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until

CODE = "def total(items):\n    return sum(item.price * 2 for item in items)  # gross\n"
ITEM = "- An item with `code`, **weight** and a location, src/store.py:12\n"
MIXED = f"## A heading\n\nSome *words* about it. {'And more. ' * 20}\n\n{ITEM * 3}\n```python\n{CODE}```\n\n"
MEGABYTES = 1_000_000


class ChatBenchmark:
    def __init__(self, services, server, scale):
        self.services, self.server, self.scale = services, server, scale
        self.panel = ChatPanel(services)
        self.panel.resize(560, 720)
        self.panel.show()

    async def open_session(self, entries=()):
        """Store a session, then measure opening it."""
        session, head = self.services.sessions.create(self.services.project.root), None
        with self.services.db.write():
            for entry in entries:
                head = self.services.sessions.append(session, head, serialize_entry(entry), "").id
        async with StallMeter() as stall:
            self.conversation = await self.services.open_conversation(assistant, session)
            self.panel.set_conversation(self.conversation)
            await self.wait_until_idle()
        return stall

    async def wait_until_idle(self):
        await asyncio.sleep(0.3)
        await wait_until(lambda: not any(timer.isActive() for timer in self.panel.findChildren(QTimer)), 120)

    async def run_turn(self, *replies):
        self.server.queue_replies(*replies)
        await self.conversation.send("Go on.")

    async def measure_session(self):
        pair = UserMessage("What does this do?"), ModelReply(MIXED * 2, model="test")
        yield "opening a long session", await self.open_session(pair * 2500 * self.scale)
        bar = self.panel.page.transcript.verticalScrollBar()
        async with StallMeter() as stall:
            for _ in range(300):
                bar.setValue(bar.value() - 120)
                await asyncio.sleep(0.016)
        yield "scrolling up through it", stall
        async with StallMeter() as stall:
            for width in range(560, 380, -6):
                self.panel.resize(width, 720)
                await asyncio.sleep(0.016)
        self.panel.resize(560, 720)
        yield "resizing it", stall

    async def measure_stream(self):
        for name, start, fragment in (
            ("Markdown", "", MIXED),
            ("code", "```python\n", CODE),
            ("list", "", ITEM),
        ):
            await self.open_session()
            text = start + fragment * (20_000 * self.scale // len(fragment))
            async with StallMeter() as stall:
                started, cpu = time.perf_counter(), time.thread_time()
                await self.run_turn(make_text_reply(text, chunk=4, pause=0.001))
                seconds, cpu = time.perf_counter() - started, time.thread_time() - cpu
                await self.wait_until_idle()
            yield f"{name} at {len(text) / 4 / seconds:.0f} tokens a second ({cpu / seconds:.0%} busy)", stall

    async def measure_message(self):
        size = 5 * MEGABYTES * self.scale
        for name, entry in {
            "a huge reply": ModelReply(MIXED * (size // len(MIXED))),
            "a huge code block": ModelReply(f"```python\n{CODE * (size // len(CODE))}```"),
            "a huge one-line reply": ModelReply("x" * size),
            "a huge one-line message": UserMessage("x" * size),
        }.items():
            yield name, await self.open_session([entry])
        await self.open_session()
        QGuiApplication.clipboard().setText("x" * size)
        async with StallMeter() as stall:
            self.panel.prompt.paste()
            await self.wait_until_idle()
        yield "pasting as much", stall
        self.panel.composer.set_draft(Draft())

    async def measure_flood(self):
        colors = "import itertools\nfor n in itertools.count(): print(f'\\x1b[3{n % 8}m{n}\\x1b[0m ' * 9)"
        for name, language, code in ("yes", "shell", "yes"), ("colors", "python", colors):
            await self.open_session()
            self.conversation.auto_approve = True
            async with StallMeter() as stall:
                asyncio.get_running_loop().call_later(5 * self.scale, self.conversation.stop)
                await self.run_turn(
                    make_tool_call_reply("run_code", language=language, code=code), make_text_reply("Done.")
                )
                await self.wait_until_idle()
            yield f"a flood of {name}", stall

    async def measure_mention(self):
        for number in range(100_000 * self.scale):
            directory = self.services.project.root / f"package{number // 500}"
            directory.mkdir(exist_ok=True)
            (directory / f"module{number}.bin").touch()
        await self.open_session()
        async with StallMeter() as stall:
            for key in "@mod4242":
                QTest.keyClicks(self.panel.prompt, key)
                await asyncio.sleep(0.1)
            await wait_until(self.panel.completer.isVisible, 120)
        yield "@ among many files", stall

    async def measure_memory(self):
        await self.open_session()
        self.server.default = make_text_reply(MIXED, chunk=80)
        sizes = []
        for _ in range(5 * self.scale):
            for _ in range(100):
                await self.run_turn()
                self.server.requests.clear()
            await self.wait_until_idle()
            gc.collect()
            sizes.append(f"{psutil.Process().memory_info().rss / MEGABYTES:.0f}")
        yield "MB after each 100 turns", ", ".join(sizes)
        cpu = time.thread_time()
        await asyncio.sleep(3)
        yield "idle for 3 s", f"{(time.thread_time() - cpu) * 1000:.0f} ms of CPU"


CASES = ("memory", "session", "stream", "message", "flood", "mention")


async def main(arguments):
    with tempfile.TemporaryDirectory() as directory, FakeOllama() as server:
        db = Database()
        services = ProjectServices(Project(Path(directory)), db, host=server.url)
        await services.select_model("test")
        benchmark = ChatBenchmark(services, server, arguments.scale)
        gc.freeze()  # as the window does once it has started
        for case in arguments.cases or CASES:
            async for name, result in getattr(benchmark, f"measure_{case}")():
                print(f"{name}: {result}", flush=True)
        await services.aclose()
        db.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--scale", type=int, default=1)
    parsed = parser.parse_args()
    run_benchmark(lambda: main(parsed))
