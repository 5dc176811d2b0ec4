import pytest

from deskmate.ui.explorer.quick_open import get_file_list
from tests.ui.helpers import write_files


@pytest.fixture
def files(project, project_root):
    names = "domain.py src/main.py src/main_window.py main/x.py my_admin.txt m/a/i/n.c out/main.js [a]^.md"
    write_files(project_root, {".gitignore": "out/\n"} | dict.fromkeys(names.split(), ""))
    return get_file_list(project)


async def test_the_closest_match_comes_first(files):
    expected = ["src/main.py", "src/main_window.py", "domain.py", "main/x.py", "my_admin.txt", "m/a/i/n.c"]
    assert await files.find_matches("Main") == expected
    assert await files.find_matches("main", 2) == expected[:2]
    assert await files.find_matches("src win") == ["src/main_window.py"]


async def test_a_query_is_never_a_pattern(files):
    assert await files.find_matches("[]^") == ["[a]^.md"]
    assert await files.find_matches(".*\\") == []
    assert len(await files.find_matches("")) == 8


async def test_pending_changes_count(files):
    files.pending = {"src/main.py": False, "app/main.py": True}
    assert await files.find_matches("main.py", 2) == ["app/main.py", "domain.py"]


async def test_the_list_is_shared_and_scanned_again_only_when_stale(files, project, project_root):
    assert get_file_list(project) is files
    await files.start_scan()
    write_files(project_root, {"zebra.py": ""})
    assert await files.find_matches("zebra") == []
    files.invalidate()
    await files.start_scan()
    assert await files.find_matches("zebra") == ["zebra.py"]


async def test_the_shortest_comes_first_over_many_batches(project, project_root, monkeypatch):
    monkeypatch.setattr("deskmate.ui.explorer.quick_open.BATCH_SIZE", 2)
    names = ["Xa1", "Xa2", "Xa3", "Xa10", "Xa11", "Xa100"]
    write_files(project_root, dict.fromkeys(names, ""))
    matches = await get_file_list(project).find_matches("xa")
    assert (sorted(matches), [*map(len, matches)]) == (sorted(names), [3, 3, 3, 4, 4, 5])
