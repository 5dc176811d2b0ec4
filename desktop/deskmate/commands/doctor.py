"""`deskmate doctor`: check the installation, and print a fix for each problem."""

import asyncio
import importlib.util
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import aclosing, closing
from pathlib import Path
from typing import Literal

from deskmate.commands.sandbox_setup import offer_profile
from deskmate.commands.terminal import print_output
from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.execution.sandbox import apparmor
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.formatting import format_size
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.errors import ModelError, OllamaNotInstalledError
from deskmate.llm.memory import classify_fit, get_total_memory
from deskmate.llm.protocol import Provider
from deskmate.llm.providers.factory import create_provider
from deskmate.llm.providers.ollama_server import uses_private_copy
from deskmate.llm.saved_servers import EmbeddingServers
from deskmate.llm.setup.private_copy import describe_private_copy
from deskmate.programs import find_program
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

_MIN_USEFUL_CONTEXT = 8192
_OPEN_QT = "from PySide6 import QtWidgets, __version__; QtWidgets.QApplication([]); print(__version__)"


class _Report:
    has_problems = False

    def add(self, level: Literal["ok", "note", "problem"], topic: str, text: str) -> None:
        self.has_problems |= level == "problem"
        print_output(f"{level:<8} {topic:<12} {text}")


def main(args: Namespace) -> int:
    report = _Report()
    db = _check_data_directory(report)
    # If the data directory is unusable, the other checks use the default settings.
    with tempfile.TemporaryDirectory() as temporary, closing(db or Database(Path(temporary))) as db:
        try:
            asyncio.run(_check_server(report, db, args.host))
        except (ModelError, OSError) as error:
            report.add(
                "problem", "Ollama" if isinstance(error, OllamaNotInstalledError) else "Server", str(error)
            )
    # Before `find_sandbox_problem`, which caches its result.
    if apparmor.is_bubblewrap_blocked() and not offer_profile():
        commands = " && ".join(apparmor.get_install_commands())
        report.add("problem", "Sandbox", f"{apparmor.PROBLEM} Run as root: {commands}")
    elif problem := find_sandbox_problem():
        report.add("problem" if sys.platform == "linux" else "note", "Sandbox", problem)
    else:
        report.add("ok", "Sandbox", "Code runs are isolated by bubblewrap.")
    _check_qt(report)
    return int(report.has_problems)


def _check_data_directory(report: _Report) -> Database | None:
    try:
        home = get_data_home()
        tempfile.TemporaryFile(dir=home).close()
        db = Database()
    except (OSError, sqlite3.Error, DeskmateError) as error:
        report.add("problem", "Data folder", f"{error} (DESKMATE_HOME selects another directory)")
        return None
    free = shutil.disk_usage(home).free
    if free < 500e6:
        report.add("problem", "Data folder", f"{home} has only {format_size(free)} free. Free some space.")
    else:
        report.add("ok", "Data folder", f"{home}, {format_size(free)} free")
    for notice in db.notices:
        report.add("note", "Data folder", notice)
    return db


async def _check_server(report: _Report, db: Database, host: str | None) -> None:
    async with aclosing(create_provider(host or Settings(db).get("host"))) as provider:
        was_stopped = await provider.ensure_running(db)
        server = await provider.describe_server()
        topic, name = (
            (server.name, server.version or "A server") if server.manages_models else ("Server", server)
        )
        started = "; it was stopped, and Deskmate starts it when needed" if was_stopped else ""
        report.add("ok", topic, f"{name} at {provider.url}{started}")
        if server.problem:
            report.add("problem", topic, server.problem)
        if was_stopped and uses_private_copy():
            report.add("note", topic, f"It is the private copy ({describe_private_copy()}).")
        if not provider.is_local:
            report.add("note", topic, "It is on another computer: your code leaves this one.")
        await _check_models(report, provider, db, server.manages_models)


async def _check_models(report: _Report, provider: Provider, db: Database, can_install: bool) -> None:
    models = await provider.list_chat_models()
    if not models:
        advice = "Run `deskmate setup`." if can_install else "Load one in the server."
        report.add("problem", "Models", f"No chat model is installed. {advice}")
    for info in models:
        model = ChatModel(provider, info, ModelOptions.load(db, info.name))
        facts = [format_size(info.size)] if info.size else []
        facts.append(f"{model.num_ctx:,} tokens" if model.num_ctx else "context size determined at first use")
        if info.reports_capabilities:
            facts.append(f"{model.dialect} dialect")
        details = f"{info.name}: {', '.join(facts)}"
        if provider.is_local and classify_fit(info.size, get_total_memory()) == "too large":
            report.add("note", "Models", f"{details}. Too large for this memory: choose a smaller one.")
        elif 0 < model.num_ctx < _MIN_USEFUL_CONTEXT and not can_install:
            report.add("note", "Models", f"{details}. Load it with {_MIN_USEFUL_CONTEXT:,} tokens or more.")
        else:
            report.add("ok", "Models", details)
    async with aclosing(EmbeddingServers(db, provider)) as servers:
        embedder = await servers.find_model(allows_remote=True)
    if embedder:
        location = "" if embedder.provider is provider else f" at {embedder.provider.url}"
        location += "" if embedder.provider.is_local else ", in projects that allow a remote host"
        report.add(
            "ok", "Search", f"Keyword search, and semantic search with {embedder.info.name}{location}."
        )
    else:
        advice = (
            "`deskmate setup --model all-minilm`" if can_install else "save a server with an embedding model"
        )
        report.add("note", "Search", f"Keywords only. For semantic search: {advice}.")


def _check_qt(report: _Report) -> None:
    """Use a subprocess, since Qt aborts if it cannot connect to the display."""
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    environment = os.environ | ({} if has_display else {"QT_QPA_PLATFORM": "offscreen"})
    command = [sys.executable, "-P", "-c", _OPEN_QT]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if process.returncode == 0 and has_display:
        report.add("ok", "Qt", f"{process.stdout.strip()} can open a window.")
    elif process.returncode == 0:
        report.add("note", "Qt", "It loads, but there is no display. `deskmate run` works without one.")
    elif missing := _find_missing_libraries():
        report.add("problem", "Qt", f"Install the system packages that provide {', '.join(missing)}.")
    else:
        lines = process.stderr.strip().splitlines() or ["It does not start"]
        reason = lines[-1] if lines[0].startswith("Traceback") else lines[0]
        report.add("problem", "Qt", f"{reason.strip()}. Check the display, or install Deskmate again.")


def _find_missing_libraries() -> list[str]:
    # Qt's own message names xcb-cursor0 whichever library is missing.
    package = importlib.util.find_spec("PySide6")
    if not (package and package.origin and (ldd := find_program("ldd"))):
        return []
    plugin = Path(package.origin).parent / "Qt/plugins/platforms/libqxcb.so"
    listing = subprocess.run([ldd, plugin], capture_output=True, text=True, errors="replace").stdout
    return sorted(set(re.findall(r"(\S+) => not found", listing)))
