"""The command line: the window, or a headless command. Only the chosen one is imported."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
lazy from importlib.metadata import version

from deskmate.errors import DeskmateError
lazy from deskmate.commands.terminal import print_status
lazy from deskmate.ui.shell.app import run_window

_COMMANDS = ("run", "sessions", "setup", "doctor", "encoding")
_GC_THRESHOLD = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if args and args[0] in _COMMANDS:
            arguments = _build_command_parser().parse_args(args)
            # Start-up allocates many objects but little garbage.
            gc.set_threshold(_GC_THRESHOLD)
            atexit.register(gc.freeze)
            return int(importlib.import_module(f"deskmate.commands.{args[0]}").main(arguments))
        directory = _build_window_parser().parse_args(args).directory
        gc.disable()  # the window's event loop runs the collector, on the only thread where that is safe
        return run_window(directory)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit raises again
    except (DeskmateError, OSError) as error:
        print_status(f"deskmate: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        print("deskmate: Stopped.", file=sys.stderr)
    return 1


def _build_window_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "deskmate",
        description="Chat with a model on your own Ollama about a project. Nothing changes unseen.",
        epilog=f"Commands that need no window: {', '.join(_COMMANDS)}. See `deskmate COMMAND --help`.",
    )
    parser.add_argument("directory", nargs="?", type=_parse_directory, metavar="FOLDER", help="the project")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    return parser


def _build_command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deskmate")
    commands = parser.add_subparsers(required=True)
    project = argparse.ArgumentParser(add_help=False)
    project_help = "default: the session's, or the current directory"
    project.add_argument("--project", type=_parse_directory, metavar="DIR", help=project_help)
    host = argparse.ArgumentParser(add_help=False)
    host.add_argument("--host", metavar="URL", help="the model server; default: the setting, or OLLAMA_HOST")

    run = commands.add_parser("run", parents=[project, host], description="Take one turn without a window.")
    run.add_argument("request", type=_parse_request, metavar="REQUEST", help="a message or a slash command")
    run.add_argument("--model", metavar="M", help="default: the model last chosen")
    run.add_argument("--yes", action="store_true", help="approve sandboxed runs and accept the changes")
    run.add_argument("--json", action="store_true", help="print one event per line")
    run.add_argument("--session", metavar="ID", help="continue this session")
    run.add_argument("--dialect", choices=["native", "guided"], help="default: chosen for the model")
    mode_help = "ask: change and run nothing; plan: have a plan approved first; default: edit"
    run.add_argument("--mode", choices=["ask", "plan", "edit"], default="edit", help=mode_help)
    run.add_argument("--assistant", metavar="NAME", help="default: code")
    run.add_argument(
        "--reflect", type=_parse_round_count, default=0, metavar="N", help="at most N rounds with a critic"
    )

    sessions = commands.add_parser(
        "sessions", parents=[project], description="List, export or apply sessions."
    )
    sessions.add_argument("action", nargs="?", choices=["list", "export", "apply"], default="list")
    sessions.add_argument("session", nargs="?", metavar="ID", help="for export and apply")
    sessions.add_argument("--search", metavar="WORDS", help="list only the sessions that contain these words")
    sessions.add_argument("--json", action="store_true", help="list or export as JSON")
    sessions.add_argument("--yes", action="store_true", help="apply without asking")
    sessions.set_defaults(usage_error=sessions.error)

    encoding = commands.add_parser(
        "encoding", parents=[project], description="Print or set a file's encoding."
    )
    encoding.add_argument("file", metavar="FILE", help="relative to the project")
    encoding.add_argument("name", nargs="?", metavar="NAME", help="such as cp1252; auto restores detection")

    setup = commands.add_parser("setup", parents=[host], description="Get Ollama and a model.")
    setup.add_argument("--model", metavar="NAME", help="a library tag, a Hugging Face repository or a path")
    setup.add_argument("--context-size", metavar="TOKENS", help="for a server that does not report it")
    setup.add_argument("--yes", action="store_true", help="download without asking")
    commands.add_parser("doctor", parents=[host], description="Check the installation, and suggest fixes.")
    return parser


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"deskmate {version('deskmate')}")
        parser.exit()


def _parse_directory(text: str) -> Path:
    if not os.path.isdir(directory := os.path.expanduser(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(directory)


def _parse_request(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the request is empty")
    return text


def _parse_round_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a number of rounds")
    return int(text)
