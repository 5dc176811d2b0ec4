import asyncio
import os
import time

import pytest

from deskmate.errors import DeskmateError
from deskmate.execution.mirror import cleanup, planner
from deskmate.execution.mirror.mirror import get_layer_directory
from deskmate.storage.sessions import Sessions
from tests.support.fake_secrets import make_private_key, make_token
from tests.support.waiting import wait_until

pytestmark = pytest.mark.parametrize("mode", ["sandbox", "no-overlay", "copy"], indirect=True)


@pytest.fixture(autouse=True)
def ignored_files(write):
    write(
        {".gitignore": "out/\n*.log\n", "node_modules/a/index.js": "real\n", "node_modules/b/index.js": "b\n"}
    )


def list_tree(project_root):
    return b"".join(file.read_bytes() for file in project_root.rglob("*") if file.is_file())


async def test_ignored_writes_persist_for_the_session_only(open_session, project_root, size):
    first, second = open_session(), open_session()
    result = await first.run(
        "echo mine > node_modules/a/index.js; rm -r node_modules/b;"
        "mkdir out; echo built > out/app; date > a.log"
    )
    assert (result.exit_code, result.changed, result.outputs) == (0, (), ("a.log", "out/app"))
    read_command = "cat node_modules/*/index.js out/app 2>/dev/null; true"
    assert await first.get_output(read_command) == "mine\nbuilt"
    assert await second.get_output(read_command) == "real\nb"
    assert await first.get_output(read_command) == "mine\nbuilt"
    first.runner.close()
    assert await open_session(first.id).get_output(read_command) == "mine\nbuilt"
    assert (project_root / "node_modules/a/index.js").read_text() == "real\n"
    assert sorted(os.listdir(project_root)) == [".gitignore", "node_modules"]


async def test_changes_to_the_real_ignored_directory_are_seen(session, project_root, write, size):
    write({"out/data.csv": "1\n"})
    await session.run("echo mine > node_modules/a/index.js")
    (project_root / "node_modules/a/index.js").unlink()
    (project_root / "node_modules/b/index.js").unlink()
    write({"node_modules/a/index.js": "updated\n", "node_modules/c/index.js": "c\n", "out/data.csv": "2\n"})
    assert await session.get_output("cat node_modules/*/index.js out/*") == "updated\nc\n2"


async def test_secrets_in_ignored_directories_are_hidden(session, write, size):
    write({"node_modules/a/ca.pem": "CERTIFICATE", "node_modules/a/my.pem": "PRIVATE KEY hunter2"})
    assert await session.get_output("cat node_modules/a/*.pem") == "CERTIFICATE"
    write({"out/deep/.env": "hunter2", "node_modules/b/.npmrc": "hunter2"})
    result = await session.run("grep -r hunter2 .; echo x > out/deep/.env")
    assert (result.output, result.outputs, result.changed) == ("", (), ())
    assert "out/deep/.env may hold secrets" in result.report
    with pytest.raises(DeskmateError):
        session.runner.keep_output("out/deep/.env")


async def test_pending_changes_to_ignored_files_are_seen(session, size):
    session.workspace.write("node_modules/a/index.js", "patched\n")
    session.workspace.delete("node_modules/b/index.js")
    assert await session.get_output("cat node_modules/*/*; echo more >> node_modules/a/index.js") == "patched"
    assert session.pending["node_modules/a/index.js"] == b"patched\nmore\n"
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("cat node_modules/*/*") == "real\nb"


async def test_an_output_can_be_kept(open_session, write, size):
    write({"out/old": "old"})
    session = open_session()
    assert (await session.run("echo done > out/report.txt")).outputs == ("out/report.txt",)
    session.runner.close()
    session = open_session(session.id)
    session.runner.keep_output("out/report.txt")
    assert session.pending == {"out/report.txt": b"done\n"}
    with pytest.raises(DeskmateError, match="no longer there"):
        session.runner.keep_output("out/other.txt")


async def test_a_pending_gitignore_and_known_build_directories_count(session, write):
    write({"pom.xml": "", "a.txt": "a\n"})
    session.workspace.write(".gitignore", "dist/\na.txt\n")
    result = await session.run("mkdir dist target; touch dist/x target/A.class .coverage; echo b > a.txt")
    assert (result.changed, result.outputs) == (("a.txt",), ("dist/x", "target/A.class"))


async def test_a_directory_that_has_grown_large_gets_a_new_mount_strategy(
    session, mode, home, write, monkeypatch
):
    monkeypatch.setattr(planner, "MAX_COPY", (0, 0))
    await session.run("true")
    write({f"node_modules/c/{number}": "hunter2" for number in range(501)})
    assert await session.get_output("ls node_modules/c | wc -l") == "501"
    assert not any("1" in files for _, _, files in os.walk(home))


async def test_a_direct_run_restores_the_real_packages(session, size):
    await session.run("rm -r node_modules/*")
    await session.run("true", direct=True)
    assert await session.get_output("cat node_modules/*/*") == "real\nb"


async def test_the_model_is_told_that_an_install_is_private(session, size):
    result = await session.run("echo {} > node_modules/a/package.json")
    assert "for this session only" in result.report


