import pytest

from deskmate.syntax.check import find_new_syntax_error, find_syntax_error
from deskmate.syntax.parsers import get_parser_language, parse_source

# A file that parses, and the same file broken in its second line.
SAMPLES = {
    "a.py": ("x = 1\ny = (2)\n", "x = 1\ny = (2\n"),
    "b.py": ("def f():\n    return 1\n", "def f(): pass\nreturn 1\n"),
    "a.json": ('{"a": 1,\n"b": 2}', '{"a": 1,\n"b" 2}'),
    "tsconfig.json": ('{/* x */ "a": "//,]", // why\n"b": [2,],}', '{"a": 1, // why\n"b" 2}'),
    "a.toml": ("a = 1\nb = 2\n", "a = 1\na = 2\n"),
    "b.toml": ("a = 1\nb = [2]", "a = 1\nb = [2"),
    "a.yaml": ("a: !Ref b\n---\nc: !!python/name:x.y\n", "a: 1\nb: c: d\n"),
    "b.yml": ("é: 1\nb: 2\n", "é: 1\nb: é\x01\n"),
    "a.js": ("let a = 1;\nlet b = <i>2</i>;\n", "let a = 1;\nlet b = = 2;\n"),
    "a.ts": ("let a = 1;\nlet b = <number>a;\n", "let a = 1;\nlet b: = 2;\n"),
    "a.tsx": ("let a = 1;\nlet b: X = <i>2</i>;\n", "let a = 1;\nlet b = (2;\n"),
    "a.c": ("int a;\n#define B 1", "int a;\nint b = (1;\n"),
    "a.h": ("namespace n {\ntemplate <class T> class A { public: T x; }; }\n", "int a;\nint b = (1;\n"),
    "b.h": (
        '#ifdef __cplusplus\nextern "C" {\n#endif\nint f(void);\n#ifdef __cplusplus\n}\n#endif\n',
        "int a;\nint b = (1;\n",
    ),
    "a.cpp": ("int a;\nauto b = [](int x) { return x; };\n", "int a;\nint b = (1;\n"),
    "a.go": ("package a\nvar b = 1", "package a\nvar b = = 1\n"),
    "A.java": ("class A {\nint b = 1; }\n", "class A {\nint b = 1 }\n"),
    "a.rs": ("fn a() {}\nfn b() { let c = 1; }\n", "fn a() {}\nfn b() { let c = (1; }\n"),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_a_syntax_error_is_reported_with_its_line(path):
    good, bad = (text.encode() for text in SAMPLES[path])
    assert find_syntax_error(path, good) is None
    error = find_new_syntax_error(path, good, bad)
    assert error.startswith("line 2: ")
    assert "\n" not in error
    assert find_new_syntax_error(path, None, bad) == find_new_syntax_error(path, b"", bad) == error
    assert find_new_syntax_error(path, bad, bad + b"\n") is None


@pytest.mark.parametrize("path", ["a.py", "a.json", "a.toml", "a.yaml", "a.js"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bom_and_crlf_are_accepted(path, encoding):
    good, bad = (text.replace("\n", "\r\n").encode(encoding) for text in SAMPLES[path])
    assert find_new_syntax_error(path, None, good) is None
    assert find_new_syntax_error(path, good, bad).startswith("line 2: ")


def test_json_that_had_comments_before_is_not_reported():
    assert find_new_syntax_error("a.json", b'// note\n{"a": 1}', b'// note\n{"a": 2}') is None
    assert find_new_syntax_error("a.json", b'{"a": 1}', b'// note\n{"a": 2}')


def test_dubious_python_emits_no_warning(recwarn):
    assert find_syntax_error("a.py", b'x = "\\d"\nassert (x, 1)\nx is 1\n') is None
    assert not recwarn


@pytest.mark.parametrize("path", ["a.py", "a.json", "a.toml", "a.yaml", "a.js"])
def test_deep_nesting_does_not_raise(path):
    prefix = b"a = " if path == "a.toml" else b""
    error = find_syntax_error(path, prefix + b"[" * 20_000 + b"]" * 20_000)
    assert error is None or error.startswith("line 1: ")


def test_other_files_are_not_checked():
    assert find_syntax_error("a.txt", b"(((") is None
    assert find_syntax_error("a.py", b"\0\1\2(") is None
    assert get_parser_language("a.txt") is parse_source("a.txt", b"") is None
    assert parse_source("src/A.PY", b"x = 1").root_node.type == "module"
