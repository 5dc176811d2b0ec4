"""Notebooks, encodings and near-duplicate paths in the review."""

from deskmate.project.encodings import save_encoding
from tests.support.files import write_files
from tests.support.notebooks import SOURCES, make_notebook
from tests.ui.review.helpers import read_screen, wait_for_review


def get_notes(review):
    return " ".join(note.text for section in review.view.diff.sections for note in section.notes)


async def test_notebook_is_reviewed_as_cell_source(review, workspace, project_root):
    (project_root / "a.ipynb").write_bytes(make_notebook(SOURCES))
    workspace.edit("a.ipynb", "b = 2\n# %% [code]\nc = 3", "b = 20")
    await wait_for_review(review, workspace)
    rows = "\n".join(read_screen(review.view))
    assert "b = 20" in rows and '"source"' not in rows
    assert "outputs and metadata of 1 cell" in get_notes(review)


async def test_guessed_encoding_is_noted_until_it_is_set(review, workspace, project_root):
    (project_root / "a.txt").write_bytes("Müller\nx\n".encode("cp850"))
    workspace.edit("a.txt", "x", "y")
    await wait_for_review(review, workspace)
    assert "guessed as" in get_notes(review)
    save_encoding(workspace.project.root, "a.txt", "cp850")
    workspace.refresh()
    await wait_for_review(review, workspace)
    assert not get_notes(review) and "Müller" in "\n".join(read_screen(review.view))


async def test_near_duplicate_path_is_noted(review, workspace, project_root):
    write_files(project_root, {"README.md": "a\n"})
    workspace.write("readme.md", "b\n")
    await wait_for_review(review, workspace)
    assert "Near-duplicate of README.md" in get_notes(review)
