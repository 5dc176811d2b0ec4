from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.ui.chat.markdown.segmenter import PROSE_LIMIT, Code, Prose, Segmenter


def split_segments(text, size=None):
    segmenter = Segmenter()
    size = size or len(text) or 1
    for start in range(0, len(text), size):
        segmenter.feed(text[start : start + size])
    segmenter.finish()
    return [segment for segment in segmenter.segments if segment != Prose()]


def test_code_is_split_from_prose():
    assert split_segments("Try:\n```python title=a\nx = 1\n```\nDone.") == [
        Prose("Try:\n"),
        Code("python", "x = 1\n", closed=True),
        Prose("Done.\n"),
    ]


def test_longer_fence_contains_shorter_fence():
    assert split_segments("````md\n```\na\n```\n````") == [Code("md", "```\na\n```\n", closed=True)]


def test_code_in_a_list_item_loses_the_items_indent():
    assert split_segments("1. Run:\n    ```sh\n    if a; then\n      b\n    fi\n    ```\n    It works.\n")[
        1:
    ] == [
        Code("sh", "if a; then\n  b\nfi\n", closed=True),
        Prose("It works.\n"),
    ]


def test_inline_code_in_triple_backticks_opens_no_block():
    assert split_segments("```a``` and b") == [Prose("```a``` and b\n")]


def test_partial_fence_is_hidden():
    segmenter = Segmenter()
    segmenter.feed("Hi\n```pyt")
    assert segmenter.tail == ""
    segmenter.feed("hon\nx =")
    assert segmenter.tail == "x ="


def test_split_list_continues_numbering():
    first, second, *_ = split_segments("1. an item of some length\n" * 300)
    assert second.text.startswith(f"{first.text.count(chr(10)) + 1}. ")


def test_split_table_repeats_header():
    head = "| a | b |\n|---|---|\n"
    segments = split_segments(head + "| one | two |\n" * 500)
    assert len(segments) > 2
    assert all(segment.text.startswith(head) for segment in segments)
    assert sum(segment.text.count("one") for segment in segments) == 500


def test_overlong_line_is_split_in_prose_only():
    line = "x" * 50_000
    assert max(len(segment.text) for segment in split_segments(line)) <= 2 * PROSE_LIMIT
    assert split_segments(f"```\n{line}\n```", size=999) == [Code("", line + "\n", closed=True)]


FRAGMENTS = ["```", "~~~", "py", "\n", "\r\n", "\n\n", "  ", "- ", "1. ", "|a|\n|-|\n", "word " * 40, "`"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join), st.integers(1, 30))
def test_result_is_independent_of_chunking(text, size):
    assert split_segments(text, size) == split_segments(text)
