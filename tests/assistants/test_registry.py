import os
import py_compile
import subprocess
import sys

import pytest

from deskmate.assistants.registry import UntrustedAssistantError, find_assistant, list_assistants
from deskmate.errors import DeskmateError
from deskmate.project.root import Project

GOOD = 'from deskmate import Assistant\nassistant = Assistant(description="Mine.")\n'


def write_assistant(directory, name, text):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(text)
    return directory / name


@pytest.fixture
def assistants_directory(project_root):
    return project_root / ".deskmate/assistants"


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def marker_source(marker):
    return f"import pathlib\npathlib.Path({str(marker)!r}).touch()\n{GOOD}"


def test_every_built_in_loads_under_its_name(project, db):
    names = [listing.name for listing in list_assistants(project, db)]
    assert [find_assistant(name, project, db).name for name in names] == [
        "code",
        "interpreter",
        "records",
        "todo",
    ]


def test_a_users_file_is_listed_without_running_and_loads(home, project, db, marker_source, marker):
    write_assistant(home / "assistants", "mine.py", marker_source)
    assert list_assistants(project, db)[-1].description == "Mine."
    assert not marker.exists()
    assert find_assistant("mine", project, db).name == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ndef (", "Line 2: invalid syntax"),
        ("import sys\nsys.exit(3)", "Line 2: it exits"),
        ("\n\nimport no_such_module", "Line 3: ModuleNotFoundError"),
        ("assistant = 3", "defines no assistant"),
        ("x = '\0'", "null bytes"),
        (
            "from deskmate import *\nimport deskmate\nassistant = deskmate.Assistant('x', state=dict)",
            "state=dict",
        ),
        (
            "from deskmate import Assistant\ndef f(a: 'Nope'): ...\nassistant = Assistant('x', tools=[f])",
            "of f",
        ),
    ],
)
def test_an_invalid_file_raises_a_load_error(home, project, db, text, message):
    write_assistant(home / "assistants", "broken.py", text)
    assert "broken" in [listing.name for listing in list_assistants(project, db)]
    with pytest.raises(DeskmateError, match=message):
        find_assistant("broken", project, db)


def test_a_name_cannot_be_a_path(home, project, db, marker_source, marker):
    write_assistant(home, "outside.py", marker_source)
    (home / "assistants").mkdir()
    with pytest.raises(DeskmateError, match="There are: code"):
        find_assistant("../outside", project, db)
    assert not marker.exists()


def test_a_projects_file_runs_only_while_its_bytes_are_trusted(
    assistants_directory, project, db, marker_source, marker
):
    file = write_assistant(assistants_directory, "mine.py", marker_source)
    assert not list_assistants(project, db)[-1].is_trusted
    with pytest.raises(UntrustedAssistantError):
        find_assistant("mine", project, db, confirm_trust=lambda untrusted: False)
    assert not marker.exists()
    find_assistant("mine", project, db, confirm_trust=lambda untrusted: untrusted.source == marker_source)
    assert marker.exists() and find_assistant("mine", project, db).description == "Mine."
    file.write_text(marker_source + " ")
    with pytest.raises(UntrustedAssistantError):
        find_assistant("mine", project, db)


def test_trust_is_for_one_project(assistants_directory, project, db, tmp_path):
    write_assistant(assistants_directory, "mine.py", GOOD)
    find_assistant("mine", project, db, confirm_trust=lambda _: True)
    write_assistant(tmp_path / "other/.deskmate/assistants", "mine.py", GOOD)
    with pytest.raises(UntrustedAssistantError):
        find_assistant("mine", Project(tmp_path / "other"), db)


def test_the_displayed_source_is_the_executed_source(
    assistants_directory, project, db, marker_source, marker
):
    file = write_assistant(assistants_directory, "mine.py", marker_source)
    py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    file.write_text(GOOD)
    find_assistant("mine", project, db, confirm_trust=lambda _: bool(file.write_text(marker_source)))
    assert not marker.exists()


@pytest.mark.parametrize(
    "line",
    ["import helper", "from . import helper", "import os, sys; sys.path.append(os.path.dirname(__file__))"],
)
def test_a_trusted_file_cannot_import_sibling_files(
    assistants_directory, project, db, marker_source, marker, line
):
    write_assistant(assistants_directory, "helper.py", marker_source)
    write_assistant(assistants_directory, "mine.py", f"{line}\n{GOOD}")
    with pytest.raises(DeskmateError, match="Line 1"):
        find_assistant("mine", project, db, confirm_trust=lambda _: True)
    assert not marker.exists()


def test_links_and_pipes_are_refused(assistants_directory, project_root, project, db):
    assistants_directory.mkdir(parents=True)
    (assistants_directory / "linked.py").symlink_to(write_assistant(project_root, "real.py", GOOD))
    os.mkfifo(assistants_directory / "pipe.py")
    assert [listing.is_trusted for listing in list_assistants(project, db)[-2:]] == [False, False]
    for name in ("linked", "pipe"):
        with pytest.raises(DeskmateError, match=r"is a (link|device)"):
            find_assistant(name, project, db, confirm_trust=lambda _: True)


def test_a_project_cannot_shadow_an_assistant(assistants_directory, project, db, marker_source, marker):
    for name in ("code", "todo"):
        write_assistant(assistants_directory, f"{name}.py", marker_source)
        find_assistant(name, project, db, confirm_trust=lambda _: True)
    assert not marker.exists()


def test_yes_never_trusts(assistants_directory, project_root, marker_source, marker, fake_ollama):
    write_assistant(assistants_directory, "mine.py", marker_source)
    command = [sys.executable, "-m", "deskmate", "run", "--yes", "--assistant", "mine", "hi"]
    done = subprocess.run(command, cwd=project_root, input="y\n", capture_output=True, text=True)
    assert done.returncode == 1 and "not trusted" in done.stderr and not marker.exists()
