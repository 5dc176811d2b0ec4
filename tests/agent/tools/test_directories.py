"""Directories as tool arguments and as attachments."""

import pytest

from deskmate.agent.prompting.directory_excerpt import excerpt_directory
from deskmate.agent.prompting.tokens import count_tokens
from deskmate.agent.transcript.entries import Attachment
from deskmate.changes.history import History
from deskmate.changes.paths import directories
from deskmate.errors import DeskmateError
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.files import snapshot_directory, write_files
from tests.support.turns import get_results

FILES = {"pkg/a.py": "a = 1\n", "pkg/sub/b.bin": b"\0\1", "pkg/__pycache__/a.pyc": "c", "lib/x.py": ""}


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("delete_file", {}, {"pkg/a.py": "deleted", "pkg/sub/b.bin": "deleted"}),
        ("move_file", {"new_path": "core"}, {"core/a.py": "moved", "core/sub/b.bin": "moved"}),
        ("move_file", {"new_path": "lib/"}, {"lib/pkg/a.py": "moved", "lib/pkg/sub/b.bin": "moved"}),
    ],
)
async def test_each_file_becomes_a_pending_change(
    conversation, fake_ollama, project, db, name, arguments, expected
):
    write_files(project.root, FILES)
    before, workspace = snapshot_directory(project.root), conversation.workspace
    fake_ollama.queue_replies(make_tool_call_reply(name, path="pkg/", **arguments), make_text_reply("Done."))
    await conversation.send("Continue")
    assert "pkg/__pycache__/" in get_results(conversation)[0].card.warning
    assert {path: change.kind for path, change in workspace.revision.changes.items()} == expected
    assert snapshot_directory(project.root) == before
    decision = await conversation.accept(workspace.revision)
    assert [file.name for file in (project.root / "pkg").iterdir()] == ["__pycache__"]
    History(project, db).undo(decision.accepted_set)
    assert snapshot_directory(project.root) == before


def test_pending_changes_move_with_their_directory(workspace, project_root):
    write_files(project_root, FILES)
    workspace.edit("pkg/a.py", "1", "2")
    workspace.write("pkg/new.py", "n = 1\n")
    workspace.move_directory("pkg", "core")
    workspace.move_directory("core", "final")
    assert sorted(workspace.revision.changes) == ["final/a.py", "final/new.py", "final/sub/b.bin"]
    assert workspace.read_text("final/a.py") == "a = 2\n"


@pytest.mark.parametrize(
    ("extra_files", "target", "message"),
    [
        ({"pkg/.env": "A=1"}, "core", "secrets"),
        ({"pkg/sub/.git/HEAD": ""}, "core", "git repository"),
        ({f"pkg/{index}": "" for index in range(6)}, "core", "more than 5 files"),
        ({}, "pkg/sub/new", "into itself"),
        ({}, "lib", "already exists"),
        ({}, "lib/x.py", "is a file"),
    ],
)
def test_refused_move_changes_nothing(workspace, project_root, monkeypatch, extra_files, target, message):
    monkeypatch.setattr(directories, "MAX_DIRECTORY_FILES", 5)
    write_files(project_root, FILES | extra_files)
    with pytest.raises(DeskmateError, match=message):
        workspace.move_directory("pkg", target)
    assert not workspace.revision


def test_root_and_directory_with_a_link_are_not_deleted(workspace, project_root):
    write_files(project_root, FILES)
    (project_root / "pkg/link").symlink_to("../lib")
    for path, message in (
        (".", "project root"),
        ("pkg", "symbolic link"),
        ("pkg/link", "is a link"),
        ("pkg/link/", "is a link"),
    ):
        with pytest.raises(DeskmateError, match=message):
            workspace.delete_directory(path)
    assert not workspace.revision


async def test_attached_directory_withholds_secrets(conversation, fake_ollama, project_root):
    token = "ghp_" + "aB3dE6gH9" * 4
    write_files(project_root, FILES | {"pkg/.env": "HIDDEN=1", "pkg/key.py": f"t = '{token}'"})
    conversation.workspace.write("pkg/new.py", "pending = 1\n")
    fake_ollama.queue_replies(make_text_reply("Done."))
    await conversation.send("Explain", [Attachment("pkg/")])
    message, notice = conversation.entries[:2]
    assert all(text in message.context for text in ("a = 1", "pending = 1", "pkg/sub/b.bin"))
    assert not any(text in message.context for text in ("HIDDEN", token, "a.pyc"))
    assert "pkg/.env, pkg/key.py" in notice.text


@pytest.mark.parametrize("max_tokens", [60, 300, 1000])
def test_attached_directory_fits_the_budget(workspace, project_root, max_tokens):
    write_files(project_root, {f"pkg/{index}.py": "value = 1\n" * index for index in range(1, 60)})
    excerpt, included = excerpt_directory(workspace, "pkg", max_tokens)
    assert count_tokens(excerpt.for_model) <= max_tokens
    assert f"{len(included)} of 59 files" in excerpt.warning
