"""Moved projects, a corrupt database and syntax errors, through the real command line."""

import shutil
import subprocess

import pytest

from deskmate.assistants.code import assistant
from deskmate.changes.history import History
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings, save_encoding
from deskmate.project.root import Project
from deskmate.storage.sessions import Sessions
from deskmate.storage.settings import Settings
from tests.commands.test_run import RUN, parse_events, run_deskmate
from tests.storage.test_recovery import get_root_page, zero_page
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text

ORIGINAL = "def get_total():\n    return sum([1])\n"
REPAIRED = ORIGINAL.replace("[1]", "[1, 2]")
VALID_EDIT = make_tool_call_reply("edit_file", path="total.py", old="[1]", new="[1, 2]")
BREAKING_EDIT = make_tool_call_reply("edit_file", path="total.py", old="[1]", new="[1, 2")
GUIDED_ASSISTANT = """
from deskmate import Assistant

async def guide(turn):
    await turn.propose("total.py", "def get_total():\\n    return sum([1, 2)\\n")
    await turn.answer("Done.")

assistant = Assistant("Breaks a file.", guide=guide)
"""


@pytest.fixture(autouse=True)
def source_file(project_root, fake_ollama, monkeypatch):
    monkeypatch.chdir(project_root.parent)
    (project_root / "total.py").write_text(ORIGINAL)
    return project_root / "total.py"


@pytest.fixture
def session_id(fake_ollama, project_root):
    """A session with one pending change."""
    fake_ollama.queue_replies(VALID_EDIT, make_text_reply("Done."))
    return parse_events(run_deskmate(*RUN, "--project", project_root, "--json", "Add 2"))[0]["session"]


def test_apply_reattaches_a_renamed_project_without_its_grants(session_id, project_root, db):
    portable = {"checks": ["true"], "state:todo": {"items": [1]}, "environment": str(project_root / ".venv")}
    grants = {"allowed_secrets": [".env"], "remote_embeddings": True, "trusted:a.py": "digest"}
    for key, value in (portable | grants).items():
        Settings(db, str(project_root)).set(key, value)
    save_encoding(project_root, "legacy.txt", "cp850")
    renamed = project_root.rename(project_root.with_name("renamed"))
    (unrelated := project_root.with_name("unrelated")).mkdir()
    assert "--project" in run_deskmate("sessions", "apply", session_id).stderr
    assert run_deskmate("sessions", "apply", session_id, "--project", unrelated).returncode == 1

    assert run_deskmate("sessions", "apply", session_id, "--project", renamed).returncode == 0
    assert (renamed / "total.py").read_text() == REPAIRED and not project_root.exists()
    assert [info.id for info in Sessions(db).list(renamed)] == [session_id]
    assert load_encodings(renamed) == {"legacy.txt": "cp850"}
    settings = Settings(db, str(renamed))
    assert {key: settings.get(key) for key in portable} == portable | {"environment": str(renamed / ".venv")}
    assert [settings.get(key) for key in grants] == [None] * 3

    renamed = renamed.rename(project_root.with_name("renamed again"))
    run_deskmate(*RUN, "--session", session_id, "--project", renamed, "Hello")
    history = History(Project(renamed), db)
    history.undo(history.list_sets()[0].id)
    assert (renamed / "total.py").read_text() == ORIGINAL


def test_another_project_is_refused_while_the_original_exists(session_id, project_root, source_file):
    other = shutil.copytree(project_root, project_root.with_name("other"))
    for command in (["sessions", "apply", session_id], [*RUN, "Go", "--session", session_id]):
        result = run_deskmate(*command, "--yes", "--project", other)
        assert result.returncode == 1 and "belongs to the project" in result.stderr
    assert source_file.read_text() == (other / "total.py").read_text() == ORIGINAL


@pytest.mark.parametrize("table", ["session", "setting"])
def test_a_run_continues_after_a_page_is_zeroed(session_id, fake_ollama, home, source_file, table):
    zero_page(path := home / "deskmate.sqlite3", get_root_page(path, table))
    fake_ollama.queue_replies(make_text_reply("Still here."))
    result = run_deskmate(*RUN, "--session", session_id, "--yes", "Go on")
    [backup] = home.glob("*.damaged-*")
    assert (result.returncode, result.stdout) == (0, "Still here.\n") and str(backup) in result.stderr
    assert "Add 2" in get_prompt_text(fake_ollama.requests[-1]) and source_file.read_text() == REPAIRED


