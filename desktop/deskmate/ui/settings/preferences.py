"""Preferences shared by all windows."""

import asyncio
import os
from pathlib import Path

from deskmate.storage.settings import Settings
from deskmate.ui import theme

MAX_RECENT_PROJECTS = 10


def apply_theme(settings: Settings) -> None:
    theme.apply_theme(settings.get("theme", "system"), settings.get("font_size"))


async def change_font_size(settings: Settings, step: int) -> None:
    """Change the font size by `step` points. A `step` of 0 restores the system size."""
    size = theme.get_font_size() + step
    if size in theme.FONT_SIZES:
        theme.apply_theme(settings.get("theme", "system"), size if step else None)
        # Read the size at write time: with key repeat, the writes run in any order.
        await asyncio.to_thread(lambda: settings.set("font_size", theme.get_font_size() if step else None))


def list_recent_projects(settings: Settings) -> list[Path]:
    return [path for path in map(Path, settings.get("recent", [])) if os.path.isdir(path)]


def add_recent_project(settings: Settings, directory: Path) -> None:
    paths = dict.fromkeys([str(directory), *settings.get("recent", [])])
    settings.set("recent", list(paths)[:MAX_RECENT_PROJECTS])
