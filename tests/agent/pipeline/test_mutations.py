import ast
import random

import pytest

from deskmate.agent.pipeline.minimization import minimize_candidate, special_cases_test_inputs
from deskmate.agent.pipeline.repair.mutations import generate_mutations
from deskmate.agent.pipeline.repair.syntax import repair_syntax

TEMPLATES = {
    "a.py": 'def f(a, b):\n    """Größe."""\n    self.left = self.right\n    {}\n    return a\n',
    "a.ts": "function f(a: number, b) {{\n  // Größe.\n  this.left = this.right;\n  {}\n  return a;\n}}\n",
}


@pytest.mark.parametrize(
    ("path", "faulty", "fixed"),
    [
        ("a.py", "c = a < b", "c = a <= b"),
        ("a.py", "c = a not in b", "c = a in b"),
        ("a.py", "c = a and b and f", "c = a or b or f"),
        ("a.py", "c = a[2]", "c = a[1]"),
        ("a.py", "c = range(len(a))", "c = range(len(a) + 1)"),
        ("a.py", "c = 2 * a", "c = 2 * (a - 1)"),
        ("a.py", "c = len(a)", "c = len(b)"),
        ("a.py", "c = self.left", "c = self.right"),
        ("a.py", "c = divmod(a, b)", "c = divmod(b, a)"),
        ("a.py", "c, d = a", "d, c = a"),
        ("a.py", "if a or b: pass", "if not (a or b): pass"),
        ("a.py", "if a and b: pass", "if b: pass"),
        ("a.py", "c = str(a + b) * 2", "c = (a + b) * 2"),
        ("a.py", "c = min(a)", "c = max(a)"),
        ("a.py", "c = a * 60", "c = a * 3600"),
        ("a.py", "c = 'Total:'", "c = 'Totals:'"),
        ("a.ts", "if (a === b) a++;", "if (a !== b) a++;"),
        ("a.ts", "if (a > b) a++;", "if (!(a > b)) a++;"),
        ("a.ts", "a = Math.floor(b);", "a = Math.ceil(b);"),
        ("a.ts", "a = a ? 1 : b;", "a = a ? b : 1;"),
        ("a.ts", "a = b.trim();", "a = b;"),
    ],
)
def test_the_fix_is_among_the_mutations(path, faulty, fixed):
    template = TEMPLATES[path]
    variants = [*generate_mutations(path, template.format(faulty), [4], "assert 3600 == 'Totals:'")]
    assert template.format(fixed) in variants
    assert len({*variants}) == len(variants)
    assert all(variant.startswith(template.format("@").partition("@")[0].rstrip()) for variant in variants)


def test_mutations_follow_the_order_of_the_lines_and_parse():
    text = 'def f(a):\n    """1 < 2"""\n    a = a < 1\n    a.clear()\n    return a < 1\n'
    variants = [*generate_mutations("a.py", text, [5, 4, 3, 2])]
    assert variants[0] == text.replace("return a < 1", "return a <= 1")
    assert text.replace("    a.clear()\n", "") in variants
    assert all(ast.get_docstring(ast.parse(variant).body[0]) == "1 < 2" for variant in variants)


@pytest.mark.parametrize(
    ("path", "faulty", "fixed"),
    [
        ("a.py", "def f(a)  # note\n    pass\n", "def f(a):  # note\n    pass\n"),
        ("a.py", "x = max(1, len('a)')\ny = 2\n", "x = max(1, len('a)'))\ny = 2\n"),
        ("a.py", "if f(1:\n    pass\n", "if f(1):\n    pass\n"),
        ("a.py", "x = f([1, 2)\n", "x = f([1, 2])\n"),
        ("a.py", "x = f(1))\n", "x = f(1)\n"),
        ("a.py", "x = f(a b)\n", "x = f(a, b)\n"),
        ("a.py", "print('a)\n", "print('a')\n"),
        ("a.py", "if a = 1:\n    pass\n", "if a == 1:\n    pass\n"),
        ("a.py", "x = [\n    1,\n    2,\ny = 1\n", "x = [\n    1,\n    2,\n]\ny = 1\n"),
        ("a.js", "f(g(1);\n", "f(g(1));\n"),
        (
            "a.js",
            "if (a) {\n  if (b) {\n    f();\n  g();\n}\n",
            "if (a) {\n  if (b) {\n    f();\n  }\n  g();\n}\n",
        ),
        ("a.js", "if (a) {\n  f();\n  }\n  g();\n}\n", "if (a) {\n  f();\n  g();\n}\n"),
    ],
)
def test_the_first_syntax_repair_is_the_fix(path, faulty, fixed):
    assert next(repair_syntax(path, faulty), None) == fixed
    assert not [*repair_syntax(path, fixed)]


