import json

import pytest

from tests.support.fake_ollama import make_text_reply
from tests.support.repositories import GitRepository
from tests.support.waiting import wait_until
from tests.ui.helpers import get_visible_text, press_keys, type_text

COMMENTS = json.dumps({"comments": [{"file": "a.txt", "line": 1, "comment": "Buy tea"}]})


@pytest.mark.parametrize(("command", "reply"), [("/commit", "Buy tea"), ("/review", COMMENTS)])
async def test_a_git_command_opens_the_git_page(
    window, fake_ollama, project_root, monkeypatch, command, reply
):
    repository = GitRepository.create(project_root, monkeypatch)
    repository.commit_files({"a.txt": "milk\n"})
    repository.write_files({"a.txt": "tea\n"})
    fake_ollama.queue_replies(make_text_reply(reply))
    window.controller.chat.focus_prompt()
    type_text(f"{command} ")
    press_keys("Return")
    await wait_until(lambda: "Buy tea" in get_visible_text(window.controller.git))
    assert repository.list_subjects() == ["First"] and not window.controller.conversation.entries
