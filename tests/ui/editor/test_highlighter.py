import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.control_characters import escape_controls, unescape_controls
from deskmate.ui.editor.widget.highlighter import (
    LINE_LIMIT,
    Span,
    create_format_ranges,
    format_line,
    get_lexer,
    tokenize_lines,
)


def test_multiline_string_keeps_its_color():
    spans = list(tokenize_lines('x = """\nif y\n"""\nif y: pass', get_lexer(path="src/a.py")))
    assert spans[1] == [Span(0, 4, "string")]
    assert spans[3][0] == Span(0, 2, "keyword")


def test_a_language_is_found_by_name_or_extension():
    assert get_lexer(name="python").name == "Python"
    assert get_lexer(name="yml").name == "YAML"
    assert get_lexer(name="no-such-language") is None


@pytest.mark.parametrize("hidden", "\u202e\u2066\u200b\u200d\x1b\r\0\u2028\xa0\ufeff\U000e0041\ud800\u3164")
def test_control_characters_are_escaped_and_highlighted(hidden):
    line = format_line(f"# a{hidden}b")
    assert line == f"# a⟨U+{ord(hidden):04X}⟩b"
    assert Span(3, len(line) - 1, "danger") in next(tokenize_lines(line, get_lexer(name="python")))
    assert unescape_controls(line) == f"# a{hidden}b"


def test_emoji_and_scripts_stay_as_they_are():
    text = "\t👩\u200d💻 ❤\ufe0f\u200d🔥 日本語 é\n"
    assert escape_controls(text) == text


def test_truncated_line_reports_omitted_count():
    assert format_line("x" * (LINE_LIMIT + 1500)).endswith("x⟨1,500 more characters⟩")


def test_qt_offsets_count_an_emoji_twice():
    (entry,) = create_format_ranges("😀 if", [Span(2, 4, "keyword")])
    assert (entry.start, entry.length) == (3, 2)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.text("ab \"'`#\n\\{}<>/*\u202e😀"),
    st.sampled_from(["python", "js", "markdown", "html", "console", ""]),
)
def test_every_line_gets_ordered_spans_inside_it(text, language):
    lines = escape_controls(text).split("\n")
    for line, spans in zip(lines, tokenize_lines("\n".join(lines), get_lexer(name=language)), strict=True):
        edges = [0, *(edge for span in spans for edge in span[:2]), len(line)]
        assert edges == sorted(edges)
