"""Every file, socket and listener that these tests try to reach is one that they have set up."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from deskmate.execution.sandbox import landlock
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.spec import CodeRun
from deskmate.project.root import Project
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("mode", ["sandbox"], indirect=True)

CONNECT = """
import socket
try:
    socket.socket(socket.{}).connect({!r})
    print("connected")
except OSError:
    print("refused")
"""


@pytest.fixture
def visible(tmp_path, monkeypatch):
    """A host directory that the sandbox shows, since it is on PATH."""
    project_root = Path(tempfile.mkdtemp())  # short enough for a socket's path
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{project_root}")
    yield project_root
    shutil.rmtree(project_root)


async def test_it_runs_at_the_real_path_as_the_same_user(session, project_root):
    assert session.runner.plan_run(CodeRun("shell", "")).isolated
    assert await session.get_output("pwd -P; id -u") == f"{project_root}\n{os.getuid()}"
    assert "CapEff:\t0000000000000000" in await session.get_output("cat /proc/self/status")


async def test_the_rest_of_the_disk_is_read_only(session, visible):
    (visible / "note").write_text("readable")
    result = await session.run(f"cat {visible}/note; echo x > {visible}/note; touch {visible}/new")
    assert "readable" in result.output
    assert "is read-only" in result.report
    assert [file.read_text() for file in visible.iterdir()] == ["readable"]
    mounts = dict(line.split()[1:4:2] for line in (await session.get_output("cat /proc/mounts")).splitlines())
    assert all(mounts[place].startswith("ro") for place in ("/", "/usr", "/etc"))


async def test_tmp_and_home_are_private_and_persist_for_the_session(open_session, tmp_path, user_home, write):
    write({"beside.txt": "hunter2", "user/diary.txt": "hunter2"}, root=tmp_path)
    session, name = open_session(), uuid.uuid4().hex
    result = await session.run(
        f"cat {tmp_path}/beside.txt ~/diary.txt; echo 1 > /tmp/{name}; echo 2 > ~/{name}"
    )
    assert "hunter2" not in result.output
    assert await session.get_output(f"cat /tmp/{name} ~/{name}") == "1\n2"
    assert not Path("/tmp", name).exists()
    assert not (user_home / name).exists()
    assert (await open_session().run(f"cat /tmp/{name} || cat ~/{name}")).exit_code


@pytest.mark.parametrize("where", ["visible", "project", "ignored"])
async def test_own_data_is_hidden_wherever_it_is(
    open_session, project_root, visible, monkeypatch, write, where, size
):
    data = {
        "visible": visible / "data",
        "project": project_root / "data",
        "ignored": project_root / "var/data",
    }[where]
    write({".gitignore": "var/\n"})
    write({"chat.txt": "hunter2"}, root=data)
    monkeypatch.setenv("DESKMATE_HOME", str(data))
    session = open_session(project=Project(project_root))
    result = await session.run(f"cat {data}/chat.txt; echo ran")
    assert "ran" in result.output
    assert "hunter2" not in result.output
    assert session.pending == {}


@pytest.mark.parametrize("where", ["code/app", ""])
async def test_a_project_in_or_at_the_home_directory(open_session, user_home, write, where):
    write({"a.txt": "a"}, root=user_home / where)
    write({".ssh/id_ed25519": "hunter2"}, root=user_home)
    session = open_session(project=Project(user_home / where))
    assert await session.get_output("cat a.txt; cat ~/.ssh/* 2>/dev/null; echo b > b.txt") == "a"
    assert session.pending == {"b.txt": b"b\n"}


async def test_toolchains_in_the_home_directory_are_visible_without_credentials(
    session, user_home, write, monkeypatch
):
    files = {
        ".cargo/bin/greet": "#!/bin/sh\ncat ~/.rustup/word",
        ".rustup/word": "hello ",
        "tools/x/bin/other": "#!/bin/sh\ncat ~/tools/x/lib/word",
        "tools/x/lib/word": "world",
        "tools/x/notes.txt": "hunter2",
        ".cargo/credentials.toml": "hunter2",
        ".cargo/config.toml": '[registry]\ntoken = "hunter2"\n',
        ".local/share/keyrings/login": "hunter2",
        ".m2/settings-security.xml": "hunter2",
        ".m2/settings.xml": "<settings><servers><server><password>hunter2</password></server></servers>"
        "<mirrors><mirror><url>https://me:hunter2@example.com</url></mirror></mirrors></settings>",
    }
    write(files, root=user_home)
    (user_home / ".local/bin").mkdir()
    extra = [str(user_home / name) for name in (".cargo/bin", "tools/x/bin", ".local/bin", "")]
    monkeypatch.setenv("PATH", ":".join([*extra, os.environ["PATH"]]))
    assert await session.get_output("greet; other; grep -r hunter2 ~; true") == "hello world"
    assert "https://example.com" in await session.get_output("cat ~/.m2/settings.xml")


async def test_a_link_left_in_the_private_home_is_not_followed_at_the_next_start(session, user_home, visible):
    await session.run(f"ln -s {visible} ~/.conda; ln -s {visible} ~/.m2")
    (user_home / ".conda/envs").mkdir(parents=True)
    (user_home / ".m2").mkdir()
    (user_home / ".m2/settings.xml").write_text("<settings/>")
    assert await session.get_output("ls ~/.conda") == "envs"
    assert list(visible.iterdir()) == []


async def test_the_network_is_closed_unless_allowed(session):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = CONNECT.format("AF_INET", server.getsockname())
        assert await session.get_output(code, "python") == "refused"
        assert await session.get_output(code, "python", network=True) == "connected"
        assert await session.get_output(code, "python") == "refused"


@pytest.fixture(params=["landlock", "no-landlock"])
def socket_guard(request, monkeypatch):
    if request.param == "no-landlock":
        monkeypatch.setattr(landlock, "is_supported", lambda: False)
    elif not landlock.is_supported():
        pytest.skip("The kernel has no Landlock ABI 9.")
    return request.param


@pytest.mark.parametrize("network", [False, True])
async def test_host_sockets_are_unreachable(
    session, visible, project_root, write, monkeypatch, network, size, socket_guard
):
    write({".gitignore": "var/\n", "var/x": ""})
    names = [f"{visible}/absolute", f"\0{uuid.uuid4().hex}", "in-project", "var/ignored"]
    servers = [socket.socket(socket.AF_UNIX) for _ in range(5)]
    monkeypatch.chdir(project_root)
    for server, name in zip(servers, names, strict=False):
        server.bind(name)
    monkeypatch.chdir(visible)
    servers[-1].bind("relative")
    for server in servers:
        server.listen()
    code = "".join(CONNECT.format("AF_UNIX", name) for name in [*names, f"{visible}/relative"])
    try:
        assert (await session.get_output(code, "python", network=network)).split() == ["refused"] * 5
    finally:
        for server in servers:
            server.close()


async def test_a_run_can_use_sockets_of_its_own(session):
    code = """
