import pytest

from deskmate.ui.widgets.state_text import describe_changes

TEA = {"title": "tea", "due_date": None, "done": False}
DUE_TEA = TEA | {"due_date": "2030-01-02"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], [DUE_TEA], [("circle", "tea · due date: 2030-01-02", "Added")]),
        ([TEA], [TEA | {"done": True}], [("circle-check", "tea", "Done")]),
        ([TEA], [DUE_TEA], [("circle", "tea · due date: not set → 2030-01-02", "")]),
        ([TEA, DUE_TEA], [DUE_TEA], [("minus", "tea", "Removed")]),
        (["a", "b"], ["b", "a"], [("edit", "items", "Reordered")]),
        (["a"], ["a", 0], [("add", "0", "Added to items")]),
        (
            {"a": 1},
            {"b": [1, 2]},
            [("add", "items / b: 1, 2", "Added"), ("minus", "items / a: 1", "Removed")],
        ),
    ],
)
def test_a_change_is_described_by_item_and_field(before, after, expected):
    lines = describe_changes({"items": before}, {"items": after})
    assert [(line.icon[0], line.text, line.detail) for line in lines] == expected
