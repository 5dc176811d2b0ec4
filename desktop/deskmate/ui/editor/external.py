"""Open a file in an external editor or file manager, without executing it."""

import os
import shlex
import sys
from pathlib import Path

from PySide6 import QtCore
from PySide6.QtGui import QDesktopServices

from deskmate.errors import DeskmateError
from deskmate.programs import find_program
from deskmate.storage.settings import Settings

_SETTINGS_HINT = "Name yours in Settings, under General."
# The system's default handler is unsafe: it executes scripts, programs and .desktop files.
_EDITORS = (
    *("code", "codium", "zed", "subl", "gnome-text-editor", "gedit", "kate", "kwrite", "xed", "pluma"),
    *("mousepad", "geany", "gvim", "notepad"),
)


def find_default_editor() -> str:
    return next(filter(find_program, _EDITORS), "open -t" if sys.platform == "darwin" else "")


def parse_editor_command(text: str) -> list[str]:
    """Return the argument vector for `text`, with the program's absolute path."""
    try:
        arguments = [word.strip('"') for word in shlex.split(text, posix=os.name == "posix")]
    except ValueError:
        raise DeskmateError("The editor command has a quote that is not closed.") from None
    if not arguments:
        raise DeskmateError(f"No text editor was found. {_SETTINGS_HINT}")
    if not (program := find_program(os.path.expanduser(arguments[0]))):
        raise DeskmateError(f"The editor {arguments[0]} was not found. {_SETTINGS_HINT}")
    return [program, *arguments[1:]]


def open_in_editor(file: Path, settings: Settings) -> None:
    if not file.exists():
        raise DeskmateError(f"{file.name} is not on disk. If it is a pending file, accept it first.")
    _start_detached(*parse_editor_command(settings.get("editor") or find_default_editor()), str(file))


def reveal_path(file: Path) -> None:
    """Show `file`, or its nearest existing ancestor, in the system's file manager."""
    file = next(filter(os.path.lexists, (file, *file.parents)))
    if sys.platform == "darwin":  # opening an application bundle's directory would launch it
        _start_detached("/usr/bin/open", "-R", str(file))
    elif not QDesktopServices.openUrl(QtCore.QUrl.fromLocalFile(file.parent)):
        raise DeskmateError(f"No file manager could be started. The directory is {file.parent}.")


def _start_detached(program: str, *arguments: str) -> None:
    process = QtCore.QProcess()
    process.setProgram(program)
    process.setArguments(arguments)
    if not process.startDetached():
        raise DeskmateError(f"{program} could not be started.")
