"""Project-wide text search and replacement."""

import json
import random
import re
import subprocess
import threading

import pytest

from deskmate.errors import DeskmateError
from deskmate.search.text import search as search_module
from deskmate.search.text.query import TextQuery
from deskmate.search.text.ripgrep import SearchCancelledError
from deskmate.search.text.search import TextSearch
from tests.support.files import write_files
from tests.support.notebooks import make_notebook

TEXT = "Le café est fermé aujourd'hui.\nNous préférons le thé à côté du café\n\ncafé crème, s'il vous plaît\n"


def find_files(workspace, pattern, **options):
    search = TextSearch(workspace.project, workspace.revision, TextQuery(pattern, **options))
    return search, sorted((file for batch in search.find_matches() for file in batch), key=lambda f: f.path)


def find_matches(workspace, pattern, **options):
    _, files = find_files(workspace, pattern, **options)
    return [(file.path, match.line, match.text) for file in files for match in file.matches]


def replace_all(workspace, pattern, template, **options):
    search, files = find_files(workspace, pattern, **options)
    return workspace.set_texts(search.create_rewrites(files, template), "Replace")


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("foo", {}, ["Foo", "foo", "foo"]),
        ("Foo", {"match_case": True}, ["Foo"]),
        ("foo", {"whole_word": True}, ["Foo", "foo"]),
        ("(a.b) -", {}, ["(a.b) -"]),
        ("-x", {}, ["-x"]),
        (r"f\w+d$", {"is_regex": True}, ["food"]),
        ("ÉTÉ", {}, ["été"]),
        ("e\u0301te\u0301", {}, ["été"]),
        ("no\u00ebl", {}, ["noe\u0308l"]),
        (r"\bfoo\b|\\b", {"is_regex": True}, ["Foo", "foo"]),
    ],
)
def test_options(workspace, project_root, pattern, options, expected):
    write_files(
        project_root, {"a.txt": "Foo food\nfoo(a.b) -x été (aXb) - noe\u0308l", "b.png": b"\x89PNG\0\0\1foo"}
    )
    assert [text for _, _, text in find_matches(workspace, pattern, **options)] == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encoding_and_line_endings_are_transparent(workspace, project_root, encoding, newline):
    write_files(project_root, {"a.txt": TEXT.replace("\n", newline).encode(encoding)})
    matches = find_matches(workspace, "^café|café$|^Le", is_regex=True)
    assert matches == [("a.txt", 1, "Le"), ("a.txt", 2, "café"), ("a.txt", 4, "café")]
    assert not replace_all(workspace, "(caf)(é)$", r"$2\n\1_", is_regex=True)
    expected = TEXT.replace("café\n", "é\ncaf_\n").replace("\n", newline).encode(encoding)
    assert workspace.read("a.txt").data == expected


def test_replacement_preserves_mixed_line_endings(workspace, project_root):
    data = b"a x\r\nx\nb x\nx\r\nc\r\nx"
    write_files(project_root, {"a.txt": data})
    replace_all(workspace, "x", r"$1\n")
    assert workspace.read("a.txt").data == data.replace(b"x", rb"$1\n")


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ("*.py", "", ["a.py", "src/b.py", "src/tests/c.py"]),
        ("src", "tests/", ["src/b.py", "src/d.ts"]),
        ("*.{ts,md}, ./a.py", "", ["a.py", "src/d.ts"]),
        ("src/*.py", "", ["src/b.py"]),
    ],
)
def test_globs(workspace, project_root, include, exclude, expected):
    write_files(project_root, dict.fromkeys(["a.py", "src/b.py", "src/tests/c.py", "src/d.ts"], "x"))
    assert [match[0] for match in find_matches(workspace, "x", include=include, exclude=exclude)] == expected