def test_a_page_zeroed_during_the_turn_is_recovered(session_id, fake_ollama, home, project_root, source_file):
    def corrupt_database(_request):
        zero_page(home / "deskmate.sqlite3", root_page)
        return VALID_EDIT

    root_page = get_root_page(home / "deskmate.sqlite3", "accepted")
    fake_ollama.queue_replies(corrupt_database, make_text_reply("Done."))
    result = run_deskmate(*RUN, "--project", project_root, "--yes", "Add 2")
    assert result.returncode == 0 and ".damaged-" in result.stderr and source_file.read_text() == REPAIRED


def test_yes_asks_for_a_syntax_repair(fake_ollama, project_root, source_file):
    repair = make_tool_call_reply("edit_file", path="total.py", old="2)", new="2])")
    fake_ollama.queue_replies(BREAKING_EDIT, make_text_reply("Done."), repair, make_text_reply("Repaired."))
    result = run_deskmate(*RUN, "--project", project_root, "--yes", "Add 2")
    assert result.stdout == "Repaired.\n\nNot tested: the project has no tests; no new diagnostics.\n"
    assert result.returncode == 0 and source_file.read_text() == REPAIRED
    assert "break the syntax of total.py (line 2" in fake_ollama.requests[2]["messages"][-1]["content"]


def test_yes_leaves_broken_syntax_pending_until_it_is_applied(fake_ollama, project_root, source_file):
    fake_ollama.queue_replies(BREAKING_EDIT, *[make_text_reply("Done.")] * 3)
    result = run_deskmate(*RUN, "--project", project_root, "--yes", "--json", "Add 2")
    first, *_, changes, last = parse_events(result)
    assert (result.returncode, changes["applied"], last["event"]) == (1, False, "failed")
    assert source_file.read_text() == ORIGINAL
    assert run_deskmate("sessions", "apply", first["session"], "--yes").returncode == 0
    assert "[1, 2)" in source_file.read_text()


def test_yes_writes_a_file_that_did_not_parse_before(fake_ollama, project_root, source_file):
    source_file.write_text(ORIGINAL + "def (\n")
    fake_ollama.queue_replies(VALID_EDIT, make_text_reply("Done."))
    assert run_deskmate(*RUN, "--project", project_root, "--yes", "Add 2").returncode == 0
    assert source_file.read_text() == REPAIRED + "def (\n"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [(f"```python\n{REPAIRED}```", REPAIRED), ("```python\npass\n```", ORIGINAL), ("Done", ORIGINAL)],
)
def test_guided_repair_is_written_only_if_it_keeps_the_code(fake_ollama, home, project_root, reply, expected):
    (home / "assistants").mkdir()
    (home / "assistants" / "breaker.py").write_text(GUIDED_ASSISTANT)
    fake_ollama.queue_replies(make_text_reply(reply), make_text_reply(reply))
    result = run_deskmate(
        *RUN, "--project", project_root, "--assistant", "breaker", "--dialect", "guided", "--yes", "Go"
    )
    assert "syntax error" in get_prompt_text(fake_ollama.requests[0])
    assert (result.returncode, (project_root / "total.py").read_text()) == (
        int(expected == ORIGINAL),
        expected,
    )


def test_the_library_does_not_accept_broken_syntax(fake_ollama, project_root, source_file):
    fake_ollama.queue_replies(BREAKING_EDIT, *[make_text_reply("Done.")] * 3)
    with pytest.raises(DeskmateError, match=r"break the syntax of total\.py"):
        assistant("Add 2", project=project_root, model="test", approve=True)
    assert len(fake_ollama.requests) == 4 and source_file.read_text() == ORIGINAL


def test_the_json_patch_of_a_legacy_file_applies(fake_ollama, project_root):
    original = "Voilà, déjà très élevé, à côté\nx = 1\n".encode("cp1252")
    (project_root / "a.txt").write_bytes(original)
    fake_ollama.queue_replies(
        make_tool_call_reply("edit_file", path="a.txt", old="x = 1", new="x = 2"), make_text_reply("Done.")
    )
    patch = parse_events(run_deskmate(*RUN, "--project", project_root, "--json", "Go"))[-2]["patch"]
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project_root, check=True)
    assert (project_root / "a.txt").read_bytes() == original.replace(b"1", b"2")
