import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.execution.testing.frames import parse_stack_frames
from deskmate.execution.testing.frameworks import parse_test_command

PATHS = ["main.py", "src/app/util.py", "util.py", "index.js", "app/(shop)/my page.tsx", "src/lib.rs"]
PATHS += ["pkg/a_test.go", "src/com/a/Main.java", "src/com/b/Main.java", "a/x.c", "b/x.c"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'File "/ci/main.py", line 3, in f\nFile "C:\\me\\src\\app\\util.py", line 9',
            [("main.py", 3), ("src/app/util.py", 9)],
        ),
        ('File "/v/lib/python3.12/site-packages/app/util.py", line 2', [("src/app/util.py", 2)]),
        ('File "/v/site-packages/other/util.py", line 2\nFile "/usr/lib/python3.12/main.py", line 1', []),
        ("main.py:4: in f\nutil.py:7: ValueError", [("main.py", 4), ("util.py", 7)]),
        ("at f (/p/index.js:2:9)\nat file:///p/index.js:8:1", [("index.js", 8), ("index.js", 2)]),
        ("at /p/node_modules/a/index.js:1:1\nat /p/node_modules/@a/b/index.js:1:1\nat myindex.js:1", []),
        ("app/(shop)/my page.tsx(3,7): error TS2322", [("app/(shop)/my page.tsx", 3)]),
        ("at file:///p/app/(shop)/my%20page.tsx:5:1", [("app/(shop)/my page.tsx", 5)]),
        (" --> src/lib.rs:12:5\n at /rustc/1a/library/core/src/lib.rs:3:1", [("src/lib.rs", 12)]),
        ("    a_test.go:14: got 2", [("pkg/a_test.go", 14)]),
        ("at com.b.Main.run(Main.java:6)\nat org.junit.Main.run(Main.java:1)", [("src/com/b/Main.java", 6)]),
        ("[ERROR] /p/src/com/a/Main.java:[4,9] cannot find symbol", [("src/com/a/Main.java", 4)]),
        ("x.c:1:1: error\n../a/x.c:2:1: error", [("a/x.c", 2)]),
    ],
)
def test_stack_frames_are_resolved_to_project_paths(text, expected):
    assert parse_stack_frames(text, PATHS) == expected


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from(PATHS), st.integers(1, 10**6))
def test_a_frame_is_found_after_any_text(text, path, line):
    assert (path, line) in parse_stack_frames(f'{text}\n  File "/ci/{path}", line {line}', PATHS)


@pytest.mark.parametrize(
    ("command", "scripts", "framework"),
    [
        ("uv run pytest -q", {}, "pytest"),
        ("python manage.py test", {}, "unittest"),
        ("npm test", {"test": "NODE_ENV=test jest"}, "jest"),
        ("yarn test", {"test": "node --import tsx --test src/*.test.ts"}, "node"),
        ("npm test", {"test": "mocha", "pretest": "tsc"}, "other"),
        ("npm test", {"test": "tsc && vitest"}, "other"),
        ("cargo test", {}, "other"),
    ],
)
def test_the_framework_is_recognized_unless_a_step_would_be_skipped(command, scripts, framework):
    assert parse_test_command(command, json.dumps({"scripts": scripts}), True).framework == framework


def test_selected_files_replace_the_patterns_of_node_but_not_its_options():
    command = parse_test_command("node --import tsx --test 'src/*.ts'", "", False)
    assert command.build_shell_code(["a.ts", "b c.ts"]).endswith(" --import tsx --test ./a.ts './b c.ts'")
