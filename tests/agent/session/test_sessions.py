import json

import pytest

from deskmate.agent.transcript.entries import Notice, UserMessage
from deskmate.agent.transcript.export import export_session
from deskmate.storage.sessions import SessionLockedError
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_entries, get_prompt_text, record_events

NEW_FILE = make_tool_call_reply("write_file", path="a.txt", content="one\n")


async def reopen_conversation(conversation):
    await conversation.aclose()
    return await conversation.services.open_conversation(conversation.assistant, conversation.id)


async def test_reopening_restores_entries_plan_and_pending_changes(conversation, fake_ollama):
    record_events(conversation)
    fake_ollama.queue_replies(
        NEW_FILE
        + make_tool_call_reply("search_code", query="one")
        + make_tool_call_reply("run_code", language="python", code="1"),
        make_tool_call_reply("update_plan", tasks=[{"title": "Look", "status": "done"}]),
        make_text_reply("Done \0."),
    )
    await conversation.send("NUL \0 and a lone \ud800")
    reopened = await reopen_conversation(conversation)
    assert reopened.entries == conversation.entries and reopened.plan[0].title == "Look"
    assert reopened.workspace.read_text("a.txt") == "one\n"


async def test_an_open_session_cannot_be_opened_twice(services, conversation):
    with pytest.raises(SessionLockedError):
        await services.open_conversation(conversation.assistant, conversation.id)


@pytest.mark.parametrize("body", ["{not json", '{"kind": "other"}', "[]", b"\xff\xfe"])
async def test_a_corrupt_message_does_not_affect_other_entries(conversation, fake_ollama, db, body):
    fake_ollama.queue_replies(NEW_FILE, make_text_reply("Done."), make_text_reply("Still here."))
    await conversation.send("Go")
    with db.write() as connection:
        connection.execute("UPDATE message SET body = ? WHERE id = ?", (body, conversation.entries[1].id))
    reopened = await reopen_conversation(conversation)
    assert isinstance(reopened.entries[1], Notice) and reopened.entries[-1].text == "Done."
    assert (await reopened.send("Hello?")).text == "Still here."


async def test_resend_branches_and_changes_no_file(conversation, fake_ollama, project_root):
    fake_ollama.queue_replies(
        NEW_FILE,
        make_tool_call_reply("write_file", path="b.txt", content="b"),
        make_text_reply("Done."),
        make_text_reply("Other."),
    )
    await conversation.send("First try")
    await conversation.accept(conversation.workspace.revision, {"a.txt": None})
    first = conversation.entries[0]
    await conversation.resend(first, "Second try")
    assert "First try" not in get_prompt_text(fake_ollama.requests[-1])
    assert [file.name for file in project_root.iterdir()] == ["a.txt"] and not conversation.workspace.revision
    assert conversation.get_sibling_ids(first) == [first.id, conversation.entries[0].id]
    await conversation.switch_to(first.id)
    assert [*conversation.workspace.revision.changes] == ["b.txt"]
    assert (await reopen_conversation(conversation)).entries[0] == first


async def test_a_fork_starts_from_its_messages_changes(services, conversation, fake_ollama):
    fake_ollama.queue_replies(
        NEW_FILE,
        make_text_reply("One."),
        make_tool_call_reply("write_file", path="a.txt", content="two\n"),
        make_text_reply("Two."),
    )
    await conversation.send("one")
    answer = conversation.entries[-1]
    await conversation.send("two")
    fork = await services.open_conversation(conversation.assistant, await conversation.fork(answer))
    assert [message.text for message in get_entries(fork, UserMessage)] == ["one"]
    assert (fork.workspace.read_text("a.txt"), conversation.workspace.read_text("a.txt")) == (
        "one\n",
        "two\n",
    )


async def test_an_unused_session_is_not_kept(conversation, db):
    await conversation.aclose()
    assert not db.read("SELECT * FROM session")


async def test_exports_keep_text_as_text(conversation, fake_ollama, db):
    from markdown_it import MarkdownIt

    image = "<img src=x> ![](y.png)"
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path=image),
        make_text_reply(image),
        make_text_reply("```\nopen"),
        make_text_reply("**Bold**"),
    )
    for text in (f"{image}\n```", "two", "three"):
        await conversation.send(text)
    page = MarkdownIt("commonmark").render(export_session(db, conversation.id, "markdown"))
    assert "<img" not in page and "<strong>Bold</strong>" in page
    exported = json.loads(export_session(db, conversation.id, "json"))
    assert exported["entries"][0]["text"] == f"{image}\n```"