async def test_a_build_directory_can_be_deleted_whole(session, write):
    write({"out/old": "old"})
    assert await session.get_output("rm -r out && mkdir out && touch out/new") == ""
    assert await session.get_output("ls out") == "new"


async def test_a_directory_too_large_to_copy_can_still_be_read(
    session, mode, project_root, write, monkeypatch
):
    for name in ("MAX_MIRRORED_PACKAGES", "MAX_COPY"):
        monkeypatch.setattr(planner, name, (0, 0))
    write({"node_modules/.env": "hunter2"})
    result = await session.run("cat node_modules/a/index.js")
    assert (result.output, result.changed) == ("real\n", ())
    if mode == "copy":
        assert "used the real node_modules" in result.report
    else:
        result = await session.run("cat node_modules/.env; echo x > node_modules/a/index.js")
        assert "hunter2" not in result.output
        assert (project_root / "node_modules/a/index.js").read_text() == "real\n"


async def test_data_too_large_to_copy_is_never_modified(session, mode, project_root, write, monkeypatch):
    for name in ("MAX_MIRRORED_DIRECTORY", "MAX_COPY"):
        monkeypatch.setattr(planner, name, (0, 0))
    write({"out/data.csv": "1\n"})
    result = await session.run("echo 2 > out/data.csv; rm out/*")
    assert (project_root / "out/data.csv").read_text() == "1\n"
    assert ("only Run directly can use it: out" in result.report) == (mode == "copy")


async def test_an_in_place_edit_of_an_installed_package_is_seen(session, write, size):
    for _ in range(2):
        await session.run("true")
    write({"node_modules/a/index.js": "edited\n"})
    assert await session.get_output("cat node_modules/a/index.js") == "edited"


async def test_files_with_secret_content_are_hidden(session, project, write, size):
    write({"settings.py": "DEBUG = 1", "out/dump.txt": "empty"})
    assert await session.get_output("cat settings.py out/dump.txt") == "DEBUG = 1empty"
    write({"settings.py": f"# hunter2 {make_token()}", "out/dump.txt": f"hunter2\n{make_private_key()}"})
    write({".env copy": "hunter2", "out/clone/.git/config": "hunter2", ".svn/pristine/1": "hunter2"})
    result = await session.run("grep -r hunter2 .; echo x > settings.py")
    assert (result.output, result.changed) == ("", ())
    assert "Left out settings.py" in result.report
    assert "a key or token is in it" in (await session.run("ls")).report
    project.allowed_secrets.add("settings.py")
    result = await session.run("cat settings.py")
    assert "hunter2" in result.report
    assert make_token() not in result.report


async def test_tool_caches_are_private_in_the_sandbox(open_session, mode, user_home, write):
    if mode == "copy":
        pytest.skip("Without a sandbox the home folder is the real one.")
    write({"pom.xml": ""})
    write(
        {".m2/repository/lib/a.jar": "jar\n", ".m2/repository/lib/_remote.repositories": ""}, root=user_home
    )
    session = open_session()
    await session.get_output("cd ~/.m2/repository/lib; echo new > b.jar; echo x >> _remote.repositories")
    assert await session.get_output("cat ~/.m2/repository/lib/*.jar") == "jar\nnew"
    assert await open_session().get_output("cat ~/.m2/repository/lib/*.jar") == "jar"
    assert list_tree(user_home) == b"jar\n"


async def test_sessions_share_one_mirror_and_leave_nothing_in_it(open_session, home):
    for _ in range(3):
        session = open_session()
        session.workspace.write("pending.txt", "hunter2")
        await session.run("cp pending.txt copy.txt; cp pending.txt a.log")
    session.runner.close()
    assert len(list(home.glob("projects/*/mirrors/*/tree"))) == 1
    assert b"hunter2" not in list_tree(home / "projects")


async def test_deleting_the_session_deletes_its_layer(session, db, home, size):
    await session.run("mkdir -p out/locked; touch out/locked/x node_modules/x; chmod 500 out/locked")
    session.runner.close()
    Sessions(db).delete(session.id)
    assert not (home / "sessions" / session.id).exists()


async def test_two_sessions_can_run_at_once(open_session):
    first, second = open_session(), open_session()
    running = asyncio.create_task(first.run("echo 1 | tee a.txt; sleep 1"))
    await wait_until(lambda: first.streamed)
    await second.run("echo 2 > b.txt")
    await running
    assert (first.pending, second.pending) == ({"a.txt": b"1\n"}, {"b.txt": b"2\n"})


async def test_a_corrupt_mirror_state_is_rebuilt(open_session, home):
    session = open_session()
    await session.run("true")
    session.runner.close()
    (state,) = home.glob("projects/*/mirrors/*/state")
    state.write_bytes(b"garbage")
    (state.parent / "tree/project/stray").touch()
    assert await open_session().get_output("ls") == "node_modules"


async def test_layers_and_mirrors_that_are_long_unused_are_removed(session, home):
    await session.run("touch a.log")
    session.runner.close()
    cleanup.remove_unused_data()
    (state,) = home.glob("projects/*/mirrors/*/state")
    for path in (get_layer_directory(session.id), state):
        os.utime(path, (0, time.time() - 15 * 24 * 3600))
    cleanup.remove_unused_data()
    assert not get_layer_directory(session.id).exists()
    assert not state.parent.exists()
    assert await session.get_output("ls") == "node_modules"