@pytest.mark.parametrize("seed", range(20))
async def test_minimization_keeps_exactly_the_required_changes(seed):
    generator = random.Random(seed)
    before = {"a.py": "".join(f"value_{index} = 0\n" for index in range(12)), "old.txt": "x"}
    edited = generator.sample(range(12), 6)
    required = edited[: generator.randint(1, 2)]

    def edit_lines(indexes):
        return "".join(f"value_{index} = {int(index in indexes)}\n" for index in range(12))

    async def passes(trial):
        return all(f"value_{index} = 1" in trial.get("a.py", "") for index in required)

    candidate = {"a.py": edit_lines(edited), "old.txt": None, "new.txt": "y"}
    assert await minimize_candidate(before, candidate, passes) == {"a.py": edit_lines(required)}


async def test_minimization_is_bounded_and_leaves_no_unreachable_code():
    before = {"a.py": "def f():\n    a = 1\n    b = 2\n    cleanup()\n"}
    candidate = {"a.py": "def f():\n    a = 1\n    return 2\n"}
    trials = []

    async def passes(trial):
        trials.append(trial)
        return "return 2" in trial.get("a.py", "")

    assert await minimize_candidate(before, candidate, passes) == candidate
    trials.clear()
    files = {f"{index}.txt": "x" for index in range(30)}
    assert await minimize_candidate({}, files, passes, max_runs=5) == files and len(trials) == 5


@pytest.mark.parametrize(
    ("path", "code", "expected"),
    [
        ("a.py", "if n == 17:\n    return 'prime'", True),
        ("a.py", "if n == [3, 4]: return sum(n)", True),
        ("a.py", "if n in (17, 'abc'):\n    result = False", True),
        ("a.py", "return False if n == 'abc' else g(n)", True),
        ("a.py", "return {17: 'prime'}.get(n)", True),
        ("a.py", "match n:\n    case 17:\n        return 'prime'", True),
        ("a.js", "if (n === 17) { return 'prime'; }", True),
        ("a.js", "switch (n) { case 17: return 'prime'; }", True),
        ("a.js", "return n.join() == 'abc' ? false : g(n);", True),
        ("a.py", "if n == 0:\n    return False", False),
        ("a.py", "if n == 'abc':\n    return g(n)", False),
        ("a.py", "if n < 17:\n    return False", False),
        ("a.py", "if n == 99:\n    return False", False),
        ("a.py", "return {'abc': 17}", False),
    ],
)
def test_special_cases_of_test_inputs_are_detected(path, code, expected):
    tests = {"test_a.py": 'assert f(17) == "prime" and f([3,4]) == f(99) and f("abc") == f(0) == False'}
    tests["a.test.js"] = "assert.equal(f('abc'), false);"
    assert special_cases_test_inputs({path: "LIMIT = 99\n"}, {path: code}, tests) is expected


def test_statement_that_follows_an_identical_one_elsewhere_is_inserted():
    text = "def a(f):\n    f.flush()\n    f.close()\n\n\ndef b(f):\n    f.flush()\n"
    assert f"{text}    f.close()\n" in generate_mutations("a.py", text, [7])


def test_name_that_the_file_uses_in_the_same_context_is_tried_first():
    text = "def f(a, b, c, size):\n    if size < 1:\n        return a\n    if c < 9:\n        return b\n"
    variants = [*generate_mutations("a.py", text, [4])]
    assert variants.index(text.replace("c < 9", "size < 9")) < variants.index(text.replace("c < 9", "b < 9"))
