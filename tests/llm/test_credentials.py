"""Credentials for a host behind a proxy."""

import base64
import logging
import subprocess
import sys
from contextlib import aclosing

import pytest

from deskmate import Assistant
from deskmate.agent.transcript.export import export_session
from deskmate.llm.errors import AuthenticationError, ModelError
from deskmate.llm.providers.ollama import OllamaProvider
from tests.support.fake_ollama import FakeOllama, make_error_reply, make_text_reply

SECRET = "s3cret"


def encode_basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def add_userinfo(url, userinfo):
    return url.replace("://", f"://{userinfo}@")


@pytest.mark.parametrize(
    ("userinfo", "header"),
    [
        ("ann:s3cret", encode_basic("ann:s3cret")),
        ("a%40b:s3cret%2F%3A%C3%A9", encode_basic("a@b:s3cret/:é")),
        ("ann:s3cret@#?:é", encode_basic("ann:s3cret@#?:é")),
        (":s3cret%2F=", "Bearer s3cret/="),
        ("s3cret", "Bearer s3cret"),
    ],
)
async def test_credentials_are_sent_and_not_displayed(fake_ollama, monkeypatch, userinfo, header):
    fake_ollama.authorization = header
    monkeypatch.setenv("OLLAMA_API_KEY", "cloud")
    host = add_userinfo(fake_ollama.url, userinfo)
    for address in host, host.removeprefix("http://"), OllamaProvider(host).build_host_setting():
        async with aclosing(OllamaProvider(address)) as ollama:
            assert len(await ollama.list_chat_models()) == 2
            assert ollama.url == fake_ollama.url
            assert SECRET not in repr(vars(ollama))


async def test_credentials_in_the_environment_go_to_their_host_only(fake_ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", add_userinfo(fake_ollama.url, f":{SECRET}"))
    with FakeOllama() as other:
        for host in None, other.url:
            async with aclosing(OllamaProvider(host)) as ollama:
                await ollama.ping_server()
    assert [headers.get("authorization") for *_, headers in fake_ollama.log + other.log] == [
        f"Bearer {SECRET}",
        None,
    ]


@pytest.mark.parametrize(
    "address",
    [
        "ftp://a:s3cret@box",
        "a:s3cret@box:port",
        "a:s3/cret@box",
        "a:s3cret@",
        ":s3cret%0A@box",
        "a:s3://@box",
    ],
)
def test_an_invalid_address_is_reported_without_its_credentials(address):
    with pytest.raises(ModelError) as caught:
        OllamaProvider(address)
    assert "s3" not in str(caught.value)


@pytest.mark.parametrize("status", [401, 403])
async def test_refused_access_is_translate_errors(ollama, fake_ollama, status):
    fake_ollama.overrides["/api/version"] = make_error_reply(status, "<html>")
    with pytest.raises(AuthenticationError, match=rf"HTTP {status}.*USER:PASSWORD"):
        await ollama.ping_server()


async def test_the_session_the_log_and_the_export_contain_no_credentials(
    services, conversation, fake_ollama, db, caplog
):
    caplog.set_level(logging.DEBUG)
    header = encode_basic(f"ann:{SECRET}")
    await services.set_host(add_userinfo(fake_ollama.url, f"ann:{SECRET}"))
    fake_ollama.queue_replies(
        make_text_reply("Hello."), make_error_reply(502, f"upstream failed for {SECRET} with {header}")
    )
    await conversation.send("Hi")
    assert "upstream failed" in (await conversation.send("Again")).text
    await services.set_host(None)
    tables = [row["name"] for row in db.read("SELECT name FROM sqlite_schema WHERE type = 'table'")]
    stored = [tuple(row) for table in tables for row in db.read(f'SELECT * FROM "{table}"')]
    output = f"{stored}{caplog.text}{export_session(db, conversation.id, 'json')}"
    assert SECRET not in output and header.split()[1] not in output


async def test_confirming_the_displayed_url_keeps_the_credentials(services, fake_ollama):
    host = add_userinfo(fake_ollama.url, f":{SECRET}")
    await services.set_host(host)
    await services.set_host(services.provider.url)
    assert services.settings.get("host") == host


async def test_the_library_accepts_credentials(fake_ollama, project_root):
    fake_ollama.authorization = f"Bearer {SECRET}"
    fake_ollama.queue_replies(make_text_reply("Hello."))
    host = add_userinfo(fake_ollama.url, f":{SECRET}")
    chat = Assistant("Greeter").chat(host=host, model="test", project=project_root)
    assert await chat.send("Hi") == "Hello."
    assert SECRET not in repr(chat)


@pytest.mark.parametrize(("password", "expected"), [(SECRET, "Hello."), (f"wrong-{SECRET}", "HTTP 401")])
def test_the_command_line_accepts_credentials(fake_ollama, project_root, password, expected):
    fake_ollama.authorization = encode_basic(f"ann:{SECRET}")
    fake_ollama.queue_replies(make_text_reply("Hello."))
    host = add_userinfo(fake_ollama.url, f"ann:{password}")
    command = [sys.executable, "-m", "deskmate", "run", "--model", "test", "--host", host, "Hi"]
    result = subprocess.run(
        command, cwd=project_root, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert expected in result.stdout + result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_setup_saves_the_credentials_and_doctor_hides_them(fake_ollama):
    fake_ollama.authorization = f"Bearer {SECRET}"
    host = add_userinfo(fake_ollama.url, f":{SECRET}")
    for arguments in ["setup", "--yes", "--host", host], ["doctor"]:
        command = [sys.executable, "-m", "deskmate", *arguments]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        output = result.stdout + result.stderr
        assert fake_ollama.url in output and "HTTP 401" not in output and SECRET not in output
