"""The names that a task's `check` and `setup` can use. The runner executes this text before theirs."""

import ast
import importlib
import os
import re
import subprocess
import sys  # noqa: F401

ANSWER, DIFF = os.environ["ANSWER"], os.environ["DIFF"]
ADDED = [line[1:] for line in DIFF.splitlines() if line[:1] == "+" and line[:4] != "+++ "]
REMOVED = [line[1:] for line in DIFF.splitlines() if line[:1] == "-" and line[:4] != "--- "]


def text(path):
    with open(path, encoding="utf-8") as file:
        return file.read()


def swap(path, old, new):
    before = text(path)
    assert old in before
    with open(path, "w", encoding="utf-8") as file:
        file.write(before.replace(old, new, 1))


def node(script):
    subprocess.run(["node", "-e", "const assert = require('assert');" + script], check=True)


def read_original(path):
    return subprocess.check_output(["git", "show", f"HEAD:{path}"], encoding="utf-8")


def remove_whitespace(source):
    return re.sub(r"\s+", "", source)


def compact_source(source):
    """Remove C-style comments and whitespace."""
    return remove_whitespace(re.sub(r"/\*.*?\*/|(?<!:)//[^\n]*", "", source, flags=re.S))


def assert_raises(error_type, function, *args, **kwargs):
    """Return the exception."""
    try:
        function(*args, **kwargs)
    except error_type as error:
        return error
    raise AssertionError(f"{error_type.__name__} was not raised")


def assert_only_changed(path, *names):
    """Require every original Python statement outside the definitions `names`, and their docstrings."""

    def generate_keys(body, prefix=""):
        for statement in body:
            target = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
            name = getattr(statement, "name", target)
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            if is_import or prefix + name in (*names, "__all__"):
                if isinstance(statement, ast.FunctionDef) and ast.get_docstring(statement):
                    yield prefix + name, "docstring"
            elif isinstance(statement, ast.ClassDef):
                yield from generate_keys(statement.body, f"{prefix}{name}.")
            else:
                yield prefix + name, ast.dump(statement)

    before, after = ({*generate_keys(ast.parse(read(path)).body)} for read in (read_original, text))
    assert before <= after, f"also changed {sorted(name for name, _ in before - after)}"


def assert_lines_preserved(path, *excluded_spans):
    """Require the original lines in order, except in each span from a start text to an end text."""
    before = read_original(path)
    for start, end in excluded_spans:
        index = before.index(start)
        before = before[:index] + "\n" + before[before.index(end, index) :]
    lines = (remove_whitespace(line).rstrip(",") for line in text(path).splitlines())
    for line in filter(str.strip, before.splitlines()):
        assert remove_whitespace(line).rstrip(",") in lines, f"missing line: {line.strip()}"


def read_compact_code(path, source=None):
    """Return the code without comments and whitespace. The file must parse, unless it is C with macros."""
    import tree_sitter

    suffix = path.rpartition(".")[2]
    language = {"js": "javascript", "ts": "typescript", "rs": "rust"}.get(suffix, suffix)
    module = importlib.import_module(f"tree_sitter_{language}")
    grammar = module.language_typescript() if suffix == "ts" else module.language()
    data = bytearray((text(path) if source is None else source).encode())
    root = tree_sitter.Parser(tree_sitter.Language(grammar)).parse(bytes(data)).root_node
    assert source is not None or suffix == "c" or not root.has_error, "syntax error"
    stack = [root]
    while stack:
        if (current := stack.pop()).type.endswith("comment"):
            data[current.start_byte : current.end_byte] = b" " * (current.end_byte - current.start_byte)
        else:
            stack += current.children
    return remove_whitespace(data.decode())


def get_code_between(path, start, end=None):
    """Return the compact code between `start` and `end`. The code outside them must be unchanged."""
    before, after = read_compact_code(path, read_original(path)), read_compact_code(path)
    start_index = before.index(start) + len(start)
    suffix = before[before.index(end, start_index) :] if end else ""
    assert after.startswith(before[:start_index]) and after.endswith(suffix), "changed other code"
    return after[start_index : len(after) - len(suffix)]


def list_insertions(path):
    """Return each text whose insertion into the original compact code gives the current one."""
    before, after = read_compact_code(path, read_original(path)), read_compact_code(path)
    length = len(after) - len(before)
    insertions = [
        after[index : index + length]
        for index in range(len(before) + 1)
        if length > 0 and after[:index] + after[index + length :] == before
    ]
    assert insertions, "the change is not a single insertion"
    return insertions
