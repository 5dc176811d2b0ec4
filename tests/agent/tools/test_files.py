"""What the file tools tell the model and the user about paths, encodings, notebooks and instructions."""

import pytest

from deskmate.agent.transcript.entries import Attachment, Compaction
from deskmate.agent.transcript.events import PermissionRequested
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.files import write_files
from tests.support.notebooks import SOURCES, format_notebook, make_cell, make_notebook
from tests.support.turns import get_prompt_text, get_results, record_events

RULE = "Indent with two spaces. " * 10 + "WEB-RULE"


@pytest.fixture
def call_tool(conversation, fake_ollama):
    async def call(name, **arguments):
        fake_ollama.queue_replies(make_tool_call_reply(name, **arguments), make_text_reply("Done."))
        await conversation.send("Continue")
        return get_results(conversation)[-1]

    return call


@pytest.mark.parametrize(
    ("existing", "new", "expected"),
    [
        ("手册/CLI用法.md", "手册/CLI 用法.md", "手册/CLI用法.md"),
        ("README.md", "Readme.md", "README.md"),
        ("cafe\u0301.txt", "caf\u00e9.txt", "cafe\u0301.txt"),
        ("a b.txt", "a\u00a0b.txt", "a b.txt"),
        ("Docs/a.md", "docs/b.md", "Docs/"),
        ("My Docs/x/a.md", "mydocs/x/A.md", "My Docs/x/a.md"),
        ("docs/a.md", "docs/b.md", None),
        ("cafe.txt", "caf\u00e9.txt", None),
    ],
)
@pytest.mark.parametrize("is_move", [False, True])
async def test_near_duplicate_path_is_named(
    conversation, call_tool, project_root, existing, new, expected, is_move
):
    write_files(project_root, {existing: "a\n", "source.txt": "b\n"})
    if is_move:
        result = await call_tool("move_file", path="source.txt", new_path=new)
    else:
        result = await call_tool("write_file", path=new, content="b\n")
    assert conversation.workspace.revision.changes[new].similar_path == expected
    for text in (result.text, result.card.warning):
        assert f"Near-duplicate of {expected} " in text if expected else "duplicate" not in text


def test_pending_files_count_as_near_duplicates_and_removed_files_do_not(workspace, project_root):
    write_files(project_root, {"Docs/a.md": "a\n"})
    assert workspace.move("Docs/a.md", "docs/A.md").similar_path is None
    assert workspace.write("docs/a.md", "b\n").similar_path == "docs/A.md"
    workspace.reject(workspace.revision, {"docs/A.md": None})
    assert workspace.revision.changes["docs/a.md"].similar_path == "Docs/a.md"


async def test_guessed_encoding_is_named(call_tool, project_root):
    (project_root / "a.txt").write_bytes("Un café très chaud, s'il vous plaît.".encode("cp1252"))
    result = await call_tool("read_file", path="a.txt")
    assert "guessed as " in result.text and "guessed as " in result.card.warning


async def test_notebook_is_searched_as_cell_source(call_tool, project_root):
    large_cell = make_cell("plot()", 9) | {"outputs": [{"data": {"image/png": "A" * 3_000_000}}]}
    (project_root / "a.ipynb").write_bytes(format_notebook([large_cell, make_cell('revenue = "x"', 1)]))
    result = await call_tool("search_code", query="revenue")
    assert 'revenue = "x"' in result.text and result.card.places[0].line == 4
    (project_root / "b.ipynb").write_bytes(make_notebook(SOURCES))
    text = (await call_tool("read_file", path="b.ipynb")).text
    assert "# %% [code]\nb = 2\n" in text and "result" not in text


@pytest.fixture
def web(project_root):
    files = {"web/AGENTS.md": RULE, "web/src/AGENTS.md": "SRC-RULE", "web/src/a.js": "a\n", "web/b.js": "b\n"}
    write_files(project_root, files | {"website/c.js": "c\n"})


async def test_directory_instructions_are_sent_once_and_after_compaction(
    conversation, call_tool, fake_ollama, web
):
    assert "RULE" not in (await call_tool("read_file", path="website/c.js")).text
    result = await call_tool("read_file", path="web/src/a.js")
    assert result.text.index("WEB-RULE") < result.text.index("SRC-RULE")
    await call_tool("read_file", path="web/b.js")
    assert get_prompt_text(fake_ollama.requests[-1]).count("WEB-RULE") == 1
    await conversation.record(Compaction("Compacted.", conversation.entries[-1].id))
    assert "WEB-RULE" in (await call_tool("edit_file", path="web/b.js", old="b", new="c")).text
    assert get_prompt_text(fake_ollama.requests[-1]).count("WEB-RULE") == 1


@pytest.mark.parametrize("paths", [["web/b.js", "web/src/a.js"], ["web"], ["web/AGENTS.md", "web/b.js"]])
async def test_directory_instructions_are_sent_with_attachments(
    conversation, call_tool, fake_ollama, web, paths
):
    fake_ollama.queue_replies(make_text_reply("Done."))
    await conversation.send("Look", attachments=[Attachment(path) for path in paths])
    assert get_prompt_text(fake_ollama.requests[-1]).count("WEB-RULE") == 1
    await call_tool("read_file", path="web/b.js")
    assert get_prompt_text(fake_ollama.requests[-1]).count("WEB-RULE") == 1


async def test_long_directory_instructions_are_truncated_and_sent_once(call_tool, project_root, web):
    write_files(project_root, {"web/AGENTS.md": f"{RULE}\n" * 500, "web/b.js": "b = 1\n" * 50_000})
    assert "web/AGENTS.md continues" in (await call_tool("read_file", path="web/b.js")).text
    assert "WEB-RULE" not in (await call_tool("read_file", path="web/b.js", start=5, end=6)).text


async def test_instructions_in_an_ignored_directory_are_not_sent(call_tool, project_root, web):
    write_files(project_root, {".gitignore": "web/\n"})
    assert (await call_tool("read_file", path="web/b.js")).text == "b"


async def test_writing_secret_content_asks_for_no_permission(conversation, call_tool):
    events = record_events(conversation)
    key = (
        "-----BEGIN "
        + "PRIVATE KEY-----\n"
        + "MIIEvQIBADANBgkqhkiG9w0B" * 3
        + "\n-----END PRIVATE KEY-----\n"
    )
    assert (await call_tool("write_file", path="fixture.txt", content=key)).ok
    assert not any(isinstance(event, PermissionRequested) for event in events)
