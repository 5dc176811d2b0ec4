import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import psutil
import pytest
from filelock import FileLock

from deskmate.directories import get_project_data
from deskmate.search import project_index as index_module
from deskmate.search.index import scanner, sync
from deskmate.search.index.database import open_database
from tests.support.waiting import wait_until

WALRUS = "def walrus():\n    pass\n"


@pytest.fixture
def file(project):
    return get_project_data(project.root) / "index.db"


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A large project is scanned once per turn."""
    if request.param == "large":
        monkeypatch.setattr(scanner, "LARGE_PROJECT_FILES", 0)


@pytest.fixture
def force_worker_process(monkeypatch):
    monkeypatch.setattr(sync, "_SMALL_JOB_BYTES", 0)


def get_indexed_paths(file):
    with open_database(file) as catalog:
        return sorted(catalog.get_stamps())


def find_workers(file):
    def works(process):
        try:
            return str(file) in process.cmdline()
        except psutil.Error:
            return False

    return list(filter(works, psutil.Process().children()))


async def test_sees_files_saved_a_moment_ago(size, write, search):
    write({"a.py": WALRUS})
    assert await search("walrus") == ["a.py:walrus"]
    write({"a.py": WALRUS.replace("walrus", "badger")})
    assert await search("badger") == ["a.py:badger"]
    assert await search("walrus") == []
    write({"new/b.py": WALRUS})
    assert await search("walrus") == ["new/b.py:walrus"]


@pytest.mark.parametrize("event", ["no turn", "new turn", "refresh"])
async def test_a_new_file_with_only_known_words_is_found(size, write, search, index, event):
    write({"a.py": WALRUS})
    if event == "refresh":
        index.pause()
    for _ in range(2):
        assert await search("walrus") == ["a.py:walrus"]
    write({"b.py": WALRUS})
    if event == "new turn":
        index.pause()
    elif event == "refresh":
        index.refresh()
    assert await search("walrus") == ["a.py:walrus", "b.py:walrus"]


@pytest.mark.parametrize(("header", "repeat_count"), [("", 20), ("/* license */\n", 1000)])
@pytest.mark.parametrize(
    "query", ["computeShippingCost", "computing shipping costs", '"no route: %s"', "??=", "运费"]
)
async def test_the_excerpt_of_a_long_line_holds_the_match(
    write, index, workspace, header, repeat_count, query
):
    filler = "function f(cost){return cost+1};" * repeat_count
    target = 'function computeShippingCost(){a??="no route: %s 运费"};'
    write({"bundle.js": header + filler + target + filler})
    for results in (await index.search(query, workspace), await index.find_symbol(query, workspace)):
        assert target[9:-2] in results.as_text()
        assert len(results.hits[0].format_excerpt()) < 400


async def test_sees_pending_changes_without_storing_them(write, search, index, workspace, file):
    write({"a.py": WALRUS, "b.py": WALRUS, "c.py": WALRUS})
    workspace.edit("a.py", "walrus", "badger")
    workspace.delete("b.py")
    workspace.move("c.py", "d.py")
    workspace.write("e.py", "OTTER = 1\n")
    assert await search("walrus") == ["d.py:walrus"]
    assert await search("otter") == ["e.py:OTTER"]
    assert (await index.find_symbol("badger", workspace)).exact
    assert get_indexed_paths(file) == ["a.py", "b.py", "c.py"]
    workspace.reject(workspace.revision)
    assert await search("otter") == []


async def test_finds_one_among_very_many_pending_files(search, workspace):
    for number in range(60):
        workspace.write(f"m{number}.py", WALRUS if number == 55 else "x = 1\n")
    assert await search("walrus") == ["m55.py:walrus"]


async def test_secret_ignored_and_outside_files_are_not_indexed(
    write, project_root, project, search, file, tmp_path
):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x.py").write_text(WALRUS + "mark = 1 ?? 2")
    write(dict.fromkeys([".env", "keys/id_rsa", "build/x.py", "node_modules/x.js"], WALRUS + "??"))
    write({".gitignore": "build/\n", ".env.example": "WALRUS=\n"})
    project.allowed_secrets.add(".env")
    (project_root / "out").symlink_to(tmp_path / "outside")
    (project_root / "link.py").symlink_to(tmp_path / "outside/x.py")
    (project_root / "plain.txt").symlink_to(".env")
    (project_root / "loop").symlink_to(".")
    os.mkfifo(project_root / "pipe.py")
    assert await search("walrus") == [".env.example"]
    assert await search("??") == []
    assert get_indexed_paths(file) == [".env.example", ".gitignore"]


@pytest.mark.parametrize("event", ["ignored", "secret", "deleted", "linked", "folder linked"])
async def test_a_file_leaves_the_results_at_once(
    size, event, write, project_root, index, search, file, tmp_path
):
    write({"lib/a.py": WALRUS, "b.py": WALRUS})
    assert len(await search("walrus")) == 2
    if event == "ignored":
        write({".gitignore": "lib/\n"})
    elif event == "secret":
        (project_root / "lib/a.py").rename(project_root / "lib/a.pem")
    elif event == "deleted":
        shutil.rmtree(project_root / "lib")
    else:
        moved = project_root / ("lib/a.py" if event == "linked" else "lib")
        moved.symlink_to(moved.rename(tmp_path / "elsewhere"))
    assert [hit.path for hit in await index.complete_symbol("wal")] == ["b.py"]
    assert await search("walrus") == ["b.py:walrus"]
    assert await index.wait_until_current(60)
    assert set(get_indexed_paths(file)) - {".gitignore"} == {"b.py"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
async def test_encodings_and_line_endings(write, index, workspace, encoding, ending):
    function = "def walrus():\n    return 'Le café est déjà prêt, à côté de la fenêtre.'\n"
    write({"a.py": f"x = 1\n\f\n{function}".replace("\n", ending).encode(encoding)})
    (hit,) = (await index.search("fenêtre", workspace)).hits
    assert (hit.name, hit.start, hit.end, hit.text) == ("walrus", 3, 4, function)


async def test_combining_accents(write, search):
    write({"a.txt": "Gro\u0308ße\n", "b.txt": "Größe\n"})
    assert sorted(await search("größe")) == ["a.txt", "b.txt"]


async def test_a_header_is_c_and_also_cpp(write, search):
    write({"widget.h": "class Widget { int size; };\n"})
    assert await search("Widget", language="c++") == await search("Widget", language="c") != []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
async def test_a_name_that_is_not_utf8(write, search):
    write({"caf\udce9.py": WALRUS})
    assert await search("walrus") == ["caf\udce9.py:walrus"]


async def test_huge_and_minified_files_give_short_results(write, index, workspace):
    write({"walrus.csv": "a,b\n" * 600_000, "app.js": "var walrus=1;" * 3000})
    results = await index.search("walrus", workspace)
    assert {hit.path for hit in results.hits} == {"walrus.csv", "app.js"}
    assert len(results.as_text()) < 300


@pytest.mark.parametrize("damage", ["garbage", "cut", "format", "row", "folder gone"])
async def test_a_corrupt_index_is_rebuilt(damage, write, index, search, file):
    write({"a.py": WALRUS})
    await asyncio.sleep(0.05)
    assert await index.wait_until_current(60)
    if damage == "garbage":
        file.write_bytes(b"not a database" * 1000)
    elif damage == "cut":
        file.write_bytes(file.read_bytes()[:9000])
    elif damage == "folder gone":
        shutil.rmtree(file.parent)
    else:
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            connection.execute(
                "PRAGMA user_version = 999" if damage == "format" else "UPDATE outline SET regions = x'00'"
            )
    assert await search("walrus") == ["a.py:walrus"]
    assert await index.wait_until_current(60)
    assert get_indexed_paths(file) == ["a.py"]


async def test_an_index_that_cannot_be_written_still_answers(write, index, workspace, file):
    write({"a.py": WALRUS})
    file.mkdir()
    results = await index.find_symbol("walrus", workspace)
    assert (results.hits[0].path, results.partial) == ("a.py", True)


async def test_only_changed_files_are_read_again(write, open_index, monkeypatch):
    write({"a.py": WALRUS, "b.py": WALRUS})
    await asyncio.sleep(0.05)
    assert await open_index().wait_until_current(60)
    read, original = [], sync.read_document
    monkeypatch.setattr(sync, "read_document", lambda *args: read.append(args[1]) or original(*args))
    write({"b.py": "x = 1\n"})
    assert await open_index().wait_until_current(60)
    assert read == ["b.py"]


async def test_two_workers_share_one_index(force_worker_process, write, open_index, workspace, file):
    write({f"m{number}.py": f"def f{number}(): ...\n" for number in range(50)})
    both = await asyncio.gather(*(open_index().find_symbol("f7", workspace) for _ in range(2)))
    assert [([hit.path for hit in results.hits], results.partial) for results in both] == [
        (["m7.py"], False)
    ] * 2
    with closing(sqlite3.connect(file)) as connection:
        assert connection.execute("SELECT doc FROM vocabulary WHERE term = 'def'").fetchone() == (50,)


async def test_the_worker_imports_nothing_from_the_project(
    force_worker_process, write, project_root, index, monkeypatch
):
    write({"filelock.py": "open('ran', 'w')", "json.py": "open('ran', 'w')"})
    monkeypatch.chdir(project_root)
    assert await index.wait_until_current(60)
    assert not (project_root / "ran").exists()


async def test_a_slow_scan_gives_partial_results_and_closing_ends_it(
    force_worker_process, write, index, workspace, file, monkeypatch
):
    monkeypatch.setattr(index_module, "SCAN_TIMEOUT_SECONDS", 0.05)
    write({"a.py": WALRUS})
    with FileLock(f"{file}.lock"):
        results = await index.search("walrus", workspace)
        assert results.hits[0].name == "walrus"
        assert "still being indexed" in results.as_text()
        await wait_until(lambda: find_workers(file))
        waiting = asyncio.create_task(index.wait_until_current(60))
        await index.aclose()
        assert not await waiting
        await wait_until(lambda: not find_workers(file))


def test_the_worker_ends_with_its_parent(project, file):
    command = sync.build_worker_command(project, file)
    with FileLock(f"{file}.lock"), subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
        worker.stdin.close()
        assert worker.wait(60) == 1


async def test_nothing_runs_while_idle(write, index):
    write({"a.py": WALRUS})
    index.start()
    assert await index.wait_until_current(60)
    await wait_until(lambda: "index" not in [thread.name for thread in threading.enumerate()])
