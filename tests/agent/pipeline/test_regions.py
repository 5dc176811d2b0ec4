import random

from deskmate.agent.pipeline.regions import select_region
from deskmate.syntax.source_file import SourceFile


def test_merged_rewrite_has_the_new_code_and_all_hidden_lines():
    rng = random.Random(3)
    for _ in range(200):
        kinds = ["        a{} = 1", "        # comment {}", "", '        s{} = "x  y"']
        body = ["        first = 0", *(rng.choice(kinds).format(index) for index in range(rng.randint(0, 8)))]
        source = SourceFile("a.py", "\n".join(["class A:", "    def f(self):", *body, "z = 0", ""]))
        region = select_region(source.locations[1], "", 50)
        lines = region.text.split("\n")
        for index in range(rng.randint(0, 3)):
            start = rng.randint(2, len(lines))
            lines[start : start + rng.randint(0, 2)] = [f"    new{index} = 2"] * rng.randint(0, 2)
        merged = region.merge_rewrite("\n".join(lines))
        assert select_region(merged.locations[1], "", 50).text.split("\n") == lines
        hidden = [[line for line in side.lines if "=" not in line] for side in (source, merged)]
        assert hidden[0] == hidden[1]


def test_new_first_statement_follows_the_docstring():
    source = SourceFile("a.py", 'def f(a):\n    """Doc."""\n    # Why.\n    return a\n')
    merged = select_region(source.locations[0], "", 50).merge_rewrite("def f(a):\n    a += 1\n    return a")
    assert merged.lines[1:3] == ['    """Doc."""', "    a += 1"]


def test_multiline_string_keeps_its_blank_lines_and_indentation():
    source = SourceFile("a.py", "class A:\n    def f(self):\n        return 1\n")
    merged = select_region(source.locations[1], "", 50).merge_rewrite(
        'def f(self):\n    return """a\n\n  b"""'
    )
    assert merged.text.endswith('        return """a\n\n  b"""\n')
