import random

import pytest

from deskmate.changes.matching.rewrite import compute_write, replace_file_text
from deskmate.errors import DeskmateError
from deskmate.project.text import decode_text, split_lines


def make_functions(numbers):
    return "".join(f"def f{n}(x):\n    y = x + {n}\n    z = y * {n}\n    return z - {n}\n\n" for n in numbers)


MODULE = make_functions(range(40))


def apply_write(before, content, path="a.py"):
    return compute_write(path, None if before is None else before.encode(), content).data.decode()


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nx = 1\n```",
        "\n```\nx = 1\n```\n\n",
        "~~~python\nx = 1\n~~~\n",
        "```python\nx = 1\n",
        "x = 1\n```\n",
        "a.py\n```py\nx = 1\n```",
        "Sure! Here is the file:\n\n```python\nx = 1\n```\n\nIt sets x.",
    ],
)
def test_code_fence_is_removed(reply):
    assert apply_write(None, reply) == apply_write("x = 0\n", reply) == "x = 1\n"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.md", "```sh\nmake\n```\n"),
        ("a.md", "Run this:\n```sh\nmake\n```\n"),
        ("a.rst", "~~~~\nTitle\n~~~~\n"),
        ("a.py", '"""Use it so:\n```python\nf()\n```\n"""\n'),
        ("a.py", 'x = "a\\nb"'),
        ("a.py", "class A(Protocol):\n    def f(self) -> int:\n        ...\n"),
        ("a.yaml", "help: |\n  ```sh\n  make\n  ```\n"),
        ("a.yaml", "a: 1\n...\n"),
        ("a.patch", "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"),
        ("a.txt", "1: one\n2: two\n"),
        ("a.py", ""),
        ("ask.j2", "Answer in this form:\n```json\n{{ schema }}\n```\nBe brief.\n"),
        ("ask.j2", "```json\n{{ schema }}\n```\n"),
        ("ask.prompt", "Answer so:\n```\nx\n```\n"),
        ("a.md", "```markdown\n# Title\n```\n"),
        ("a.md", "Lines end in `\\n` here.\n"),
        ("a.js", "s.split(/\\n/)"),
        ("a.json", '{"a": "b\\nc"}'),
        ("a.sh", "printf 'a\\nb\\n'"),
        ("Makefile", "all: x\n  CC = gcc\n"),
    ],
)
def test_a_literal_new_file_is_written_unchanged(path, content):
    assert apply_write(None, content, path) == content


@pytest.mark.parametrize(
    ("path", "original", "expected"),
    [
        ("a.py", "# It's a tool\nx = 1\n", "# It's a tool\nx = 2\nprint(\"a\\nb\", 'c\\n')\n"),
        ("a.js", "// Tool\nlet x = 1;\n", "// Tool\nif (x) {\n\tf('\\n');\n}\n"),
        ("a.md", "# Title\n\nOld.\n", "# Title\n\nIt's new, and that's all.\n"),
        ("requirements.txt", "flask\nrequests\n", "flask\nrequests\nnumpy\n"),
    ],
)
def test_escaped_line_breaks_are_decoded_with_evidence_and_refused_without(path, original, expected):
    content = expected.replace("\n", "\\n")
    result = compute_write(path, original.encode(), content)
    assert result.data.decode() == expected
    assert "line breaks" in result.repairs[0]
    for unrelated in (None, "other\nlines\n"):
        with pytest.raises(DeskmateError, match="real line breaks"):
            apply_write(unrelated, content, path)


def test_an_escape_in_a_multiline_literal_is_not_decoded():
    with pytest.raises(DeskmateError, match="real line breaks"):
        apply_write("x = 1\n", 'x = 1\\ny = r"""a\\nb"""\\n')


def test_only_the_outer_fence_is_removed():
    inner = "# Use\n```sh\nmake\n```\n"
    assert apply_write(inner.replace("Use", "Usage"), f"````markdown\n{inner}````", "a.md") == inner
    code = '"""Use:\n```python\nf()\n```\n"""\n'
    assert apply_write(None, f"```python\n{code}```") == code


def test_other_wrappers_are_removed_or_refused():
    assert apply_write("a = 1\nb = 2\n", "1: a = 1\n2: b = 3\n") == "a = 1\nb = 3\n"
    assert apply_write(None, 'a = \\"x\\"\\nb = 2\\n') == 'a = "x"\nb = 2\n'
    assert apply_write(None, "all:\n    echo a\n", "Makefile") == "all:\n\techo a\n"
    for content in ["@@ -2 +2 @@\n-b = 2\n+b = 3\n", "```py\na = 1\n```\nThen:\n```sh\nrun\n```"]:
        with pytest.raises(DeskmateError):
            apply_write("a = 1\nb = 2\n", content)


