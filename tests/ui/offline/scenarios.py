"""The main workflow in the real window, without network access. test_namespaces.py runs these."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fake_ollama import FakeOllama, make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    click_button,
    get_visible_text,
    reopen_window,
    send_prompt,
    wait_until_idle,
    write_files,
)

CLONE_NEWNET = 0x40000000


def run_ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def start_remote_server():
    """A namespace is per thread, and a socket stays in the namespace where it was created."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    run_ip(f"link add far type veth peer name near netns {os.getpid()}")
    run_ip("address add 192.168.77.2/24 dev far", "link set far up")
    return FakeOllama("192.168.77.2")


@pytest.fixture
def fake_ollama(request, monkeypatch):
    assert not subprocess.check_output(["ip", "route"]), "only for a namespace of its own"
    run_ip("link set lo up")
    if "local_network" in request.node.name:
        with ThreadPoolExecutor(1) as thread:
            server = thread.submit(start_remote_server).result()
        run_ip("address add 192.168.77.1/24 dev near", "link set near up")
    else:
        server = FakeOllama()
    with server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


async def run_main_workflow(windows, window, fake_ollama, project_root):
    write_files(project_root, {"price.py": "def price():\n    return 41\n"})
    fake_ollama.queue_replies(
        make_tool_call_reply("search_code", query="price"),
        make_tool_call_reply("edit_file", path="price.py", old="41", new="6 * 707"),
        make_tool_call_reply("run_code", language="python", code="import price; print(price.price())"),
        make_text_reply("The price is right."),
    )
    await send_prompt(window, "Fix the price")
    await wait_until(lambda: "import price" in get_visible_text(window.controller.chat), 60)
    await click_button(window.controller.chat, "Run")
    await wait_until(lambda: "The price is right." in get_visible_text(window.controller.chat), 60)
    await wait_until_idle(window)
    search_output, _, run_output = (
        request["messages"][-1]["content"] for request in fake_ollama.requests[1:]
    )
    assert "price.py" in search_output
    assert "4242" in run_output

    window = await reopen_window(windows, window)
    assert "41" in (project_root / "price.py").read_text()
    await click_button(window.controller.review, "Accept all")
    await wait_until(lambda: "6 * 707" in (project_root / "price.py").read_text())
    return get_visible_text(window.statusBar())


async def test_with_only_loopback(windows, window, fake_ollama, project_root):
    assert "On this computer" in await run_main_workflow(windows, window, fake_ollama, project_root)


async def test_with_a_host_on_the_local_network(windows, window, fake_ollama, project_root):
    assert "Your code is sent to 192.168.77.2" in await run_main_workflow(
        windows, window, fake_ollama, project_root
    )
