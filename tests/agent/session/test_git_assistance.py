import json
import shutil

import pytest

from deskmate.agent.prompting.tokens import count_tokens
from deskmate.agent.session.git_assistance import (
    draft_commit_message,
    draft_uncommitted_message,
    review_uncommitted,
)
from deskmate.agent.session.services import ProjectServices
from deskmate.changes.uncommitted import read_uncommitted
from deskmate.errors import DeskmateError
from tests.support.fake_ollama import FakeOllama, make_text_reply
from tests.support.fake_openai import FakeOpenAI
from tests.support.repositories import GitRepository, make_numbered_text

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def repository(project_root, monkeypatch):
    repository = GitRepository.create(project_root, monkeypatch)
    files = {"a.py": make_numbered_text(), ".env": "PASSWORD=old\n", "config.py": f"token = '{TOKEN}'\n"}
    repository.commit_files(files, "feat(core): add numbers")
    repository.write_files({"a.py": make_numbered_text(line_3="third", line_20="twentieth")})
    return repository


def make_review_reply(*comments):
    items = [dict(zip(("file", "line", "comment"), comment, strict=True)) for comment in comments]
    return make_text_reply(json.dumps({"comments": items}))


def get_prompt(server):
    return "\n".join(message["content"] for message in server.requests[-1]["messages"])


@pytest.mark.parametrize(("server_type", "dialect"), [(FakeOllama, "guided"), (FakeOpenAI, "native")])
async def test_draft_and_review_on_each_provider(repository, project, db, server_type, dialect):
    with server_type() as server:
        services = ProjectServices(project, db, host=server.url + "/v1" * (server_type is FakeOpenAI))
        services.dialect_override = dialect
        server.queue_replies(
            make_text_reply(' "fix(core): name two lines"\nMore'),
            make_review_reply(
                ("a.py", 20, "Off by\none."), ("a.py", 10, "Unchanged."), ("a.py", 99, "Absent.")
            ),
        )
        try:
            assert await draft_uncommitted_message(services) == "fix(core): name two lines"
            assert "feat(core): add numbers" in get_prompt(server)
            assert count_tokens(get_prompt(server)) < 120
            review = await review_uncommitted(services)
        finally:
            await services.aclose()
        assert "-line 20\n20 +twentieth" in get_prompt(server)
    assert (review.comments, review.dropped_count) == ((("a.py", 20, "Off by one."),), 2)
    assert "- `a.py:20` Off by one." in review.format_markdown()
    assert repository.list_subjects() == ["feat(core): add numbers"]


async def test_only_selected_hunks_and_no_secrets_are_sent(repository, services, fake_ollama):
    repository.run_git("mv", ".env", "settings.txt")
    repository.write_files({"config.py": "token = None\n", "id_rsa": "private\n", "vault": "plaintext\n"})
    repository.write_files({".git/info/attributes": "vault filter=crypt\n"})
    repository.run_git("config", "filter.crypt.clean", "cat")
    changes = read_uncommitted(services.project)
    selection = {path: file.all_parts for path, file in changes.files.items()} | {"a.py": frozenset({1})}
    fake_ollama.queue_replies(make_text_reply("Subject"))
    draft = await draft_commit_message(services, changes, selection, lambda _: None)
    prompt = get_prompt(fake_ollama)
    assert "twentieth" in prompt
    assert not any(text in prompt for text in ("third", "PASSWORD", "token", "private", "plaintext"))
    assert draft.omissions == "Withheld from the model: config.py, id_rsa, settings.txt, vault."


async def test_large_diff_stays_in_budget_and_reports_omissions(repository, services, fake_ollama):
    repository.write_files({f"file_{number}.py": make_numbered_text() * 10 for number in range(100)})
    fake_ollama.queue_replies(make_review_reply())
    review = await review_uncommitted(services)
    assert count_tokens(get_prompt(fake_ollama)) < 1100
    assert "more files)" in get_prompt(fake_ollama)
    assert "Not read in full" in review.format_summary()


async def test_clean_repository_needs_no_request(repository, services, fake_ollama):
    repository.run_git("checkout", "--", ".")
    with pytest.raises(DeskmateError, match="no uncommitted changes"):
        await review_uncommitted(services)
    assert fake_ollama.requests == []
