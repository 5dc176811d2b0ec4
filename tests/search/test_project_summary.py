import pytest

from deskmate.search.project_summary import summarize_project

NPM = '{"scripts": {"test": "jest"}}'


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"README.md": "Run `python3 -m unittest -v`.", "pytest.ini": ""}, "python3 -m unittest -v"),
        ({"README.md": "```\r\n$ uv run pytest -q  # all\r\n```", "Makefile": "test:\n"}, "uv run pytest -q"),
        ({"README.md": "pytest is a framework.\nmake test data first", "go.mod": ""}, "go test ./..."),
        ({"README.md": "`pytest`", "AGENTS.md": "Use `./run-tests.sh`."}, "./run-tests.sh"),
        ({"Makefile": "all:\ncheck: all\n", "package.json": NPM}, "make check"),
        ({"package.json": NPM}, "npm test"),
        ({"package.json": "\ufeff" + NPM, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, None),
        ({"package.json": "[not json", "a.test.js": "require('node:test')"}, "node --test"),
        ({"package.json": NPM, "a.py": "", "pyproject.toml": "[tool.pytest]"}, "python -m pytest"),
        ({"package.json": NPM, "a.ts": "", "b.ts": "", "test_a.py": ""}, "npm test"),
        ({"tests/test_a.py": "import unittest"}, "python -m unittest discover -s tests"),
        ({"tests/test_a.py": "import unittest", "tests/__init__.py": ""}, "python -m unittest"),
        ({"tests/test_a.py": "def test_a(): ..."}, "python -m pytest"),
        ({"manage.py": ""}, "python manage.py test"),
        ({"pom.xml": ""}, "mvn test"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw test"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"a.py": ""}, None),
    ],
)  # fmt: skip
def test_the_test_command_comes_from_the_project(write, workspace, files, command):
    write(files)
    assert summarize_project(workspace).test_command == command


def test_a_small_project_is_listed_whole_with_pending_changes(write, workspace):
    write({"app/a.py": "", "app/old.py": "", "key.pem": "", "out/x.js": "", ".gitignore": "out"})
    workspace.delete("app/old.py")
    workspace.write("app/new.py", "x = 1\n")
    workspace.write("AGENTS.md", "Use tabs.\n")
    assert summarize_project(workspace).as_text() == (
        "Languages: python\nFiles: app/ (a.py new.py) AGENTS.md\nInstructions from AGENTS.md:\nUse tabs."
    )


def test_a_big_project_stays_short(write, workspace):
    write({f"package{a}/module{b}/file.go": "" for a in range(60) for b in range(5)})
    write({"AGENTS.md": "A rule.\n" * 5000})
    facts = summarize_project(workspace)
    assert facts.layout.startswith("package0/") and len(facts.layout) < 330
    assert facts.instructions.endswith("(AGENTS.md goes on after line 500; read it for the rest.)")


def test_instructions_are_not_read_through_a_link_to_a_secret(write, project_root, workspace):
    write({".env": "hunter2"})
    (project_root / "AGENTS.md").symlink_to(".env")
    assert summarize_project(workspace).as_text() == "Files: none yet"