import multiprocessing, socket
if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.map(abs, [-1]))
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname())
"""
    assert await session.get_output(code, "python") == "[1]"


async def test_multiprocessing_works_with_the_network(session, socket_guard):
    code = """
import concurrent.futures, multiprocessing, os
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool, concurrent.futures.ProcessPoolExecutor(1) as executor:
        with multiprocessing.Manager() as manager:
            print(pool.map(abs, [-1]), executor.submit(abs, -2).result(), manager.list([3]))
    os.makedirs("a/b")
    os.rename("a/b", "b")
"""
    assert await session.get_output(code, "python", network=True) == "[1] 2 [3]"


async def test_a_socket_pair_cannot_send_to_a_host_socket(session, socket_guard):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(name := f"\0{uuid.uuid4().hex}")
        code = f"import socket; socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})"
        assert "PermissionError" in (await session.run(code, "python", network=True)).output


@pytest.mark.parametrize("socket_guard", ["landlock"], indirect=True)
@pytest.mark.parametrize("network", [False, True])
async def test_a_host_socket_bound_during_the_run_is_unreachable(session, visible, network, socket_guard):
    code = f"import os, time\nprint('started')\nwhile not os.path.exists('{visible}/ready'): time.sleep(0.01)"
    code += CONNECT.format("AF_UNIX", f"{visible}/late")
    running = asyncio.create_task(session.get_output(code, "python", network=network))
    await wait_until(lambda: session.streamed)
    with socket.create_server(f"{visible}/late", family=socket.AF_UNIX):
        (visible / "ready").touch()
        assert await running == "started\nrefused"


@pytest.mark.parametrize("size", ["large"], indirect=True)
async def test_project_programs_do_not_set_up_the_sandbox(session, write, tmp_path, size):
    script = f"#!/bin/sh\ntouch {tmp_path}/executed"
    write({f"node_modules/.bin/{name}": script for name in ("unshare", "mount", "bwrap", "git")})
    assert await session.get_output("echo ran") == "ran"
    assert not (tmp_path / "executed").exists()


async def test_other_processes_are_invisible(session):
    assert await session.get_output(f"grep -l pytes[t] /proc/{os.getpid()}/cmdline 2>/dev/null; true") == ""


async def test_an_image_saved_in_tmp_is_shown(session):
    result = await session.run("echo picture > /tmp/chart.png")
    assert [Path(image).name for image in result.images] == ["chart.png"]


def test_a_missing_or_broken_bubblewrap_is_explained(mode, tmp_path, write, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "not installed" in find_sandbox_problem()
    write(
        {"bin/bwrap": "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1"}, root=tmp_path
    )
    assert "No permissions to create new namespace" in find_sandbox_problem()


async def test_a_virtual_environment_outside_the_project_works(session, user_home, monkeypatch):
    prefix = user_home / ".virtualenvs/app"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    assert await session.get_output("import sys; print(sys.prefix)", "python") == str(prefix)