@pytest.mark.parametrize("is_repository", [False, True])
def test_searched_files_are_those_of_the_project(workspace, project_root, tmp_path, is_repository):
    paths = ["out/a", "out/tracked", ".github/b", "node_modules/c", "env/pyvenv.cfg", "d", "new\nline"]
    write_files(project_root, dict.fromkeys(paths, "needle") | {".gitignore": "out/", ".ignore": "d"})
    write_files(tmp_path, {"outside": "needle", ".gitignore": "*"})
    (project_root / "link").symlink_to(tmp_path / "outside")
    if is_repository:
        subprocess.run(["git", "init", "-q"], cwd=project_root, check=True)
        subprocess.run(["git", "add", "-f", "out/tracked", "link"], cwd=project_root, check=True)
    expected = [".github/b", "d", "new\nline", *["out/tracked"] * is_repository]
    assert [match[0] for match in find_matches(workspace, "needle")] == expected


def test_pending_changes_replace_the_disk(workspace, project_root):
    write_files(project_root, dict.fromkeys(["edited", "deleted", "moved"], "needle\n"))
    workspace.set_text("edited", "\nneedle\n")
    workspace.delete("deleted")
    workspace.move("moved", "target")
    workspace.write("created", "needle")
    assert [match[:2] for match in find_matches(workspace, "needle")] == [
        ("created", 1),
        ("edited", 2),
        ("target", 1),
    ]


def test_notebook_is_searched_as_cell_source(workspace, project_root):
    write_files(project_root, {"a.ipynb": make_notebook(['print("old")'])})
    replace_all(workspace, '("old")', '("new")')
    assert "".join(json.loads(workspace.read("a.ipynb").data)["cells"][0]["source"]) == 'print("new")'


def test_replacement_skips_secret_changed_and_unencodable_files(workspace, project_root):
    files = {".env": "le=1", "key.txt": "le ghp_" + "aB3dE6gH9" * 4, "changed": "le", "plain": "le"}
    write_files(project_root, files | {"legacy": TEXT.encode("cp1252")})
    search, found = find_files(workspace, "le", is_regex=True)
    write_files(project_root, {"changed": "le le", "unlisted": "le"})
    skipped = workspace.set_texts(search.create_rewrites(found, "日"), "Replace")
    assert sorted(skipped) == [".env", "changed", "key.txt", "legacy"]
    assert list(workspace.revision.changes) == ["plain"]


def test_invalid_pattern_is_reported(workspace):
    with pytest.raises(DeskmateError, match="unclosed group"):
        find_files(workspace, "(a", is_regex=True)


def test_match_limit(workspace, project_root, monkeypatch):
    monkeypatch.setattr(search_module, "MAX_MATCHES", 4)
    write_files(project_root, {"a": "x x y", "b": "x x y y y y"})
    assert not find_files(workspace, "x")[0].is_truncated
    search, files = find_files(workspace, "y")
    assert search.is_truncated
    assert sum(len(file.matches) for file in files) == 4


def test_pathological_patterns_finish_or_are_cancellable(workspace, project_root):
    write_files(project_root, {"a": "A" * 2_000_000 + "\n"})
    assert not find_matches(workspace, "(A+)+B", is_regex=True)
    quadratic = TextQuery(".*[^A-Z]|[A-Z]", is_regex=True, match_case=True)
    search = TextSearch(workspace.project, workspace.revision, quadratic)
    threading.Timer(0.1, search.cancel).start()
    with pytest.raises(SearchCancelledError):
        list(search.find_matches())


@pytest.mark.parametrize("pattern", ["(a+)", "(é|b)a?", r"\b(\w)", "(a)$", "^(.)", "(b) +"])
def test_replacement_agrees_with_python(workspace, project_root, pattern):
    generator = random.Random(pattern)
    texts = {f"{index}.txt": "".join(generator.choices("ab é😀\n", k=40)) for index in range(15)}
    write_files(project_root, texts)
    assert not replace_all(workspace, pattern, "<$1x$$>", is_regex=True)
    for path, text in texts.items():
        assert workspace.read(path).data.decode() == re.sub(pattern, r"<\1x$>", text, flags=re.MULTILINE)
