"""Guessed and configured encodings in pending changes."""

import json
import subprocess

import pytest

from deskmate.changes.patch import format_patch_text
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings, save_encoding, validate_encoding

DATA = b"name = 'M\xfcller'\r\ncity = 'Bonn'\r\n"


@pytest.fixture
def file(project_root):
    (project_root / "a.txt").write_bytes(DATA)
    return project_root / "a.txt"


@pytest.mark.parametrize(
    "change_city",
    [
        lambda workspace, city: workspace.edit("a.txt", "Bonn", city),
        lambda workspace, city: workspace.write("a.txt", workspace.read_text("a.txt").replace("Bonn", city)),
        lambda workspace, city: workspace.set_text(
            "a.txt", workspace.read_text("a.txt").replace("Bonn", city)
        ),
    ],
)
@pytest.mark.parametrize(("encoding", "city"), [("cp1252", "Tromsø"), ("cp1250", "Plzeň"), ("cp850", "Bodø")])
def test_new_character_is_refused_until_the_encoding_is_set(
    workspace, project_root, file, change_city, encoding, city
):
    with pytest.raises(DeskmateError, match="guess"):
        change_city(workspace, city)
    save_encoding(workspace.project.root, "a.txt", encoding)
    change_city(workspace, city)
    workspace.accept(workspace.revision)
    assert file.read_bytes() == DATA.replace(b"Bonn", city.encode(encoding))
    assert list(project_root.iterdir()) == [file]


def test_configured_encoding_follows_a_move(workspace, project_root, file):
    save_encoding(workspace.project.root, "a.txt", "cp1252")
    workspace.move("a.txt", "b.txt")
    workspace.edit("b.txt", "Bonn", "Bodø")
    workspace.accept(workspace.revision)
    assert (project_root / "b.txt").read_bytes() == DATA.replace(b"Bonn", b"Bod\xf8")
    assert load_encodings(workspace.project.root)["b.txt"] == "cp1252"


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("cp99999", DATA, "not an encoding"),
        ("base64", DATA, "not an encoding"),
        ("utf-8", DATA, "Byte 9"),
        ("cp1252", "Müller".encode(), "is utf-8"),
        ("utf-16", b"ab", "alter its bytes"),
    ],
)
def test_invalid_encoding_is_refused(name, data, reason):
    with pytest.raises(DeskmateError, match=reason):
        validate_encoding(name, data)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "gb18030"])
def test_patch_applies_after_transport_as_json(workspace, project_root, file, encoding):
    file.write_bytes(DATA.decode("cp1252").encode(encoding))
    change = workspace.edit("a.txt", "Bonn", "Ulm")
    patch = json.loads(json.dumps(format_patch_text([change])))
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project_root, check=True, capture_output=True)
    assert file.read_bytes() == change.after.data


def test_guess_still_applies_after_an_edit_leaves_only_ascii(workspace, file):
    name = workspace.read_text("a.txt").split("'")[1]
    workspace.edit("a.txt", name, "Meier")
    with pytest.raises(DeskmateError, match="guess"):
        workspace.edit("a.txt", "Bonn", "Bodø")
    assert workspace.edit("a.txt", "Meier", name).after.data == DATA
