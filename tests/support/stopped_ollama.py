"""An Ollama that is installed but stopped: a program whose `serve` is the scripted server."""

import socket
import sys
from pathlib import Path

_SERVE = """
import json, os, sys, time
sys.path.insert(0, {root!r})
from tests.support.fake_ollama import FakeOllama, make_text_reply

with open(__file__ + ".json", "w") as record:
    json.dump(dict(pid=os.getpid(), **{{k: v for k, v in os.environ.items() if "OLLAMA" in k}}), record)
server = FakeOllama(port=int(os.environ["OLLAMA_HOST"].rpartition(":")[2]))
server.default = make_text_reply("Hello from a started Ollama.")
if {empty!r}:
    from deskmate.llm.setup.suggestions import load_suggestions

    server.models.clear()
    server.library = {{each.name: 1_000_000 for each in load_suggestions()}}
with server:
    time.sleep(600)
"""


def write_program(directory, empty=False):
    """The program writes its process id and environment to ollama.py.json in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "ollama.py").write_text(_SERVE.format(root=str(Path(__file__).parents[2]), empty=empty))
    (directory / "ollama").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$0.py"\n')
    (directory / "ollama").chmod(0o755)
    return directory / "ollama"


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"
