import gzip

import pytest

from deskmate.errors import DeskmateError
from deskmate.execution.effects import proposal

pytestmark = pytest.mark.parametrize("mode", ["sandbox", "no-overlay", "copy"], indirect=True)


@pytest.fixture(autouse=True)
def project_files(write):
    write({".gitignore": "out/\n*.gz\n", "notes.txt": "notes\n", "other.txt": "x\n", "out/all.log": "old\n"})


async def test_a_move_to_an_ignored_directory_is_one_change(session, project_root, size):
    result = await session.run("mv notes.txt out/; date > out/unrelated")
    assert session.workspace.revision.changes["out/notes.txt"].moved_from == "notes.txt"
    assert (result.outputs, result.discarded) == (("out/unrelated",), ())
    session.workspace.accept(session.workspace.revision)
    assert (project_root / "out/notes.txt").read_text() == "notes\n"
    assert not (project_root / "notes.txt").exists()


async def test_an_ignored_archive_is_proposed_with_the_deletion(session):
    await session.run("gzip notes.txt")
    assert session.pending["notes.txt"] is None
    assert gzip.decompress(session.pending["notes.txt.gz"]) == b"notes\n"
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("ls notes*") == "notes.txt"


async def test_an_append_to_an_ignored_file_is_proposed_with_the_deletion(session, size):
    await session.run("cat notes.txt >> out/all.log; rm notes.txt")
    assert session.pending == {"notes.txt": None, "out/all.log": b"old\nnotes\n"}


@pytest.mark.parametrize("code", ["cp notes.txt out/copy", "gzip -c notes.txt > out/notes.txt.gz"])
async def test_a_destination_from_an_earlier_run_is_proposed(session, size, code):
    await session.run(code)
    await session.run("rm notes.txt")
    assert sorted(session.pending) == ["notes.txt", code.split()[-1]]


@pytest.mark.parametrize(
    "code",
    [
        "gzip -c notes.txt > .env; rm notes.txt",
        "mv notes.txt out/.env",
        "mv notes.txt ..",
        "tar cf ../backup.tar notes.txt; rm notes.txt",
        "mkdir .git; mv notes.txt .git/",
        "cat notes.txt > out/huge; truncate -s 60M out/huge; rm notes.txt",
        "for n in $(seq 30); do echo part$n > out/$n; done; rm notes.txt",
    ],
)
async def test_no_deletion_is_proposed_without_its_destination(session, write, code):
    write({".env": "KEY=1", "out/.env": "KEY=2"})
    result = await session.run(code)
    assert session.pending == {}
    assert any("notes.txt: not deleted" in message for message in result.discarded)


async def test_a_destination_that_the_workspace_refuses_keeps_its_source(session, monkeypatch):
    resolve = session.workspace.project.resolve

    def refuse_destination(path, write=False):
        if write and path == "refused":
            raise DeskmateError("Refused.")
        return resolve(path, write)

    monkeypatch.setattr(session.workspace.project, "resolve", refuse_destination)
    await session.run("mv notes.txt refused; rm other.txt")
    assert session.pending == {"other.txt": None}


async def test_caches_do_not_accompany_a_deletion(session, monkeypatch):
    monkeypatch.setattr(proposal, "MAX_POSSIBLE_ARCHIVES", 0)
    result = await session.run("rm notes.txt; mkdir .pytest_cache; date | tee .pytest_cache/x .coverage")
    assert (session.pending, result.discarded) == ({"notes.txt": None}, ())


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("rm out/all.log", "not deleted on disk: out/all.log"),
        ("mkdir empty", "not created on disk: empty"),
        ("chmod 600 notes.txt", "only the executable bit"),
        ("ln -s notes.txt link", "only regular files"),
    ],
)
async def test_a_discarded_effect_is_first_in_the_report(session, code, expected):
    result = await session.run(code)
    assert expected in result.discarded[0]
    assert result.report.startswith(result.discarded[0])
    assert "Run directly" in result.report


async def test_writes_to_the_private_home_directory_are_reported(session, mode):
    result = await session.run("mkdir -p ~/.cache; touch ~/.cache/x; echo a >> ~/.bashrc")
    expected = () if mode == "copy" else ("Writes outside the project were discarded: ~/.bashrc.",)
    assert result.discarded == expected
