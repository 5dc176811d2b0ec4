"""No route to the model carries a secret that the user has not allowed."""

import json

import pytest

from deskmate.agent.transcript.entries import Attachment
from deskmate.agent.transcript.events import RunDecision
from deskmate.project.root import SecretFileError
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.fake_secrets import make_service_account_key, make_token
from tests.support.turns import get_results, record_events

MARKER = "confidential-marker"
SECRET_FILES = {
    ".env copy": "A=1",
    "prod.tfvars.json": "{}",
    "secrets.dev.yml": "a: 1",
    "shop-4f2a1c.json": make_service_account_key(),
    "AGENTS.md": f"Deploy with {make_token()}",
}


@pytest.fixture(autouse=True)
def secret_files(project_root):
    for path, content in SECRET_FILES.items():
        (project_root / path).write_text(f"{content}\nwalrus {MARKER}\n")
    (project_root / ".env.example").write_text("walrus=public-marker\n")


@pytest.mark.parametrize("path", SECRET_FILES)
async def test_file_tools_attachments_and_the_overview(conversation, fake_ollama, path):
    record_events(conversation, grant=False)
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path=path),
        make_tool_call_reply("edit_file", path=path, old="walrus confidential", new="x"),
        make_tool_call_reply("move_file", path=path, new_path="plain.txt"),
        make_tool_call_reply("search_code", query="walrus"),
        make_text_reply("Done."),
    )
    await conversation.send("Go", [Attachment(path)])
    assert [result.ok for result in get_results(conversation)] == [False, False, False, True]
    sent = json.dumps(fake_ollama.requests)
    assert "public-marker" in sent and MARKER not in sent


async def test_runs(conversation, fake_ollama):
    record_events(conversation, run_decision=RunDecision(True))
    fake_ollama.queue_replies(
        make_tool_call_reply("run_code", language="shell", code="cat * .env*"), make_text_reply("Done.")
    )
    await conversation.send("Go")
    sent = json.dumps(fake_ollama.requests)
    assert "public-marker" in sent and MARKER not in sent


def test_a_pending_copy_of_an_allowed_secret_is_withheld(workspace):
    workspace.project.allowed_secrets.add("shop-4f2a1c.json")
    workspace.move("shop-4f2a1c.json", "plain.txt")
    with pytest.raises(SecretFileError):
        workspace.read_text("plain.txt")
