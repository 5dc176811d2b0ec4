import pytest

from deskmate.agent.pipeline.generate.cases import parse_cases
from deskmate.syntax.source_file import SourceFile

UNITTEST = """class T(TestCase):
    def setUp(self):
        self.a = f(1)
    def test_equal(self):
        self.assertEqual(self.a, f(2))
"""


@pytest.mark.parametrize(
    ("path", "script", "expected"),
    [
        ("a.py", "x = 1\ny = 2\nprint('label:', f(x))\nprint('done')", [["x = 1", "f(x)"]]),
        ("a.py", "def test_a():\n    assert f(1) == 'guess'\n    assert f(2)", [["f(1)"], ["f(2)"]]),
        ("a.py", "print(f'Result: {f(1)!r}')", [["f(1)"]]),
        ("a.py", "def f(x):\n    print(f(x - 1))", []),
        ("a.py", UNITTEST, [["a = f(1)", "a == f(2)"]]),
        (
            "a.js",
            "it('a', () => {\n  const r = f(1);\n  assert.equal(r, 2);\n});",
            [["const r = f(1);", "r"]],
        ),
        ("a.js", "expect(f('')).toBe(1);", [["f('')"]]),
    ],
)
def test_observed_expressions_are_extracted_with_their_setup(path, script, expected):
    assert [[*case.setup, case.expression] for case in parse_cases(SourceFile(path, script), "f")] == expected
