"""Terminal I/O. Control characters are escaped, so that text cannot move the cursor or hide a line."""

import signal
import sys

lazy from pygments import formatters, highlight, lexers

from deskmate.control_characters import escape_controls


def _escape_text(text: str) -> str:
    return escape_controls(text.replace("\r\n", "\n"))


def print_status(text: str, end: str = "\n") -> None:
    print(_escape_text(text), end=end, file=sys.stderr, flush=True)


def print_output(text: str) -> None:
    """Print to standard output, unescaped unless it is a terminal."""
    print(_escape_text(text) if sys.stdout.isatty() else text, flush=True)


def print_patch(patch: bytes) -> None:
    print_code(patch.decode(errors="replace").removesuffix("\n"), "diff")


def print_code(code: str, language: str) -> None:
    if not sys.stderr.isatty():
        print_status(code)
        return
    lexer = lexers.get_lexer_by_alias(language)
    print(highlight(_escape_text(code), lexer, formatters.TerminalFormatter()), end="", file=sys.stderr)


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def read_input(question: str) -> str | None:
    """Return the typed line, or None at the end of input."""
    print(_escape_text(question), end="", file=sys.stderr, flush=True)
    # asyncio's handler for Ctrl+C would wait for this read to end.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        line = sys.stdin.readline()
    finally:
        signal.signal(signal.SIGINT, handler)
    return line.strip() if line else None


def confirm(question: str) -> bool:
    """Return True only on a terminal, for a yes typed after `question` is shown."""
    return read_answer(f"{question} [y/N] ") in ("y", "yes")


def read_answer(question: str) -> str:
    """Return the line typed after `question` is shown, in lower case. It is empty without a terminal."""
    if not is_interactive():
        return ""
    _discard_typeahead()
    return (read_input(question) or "").lower()


def _discard_typeahead() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcdrain(sys.stderr)  # a slow terminal may still be printing the diff
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
