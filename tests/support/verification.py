"""A small project with one failing test."""

from tests.support.replies import make_text_reply, make_tool_call_reply

SOURCE = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
FIXED = SOURCE.replace("a - b", "a + b")
BROKEN = SOURCE.replace("a * 2", "a * 3")
TESTS = """from calc import add, double


def test_add():
    assert add(11, 22) == 33


def test_double():
    assert double(4) == 8
"""
FILES = {"calc.py": SOURCE, "test_calc.py": TESTS}


def queue_write(fake_ollama, content, path="calc.py"):
    call = make_tool_call_reply("write_file", path=path, content=content)
    fake_ollama.queue_replies(call, make_text_reply("Done."))
