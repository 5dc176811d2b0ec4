import shutil

import pytest

from deskmate.project.watcher import MAX_DIRECTORIES, DirectoryWatcher
from tests.support.waiting import wait_until


@pytest.fixture
def events():
    return []


@pytest.fixture
def watcher(events):
    made = DirectoryWatcher(lambda path, listing_changed: events.append((path.name, listing_changed)))
    yield made
    made.close()


async def test_writes_are_reported_but_not_reads_or_subdirectories(project_root, watcher, events):
    (project_root / "deep").mkdir()
    for name in ("read.txt", "written.txt"):
        (project_root / name).write_text("")
    assert watcher.set_directories([project_root])
    assert not watcher.set_directories([project_root])
    (project_root / "read.txt").read_text()
    (project_root / "deep/a.txt").write_text("")
    (project_root / "written.txt").write_text("x")
    (project_root / "new.txt").touch()
    await wait_until(lambda: ("new.txt", True) in events)
    assert ("written.txt", False) in events
    assert {name for name, _ in events} == {"written.txt", "new.txt"}


async def test_a_missing_directory_is_watched_through_its_parent(project_root, watcher, events):
    watcher.set_directories([project_root / "not/yet"])
    (project_root / "not").mkdir()
    await wait_until(lambda: ("not", True) in events)


async def test_a_recreated_directory_is_watched_again(project_root, watcher, events):
    (project_root / "build").mkdir()
    watcher.set_directories([project_root / "build"])
    shutil.rmtree(project_root / "build")
    (project_root / "build").mkdir()
    await wait_until(lambda: watcher.set_directories([project_root / "build"]))
    (project_root / "build/out").touch()
    await wait_until(lambda: ("out", True) in events)


async def test_only_the_first_directories_are_watched(project_root, watcher, events):
    folders = [project_root / str(number) for number in range(MAX_DIRECTORIES + 1)]
    for each in folders:
        each.mkdir()
    watcher.set_directories(folders)
    (folders[-1] / "late").touch()
    (folders[0] / "early").touch()
    await wait_until(lambda: ("early", True) in events)
    assert ("late", True) not in events
