import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.ui.chat.cards.ansi import MAX_COLUMNS, MAX_LINES, Style, Terminal


def feed_terminal(*chunks):
    terminal = Terminal()
    for chunk in chunks:
        terminal.feed(chunk)
    return terminal


def get_lines(terminal):
    return ["".join(text for text, _ in line) for line in terminal.lines]


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        ("a\r\nb", ["a", "b"]),
        ("10%\r50%\r100%\n", ["100%", ""]),
        ("working\rok", ["okrking"]),
        ("working\r\x1b[Kok", ["ok"]),
        ("working\x1b[2K\x1b[1Gok", ["ok"]),
        ("ab\bc\x07\x00", ["ac"]),
        ("\x1b]8;;http://localhost/\x1b\\link\x1b]8;;\x1b\\\x1b[?25l\x1b(B", ["link"]),
    ],
)
def test_control_sequences(output, lines):
    assert get_lines(feed_terminal(output)) == lines


def test_sgr_colors():
    [line] = feed_terminal("\x1b[1;31ma\x1b[0mb\x1b[38;5;196;102mc\x1b[49;38;2;1;2;3md").lines
    assert line == [
        ("a", Style(color=1, bold=True)),
        ("b", Style()),
        ("c", Style(color=(255, 0, 0), background=10)),
        ("d", Style(color=(1, 2, 3))),
    ]


def test_lines_and_columns_are_bounded():
    terminal = feed_terminal("y\n" * 5_000 + "x" * 5_000 + "\nend")
    assert terminal.line_count == 5_002
    assert len(terminal.lines) == MAX_LINES
    assert get_lines(terminal)[-3:] == ["y", "x" * MAX_COLUMNS + "…", "end"]


FRAGMENTS = ["a", "bcd", "\n", "\r", "\b", "\x1b[31m", "\x1b[0m", "\x1b[K", "\x1b]0;title\x07", "\x1b[38;5m"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_result_is_independent_of_chunking(output):
    def get_cells(terminal):
        return [[(letter, style) for text, style in line for letter in text] for line in terminal.lines]

    assert get_cells(feed_terminal(*output)) == get_cells(feed_terminal(output))
