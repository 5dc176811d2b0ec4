import os

import pytest

from deskmate import DeskmateError
from deskmate.agent.session.slash_commands import expand_command, list_commands
from deskmate.agent.transcript.entries import Attachment, UserMessage
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import get_prompt_text

COMMAND = "---\ndescription: Tidy a file\nargument-hint: [file] [line]\n---\nTidy $ARGUMENTS, café.\n"


def write_file(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def find_command(project, name):
    return next(command for command in list_commands(project) if command.name == name)


@pytest.mark.parametrize(
    "text",
    [
        "/home/x/a.py:3: error: oops",
        "/fix/a.py is wrong",
        "/test.py fails",
        "/tmp",
        "/login returns 500",
        " /fix it",
        "// a comment",
        "/* a comment */",
        "/",
    ],
)
def test_other_text_that_starts_with_a_slash_is_a_message(project, text):
    assert expand_command(UserMessage(text), project) == UserMessage(text)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("/fxi the bug", "Did you mean /fix"),
        ("/zzz", "There are: /fix"),
        ("/commit", "only as a new message"),
    ],
)
async def test_an_invalid_command_raises_and_stores_nothing(conversation, fake_ollama, text, error):
    with pytest.raises(DeskmateError, match=error):
        await conversation.send(text)
    assert not conversation.entries and not fake_ollama.requests


@pytest.mark.parametrize(
    ("message", "action", "mode"),
    [
        (UserMessage("/fix"), "fix tests", "edit"),
        (UserMessage("/FIX\nthe rounding", mode="plan"), "fix tests", "plan"),
        (UserMessage("/test", (Attachment("a.py"),)), "run tests", "edit"),
        (UserMessage("/test", (Attachment("a.py", 1, 4),)), "write tests", "edit"),
        (UserMessage("/test parse"), "write tests", "edit"),
        (UserMessage("/explain"), "overview", "ask"),
        (UserMessage("/explain parse", mode="plan"), "question", "ask"),
    ],
)
def test_built_in_commands_select_an_action(project, message, action, mode):
    expanded = expand_command(message, project)
    assert (expanded.action, expanded.mode, expanded.text) == (action, mode, message.text)


def test_no_command_leaves_ask_mode(project, home):
    write_file(home / "commands/tidy.md", "---\nmode: edit\n---\nTidy")
    assert expand_command(UserMessage("/tidy", mode="ask"), project).mode == "ask"
    with pytest.raises(DeskmateError, match="not allowed in ask mode"):
        expand_command(UserMessage("/fix", mode="ask"), project)


@pytest.mark.parametrize(
    "content",
    [
        COMMAND,
        COMMAND.replace("\n", "\r\n").encode("utf-8-sig"),
        COMMAND.encode("utf-16"),
        "\n" + COMMAND.replace("---\n", "--- \n").replace("description", "Description"),
        COMMAND.replace("Tidy a file", ">\n  Tidy\n  a file").rstrip(),
        COMMAND.replace("Tidy a file", '"Tidy a file"\nallowed-tools:\n- Bash'),
    ],
)
def test_a_file_is_read_as_people_save_it(project, home, content):
    write_file(home / "commands/Tidy.MD", content)
    command = find_command(project, "tidy")
    assert (command.description, command.argument_hint) == ("Tidy a file", "[file] [line]")
    assert (
        expand_command(UserMessage(r"/tidy a\1 $ARGUMENTS"), project).request == r"Tidy a\1 $ARGUMENTS, café."
    )


async def test_a_project_skill_is_text_and_costs_no_tokens_until_used(
    conversation, fake_ollama, project_root
):
    text = "---\ndescription: Use when: releasing\n---\nBump it. !`touch ran` @a.txt"
    write_file(project_root / ".agents/skills/release/SKILL.md", text)
    write_file(project_root / "a.txt", "unattached")
    fake_ollama.default = make_text_reply("Yes.")
    await conversation.send("Hello")
    await conversation.send("/release 2.0")
    first, second = map(get_prompt_text, fake_ollama.requests)
    assert "Bump" not in first and "releasing" not in second and "unattached" not in second
    assert "Bump it. !`touch ran`" in second and second.endswith("release/.\n\n2.0")
    assert conversation.entries[2].text == "/release 2.0" and not (project_root / "ran").exists()
    assert find_command(conversation.services.project, "release").description == "Use when: releasing"


def test_a_project_replaces_neither_built_in_commands_nor_the_users(project, project_root, home):
    write_file(home / "commands/git/pr.md", "Mine")
    write_file(project_root / ".deskmate/commands/git/pr.md", "Theirs")
    write_file(project_root / ".deskmate/commands/fix.md", "Theirs")
    assert expand_command(UserMessage("/git:pr"), project).request == "Mine"
    assert "Theirs" not in expand_command(UserMessage("/fix"), project).request
    assert [command.name for command in list_commands(project)][5:] == ["git:pr"]


def test_unusable_project_files_give_an_error_without_their_content(project, project_root, tmp_path):
    directory = project_root / ".deskmate/commands"
    write_file(directory / "empty.md", "---\ndescription: x\n---\n")
    write_file(directory / "large.md", "private " * 20_000)
    write_file(directory / "mode.md", "---\nmode: read\n---\nText")
    write_file(tmp_path / "outside/SKILL.md", "private")
    write_file(project_root / ".env", "KEY=private")
    (directory / "secret.md").symlink_to(project_root / ".env")
    write_file(project_root / ".git/config", "private")
    (directory / "config.md").symlink_to(project_root / ".git/config")
    (directory / "outside.md").symlink_to(tmp_path / "outside/SKILL.md")
    (project_root / ".deskmate/skills").mkdir()
    (project_root / ".deskmate/skills/linked").symlink_to(tmp_path / "outside")
    os.mkfifo(directory / "pipe.md")
    commands = list_commands(project)[5:]
    assert len(commands) == 8 and "private" not in repr(commands)
    for command in commands:
        with pytest.raises(DeskmateError, match="cannot be loaded"):
            expand_command(UserMessage(f"/{command.name}"), project)
