"""Start-up time of `deskmate run`, search time in 10,000 sessions, and the size of the fixed prompt."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from tests.support.fake_ollama import FakeOllama, make_text_reply


def measure_seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_startup(directory):
    with FakeOllama() as ollama:
        ollama.default = make_text_reply("Hello.")
        run = [
            Path(sys.executable).with_name("deskmate"),
            "run",
            "--host",
            ollama.url,
            "--model",
            "test",
            "hi",
        ]
        commands = {"bare": [sys.executable, "-c", "import ollama"], "run": run}
        times = {name: [] for name in commands}
        for _ in range(15):
            for name, command in commands.items():
                times[name].append(
                    measure_seconds(
                        lambda command=command: subprocess.run(
                            command, cwd=directory, check=True, capture_output=True
                        )
                    )
                )
        request = ollama.requests[-1]
    bare, run = (statistics.median(samples) for samples in times.values())
    print(
        f"deskmate run hi: {run * 1000:.0f} ms, import ollama: {bare * 1000:.0f} ms, ratio {run / bare:.2f}"
    )
    print(f"fixed prompt: {len(json.dumps([request['messages'][0], request['tools']]))} characters of JSON")


def measure_session_search(directory, count):
    rng, db = random.Random(1), Database()
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
    weights = [*map(float, range(1, len(words) + 1))]
    weights = [weight**0.2 for weight in weights]  # cumulative: few words are common, most are rare
    sessions = Sessions(db)
    with db.write():
        for _ in range(count):
            session, head = sessions.create(directory), None
            for _ in range(10):
                text = " ".join(rng.choices(words, cum_weights=weights, k=60))
                head = sessions.append(session, head, json.dumps(text), text).id
    queries = [words[0], words[500], words[-1], f"{words[0]} {words[9000]}", "e", "et", "absent"]
    times = {
        query: measure_seconds(lambda query=query: sessions.search(directory, query)) for query in queries
    }
    slowest = max(times, key=times.get)
    print(
        f"search in {count:,} sessions of 10 messages: slowest {times[slowest] * 1000:.0f} ms ({slowest!r})"
    )
    db.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DESKMATE_HOME"] = f"{scratch}/home"
        (project := Path(scratch).resolve() / "project").mkdir()
        (project / "main.py").write_text("print('hello')\n")
        measure_startup(project)
        measure_session_search(project, int(sys.argv[1]) if sys.argv[1:] else 10_000)
