import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.llm.parsing.special_tokens import (
    StreamUnescaper,
    escape_special_tokens,
    unescape_special_tokens,
)

MARKERS = ["<|im_end|>", "<\uff5cUser\uff5c>", "<end_of_turn>", "<turn|>", "</s>", "[/INST]", "[img-12]"]
texts = st.lists(st.sampled_from([*MARKERS, "<", "[", "\u200b", "|", "a", "\n"])).map("".join)


@settings(derandomize=True, deadline=None)
@given(texts, st.integers(1, 5))
def test_escaping_is_complete_and_reversible_in_any_chunks(text, size):
    safe = escape_special_tokens(text)
    assert not any(marker in safe for marker in MARKERS)
    assert unescape_special_tokens({"a": [safe, 1]}) == {"a": [text, 1]}
    stream = StreamUnescaper()
    assert "".join(stream.unescape_chunk(safe[i : i + size]) for i in range(0, len(safe), size)) == text


@pytest.mark.parametrize("code", ["a[0] < b", "<div><span>", "x <| f |> g", "List<String>", "[link](url)"])
def test_ordinary_code_is_not_escaped(code):
    assert escape_special_tokens(code) == code
