import os
import subprocess

import pytest

from deskmate.errors import DeskmateError
from deskmate.project.root import MAX_FILE_BYTES, OutsideProjectError, Project, SecretFileError


def create_files(directory, *paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text("x")


def list_walked(project):
    return {path for path, _ in project.walk()}


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "../project-old/x", "{beside}/x", "out/a", "out/new/b"]
)
def test_nothing_outside_by_any_path_or_link(project, project_root, tmp_path, path):
    create_files(tmp_path, "project-old/x", "elsewhere/a")
    (project_root / "out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OutsideProjectError):
        project.read(path.format(beside=tmp_path / "project-old"))


def test_project_opened_through_a_link(project_root, tmp_path):
    create_files(project_root, "a/b.txt")
    (tmp_path / "link").symlink_to(project_root)
    project = Project(tmp_path / "link")
    assert project.resolve(str(tmp_path / "link/a/b.txt")) == project.resolve("./a//b.txt") == "a/b.txt"


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".GIT/config", "sub/.git", "hooks/x", ".git./x"])
def test_nothing_is_written_under_git(project, project_root, path):
    create_files(project_root, ".git/hooks/sample")
    (project_root / "hooks").symlink_to(".git/hooks")
    with pytest.raises(DeskmateError, match="git"):
        project.resolve(path, write=True)


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "sub/../.env",
        "id_rsa",
        "a/.env.local",
        ".ENV",
        "tls/site.key",
        ".aws/config",
        ".git/config",
        ".env.bak",
    ],
)
def test_secrets_are_withheld_until_allowed(project, path):
    with pytest.raises(SecretFileError) as refused:
        project.check_readable(path)
    project.allowed_secrets.add(refused.value.path)
    project.check_readable(path)


@pytest.mark.parametrize("path", [".env.example", "id_rsa.pub", "env.py", "secrets.py", "src/keys.js"])
def test_similar_names_are_not_secret(project, path):
    assert not project.is_secret(path)


@pytest.mark.parametrize(("link", "target"), [("notes.txt", ".env"), (".env", "local.txt")])
def test_a_link_does_not_unlock_a_secret(project, project_root, link, target):
    create_files(project_root, target)
    (project_root / link).symlink_to(target)
    with pytest.raises(SecretFileError):
        project.check_readable(link)


def test_own_data_is_not_part_of_a_project_that_holds_it(tmp_path, db):
    project = Project(tmp_path)
    assert list_walked(project) == set()
    with pytest.raises(OutsideProjectError):
        project.read("home/deskmate.sqlite3")


def test_a_special_file_is_refused_at_once(project, project_root):
    os.mkfifo(project_root / "pipe")
    (project_root / "loop").symlink_to("loop")
    with (project_root / "huge").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    for path, reason in {
        "pipe": "pipe",
        "huge": "50 MB",
        ".": "folder",
        "a\0": "valid",
        "loop": "read",
    }.items():
        with pytest.raises(DeskmateError, match=reason):
            project.read(path)


def test_walk_ends_on_a_link_to_a_parent(project, project_root):
    create_files(project_root, "a/b.txt", "node_modules/c.js", "env/pyvenv.cfg")
    (project_root / "a/up").symlink_to("..")
    assert list_walked(project) == {"a/b.txt"}
    assert [(e.name, e.ignored) for e in project.list_children()] == [
        ("a", False),
        ("env", True),
        ("node_modules", True),
    ]


def test_gitignore_with_bom_and_crlf(project, project_root):
    create_files(project_root, "a.log", "build/x", "keep.txt")
    (project_root / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n# caf\xe9\r\nbuild/\r\n")
    assert list_walked(project) == {".gitignore", "keep.txt"}


def test_the_data_directory_is_not_a_project(home):
    with pytest.raises(DeskmateError, match="data directory"):
        Project(home)


def test_a_project_that_is_a_credentials_directory_is_withheld(tmp_path):
    create_files(tmp_path, ".aws/config")
    with pytest.raises(SecretFileError):
        Project(tmp_path / ".aws").check_readable("config")


def test_branch_is_read_without_git(project, project_root):
    assert project.get_branch() is None
    subprocess.run(["git", "init", "-q", "-b", "topic/x"], cwd=project_root, check=True)
    assert project.get_branch() == "topic/x"


def test_the_first_children_are_those_of_the_whole_order_with_their_count(project, project_root):
    for name in ("b", "C", "a", "d"):
        (project_root / name).touch()
    for name in ("z", ".git"):
        (project_root / name).mkdir()
    entries, count = project.list_first_children("", 3)
    assert ([entry.name for entry in entries], count) == (["z", "a", "b"], 5)
    assert entries == project.list_children()[:3]
