"""Notebooks as cell source: outputs and metadata keep their bytes."""

import json
import random

import pytest

from deskmate.changes.diff.notebook import parse_notebook
from deskmate.changes.diff.notebook_diff import NotebookDiff
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState
from tests.support.notebooks import LAYOUTS, SOURCES, format_notebook, make_cell, make_notebook


@pytest.fixture
def file(project_root):
    (project_root / "a.ipynb").write_bytes(make_notebook(SOURCES))
    return project_root / "a.ipynb"


def get_change(workspace):
    return workspace.revision.changes["a.ipynb"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_edit_replaces_only_the_source(workspace, file, layout):
    file.write_bytes(make_notebook(SOURCES, layout))
    assert workspace.read_text("a.ipynb") == "".join(f"# %% [code]\n{source}\n" for source in SOURCES)
    workspace.edit("a.ipynb", "b = 2", 'b = 2\nprint("a\\tb")')
    workspace.accept(workspace.revision)
    assert file.read_bytes() == make_notebook([SOURCES[0], 'b = 2\nprint("a\\tb")', SOURCES[2]], layout)


@pytest.mark.parametrize("seed", range(60))
def test_any_cell_list_round_trips_and_each_hunk_subset_is_valid(workspace, file, seed):
    generator = random.Random(seed)
    lines = ["", "x = 1", "# %% [code]", "\\# %% [raw]", "# %%", '"é\\', "\u2028", "  ]},", "y", "z"]

    def make_sources():
        return [
            "\n".join(generator.choices(lines, k=generator.randrange(4)))
            for _ in range(generator.randrange(1, 5))
        ]

    layout, old, new = generator.choice(list(LAYOUTS)), make_sources(), make_sources()
    file.write_bytes(before := make_notebook(old, layout))
    assert parse_notebook(before).replace_text(workspace.read_text("a.ipynb")) == before
    change = workspace.set_text("a.ipynb", parse_notebook(make_notebook(new)).text)
    assert ["".join(cell["source"]) for cell in json.loads(change.after.data)["cells"]] == new
    for index in range(len(change.diff.hunks)):
        ids = [cell["id"] for cell in json.loads(change.diff.apply_hunks([index]))["cells"]]
        assert len(ids) == len(set(ids))


def test_outputs_follow_moved_edited_and_duplicate_cells(workspace, file):
    file.write_bytes(make_notebook(["df.head()", "df.head()", "total = sum(rows)", "plot()"]))
    sources = ["plot()", "df.head(9)", "df.head()", "import os", "total = sum(rows) + 1"]
    change = workspace.write("a.ipynb", "".join(f"# %% [code]\n{source}\n" for source in sources))
    assert [cell["execution_count"] for cell in json.loads(change.after.data)["cells"]] == [4, 1, 2, None, 3]


def test_hunks_are_decided_separately(workspace, file):
    workspace.edit("a.ipynb", "a = 1", "a = 10")
    workspace.edit("a.ipynb", "b = 2", "b = 20")
    workspace.edit("a.ipynb", "c = 3", "c = 30")
    assert len(get_change(workspace).diff.hunks) == 3
    workspace.accept(workspace.revision, {"a.ipynb": [1]})
    assert file.read_bytes() == make_notebook([SOURCES[0], "b = 20", SOURCES[2]])
    workspace.reject(workspace.revision, {"a.ipynb": [0]})
    workspace.accept(workspace.revision, {"a.ipynb": [0]})
    assert file.read_bytes() == make_notebook([SOURCES[0], "b = 20", "c = 30"]) and not workspace.revision


@pytest.mark.parametrize("layout", LAYOUTS)
def test_outputs_saved_after_the_proposal_are_merged(workspace, file, layout):
    workspace.edit("a.ipynb", "b = 2", "b = 20")
    file.write_bytes(make_notebook(SOURCES, layout).replace(b"result", b"rerun"))
    workspace.accept(workspace.revision)
    expected = make_notebook([SOURCES[0], "b = 20", SOURCES[2]], layout).replace(b"result", b"rerun")
    assert file.read_bytes() == expected


def test_changed_outputs_are_reviewed_as_json(workspace, file):
    executed = make_notebook(["a = 9", *SOURCES[1:]]).replace(b"result", b"rerun")
    workspace.apply_states({"a.ipynb": FileState(executed)})
    assert not isinstance(get_change(workspace).diff, NotebookDiff)


def test_json_written_over_a_notebook_keeps_its_outputs(workspace, file):
    cells = [make_cell(source, 0) | {"outputs": []} for source in ["a = 9", *SOURCES[1:]]]
    change = workspace.write("a.ipynb", format_notebook(cells).decode())
    assert change.after.data == make_notebook(["a = 9", *SOURCES[1:]])


def test_new_notebook_is_written_from_cell_source(workspace):
    change = workspace.write("b.ipynb", "# %% [markdown]\n# Title\n# %% [code]\nx = 1\ny = 2\n")
    markdown, code = json.loads(change.after.data)["cells"]
    assert (markdown["source"], "outputs" in markdown) == (["# Title"], False)
    assert (code["source"], code["outputs"]) == (["x = 1\n", "y = 2"], [])
    assert isinstance(change.diff, NotebookDiff)


def test_text_without_a_cell_marker_is_refused(workspace, file):
    with pytest.raises(DeskmateError, match="cell marker"):
        workspace.write("a.ipynb", "x = 1\n")
    assert not workspace.revision


@pytest.mark.parametrize(
    "text", ['{"nbformat": 4, "cells": [', '{"nbformat": 4, "cells": [1]}', '["nbformat"]']
)
def test_invalid_notebook_is_plain_text(workspace, file, text):
    file.write_text(text)
    assert workspace.read_text("a.ipynb") == text
