import pytest

from deskmate.changes.matching.edit import edit_text
from deskmate.errors import DeskmateError


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ('A = "x"\n', "A = 'x'", "A = 'y'", 'A = "y"\n'),
        ("f(a, 'x')\n", 'a, "x"', 'a, "y"', "f(a, 'y')\n"),
        ('print(f"{a}")\n', "print(f'{a}')", "print(f'{b}')  # it's b's", "print(f\"{b}\")  # it's b's\n"),
        ('put("x");\n', "put('x');", "put('x', 'c');", "put(\"x\", 'c');\n"),
        ('echo "a"\n', "echo 'a'", "echo '$a'", "echo '$a'\n"),
        ("A = \"x\"\nA = 'x'\n", "A = 'x'", "A = 'y'", "A = \"x\"\nA = 'y'\n"),
    ],
)
def test_other_string_delimiter_matches_and_the_file_keeps_its_own(text, old, new, expected):
    assert edit_text("a.txt", text, old, new).text == expected


def test_two_matches_with_the_other_delimiter_are_refused():
    with pytest.raises(DeskmateError):
        edit_text("a.py", 'f("x")\nf("x")\n', "f('x')", "f('y')")