@pytest.mark.parametrize(
    "note",
    [
        "# ... rest unchanged",
        "# The remaining functions stay the same",
        "// ... existing code ...",
        "/* other functions omitted */",
        "<!-- snip -->",
        "# f2 to f37 go here",
        "# el resto sigue igual",
        "# 其余代码保持不变",
        "#...",
        "...",
        "[…]",
        "(rest of the file as before)",
        "pass  # existing implementation",
        '"""Rest of the code unchanged."""',
        "# TODO: keep the rest of the functions",
        "# other functions removed for brevity",
    ],
)
@pytest.mark.parametrize("shape", ["{new}{note}\n", "{head}{note}\n\n{tail}", "{note}\n\n{tail}"])
def test_a_placeholder_in_any_wording_is_refused(note, shape):
    head, tail = make_functions(range(2)), make_functions(range(38, 40))
    content = shape.format(head=head, new=head.replace("z - 1", "z + 1"), note=note, tail=tail)
    with pytest.raises(DeskmateError, match="left out"):
        apply_write(MODULE, content)


@pytest.mark.parametrize("body", ["\n    ...", " ...", "\n    # same as before\n    pass"])
def test_bodies_left_out_beside_a_real_change_are_refused(body):
    with pytest.raises(DeskmateError, match="left out"):
        apply_write(make_functions(range(2)), f"def f0(x):{body}\n\ndef f1(x):\n    return 7\n")


@pytest.mark.parametrize(
    ("path", "line", "content"),
    [
        ("a.md", "Paragraph {}.\n", "Paragraph 0.\n\nThe rest of the document remains the same.\n"),
        ("a.md", "Absatz {}.\n", "Absatz 0.\n\n[Der Rest bleibt gleich]\n"),
        ("requirements.txt", "package{}\n", "package0\n# ... other packages unchanged\n"),
        ("a.json", '"key{}": 1,\n', '"key0": 2,\n"...": "..."\n'),
        ("a.js", "function f{0}() {{\n  a({0});\n  b({0});\n}}\n", "function f0() { /* unchanged */ }\n"),
    ],
)
def test_placeholders_in_other_kinds_of_file(path, line, content):
    with pytest.raises(DeskmateError, match="left out"):
        apply_write("".join(map(line.format, range(20))), content, path)


@pytest.mark.parametrize(
    "content",
    [
        make_functions(range(2)),
        "# Generic helpers\n\ndef f(x, n):\n    # other values are returned unchanged here\n    return x\n",
        make_functions(range(2)) + "# The other functions moved to helpers.py\n",
        make_functions(range(2)) + "# TODO: add tests\n",
        "".join(f"def f{n}(x):\n    ...\n\n" for n in range(40)),
        make_functions(range(38))
        + "".join(f"# {line}\n" for line in make_functions([38, 39]).strip().split("\n")),
        MODULE.replace("    return z - 3\n", "    # leave the rest unchanged\n    return z - 3\n"),
    ],
    ids=["shorter", "new", "moved", "todo", "stubs", "commented out", "remark"],
)
def test_a_complete_rewrite_is_written(content):
    assert apply_write(MODULE, content) == content


def test_a_file_that_already_held_such_a_comment_stays_editable():
    note = "# ... rest unchanged\n"
    assert apply_write(MODULE + note, make_functions([0]) + note) == make_functions([0]) + note


@pytest.mark.parametrize(
    ("data", "content", "expected"),
    [
        (b"a\r\nb\r\n", "a\nc", b"a\r\nc"),
        (b"a\nb", "a\r\nc\r\n", b"a\nc\n"),
        (b"a\nb", "a\nb\n", b"a\nb\n"),
        (b"a  \r\n\x0c\nb\n", "a\n\nc\n", b"a\r\n\nc\n"),
        (b"a  \nb\n", "a\nb\n", b"a\nb\n"),
        (b"# ol\xe9\nx=1\n", "# olé\nx=2\n", b"# ol\xe9\nx=2\n"),
        ("\ufeffa\n".encode("utf-16-be"), "é\n", "\ufeffé\n".encode("utf-16-be")),
        (b"a\n", "", b""),
        (None, "@echo off\r\nexit\r\n", b"@echo off\r\nexit\r\n"),
    ],
)
def test_content_is_literal_in_the_encoding_and_line_endings_of_the_file(data, content, expected):
    assert compute_write("a.txt", data, content).data == expected


def test_replace_file_text_repairs_nothing():
    assert (
        replace_file_text(b"a \r\nb\r\n", "```\na\n# ... rest unchanged")
        == b"```\r\na\r\n# ... rest unchanged"
    )
    assert replace_file_text(None, "é\n") == "é\n".encode()


def test_replace_file_text_keeps_each_untouched_lines_ending():
    rng = random.Random(5)
    for _ in range(300):
        lines = [f"line {n}" + rng.choice(["\n", "\r\n", "\r"]) for n in range(rng.randint(1, 9))]
        data = "".join(lines).encode()
        plain = split_lines(decode_text(data).lf_text)
        assert replace_file_text(data, "".join(plain)) == data
        at = rng.randrange(len(lines))
        plain[at : at + 1] = rng.choices(["new\n", "\n"], k=rng.randint(0, 3))
        result = replace_file_text(data, "".join(plain))
        assert decode_text(result).lf_text == "".join(plain)
        assert set(lines) - {lines[at]} <= set(split_lines(result.decode()))
