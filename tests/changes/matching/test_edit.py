import random

import pytest

from deskmate.changes.matching.edit import compute_edit
from deskmate.errors import DeskmateError

CART = """\
class Cart:
    def total(self, tax):
        # add up the price of every item
        subtotal = sum(self.items)

        if tax:
            subtotal *= 1.2
        return round(subtotal, 2)

    def clear(self):
        self.items = []
"""
TAXED = CART.replace("1.2\n", "1.3\n            log(tax)\n")
RETURN = "        return round(subtotal, 2)\n"


def apply_edit(path, data, old, new):
    return compute_edit(path, data, old, new).data


def edit_string(text, old, new, path="a.py"):
    return apply_edit(path, text.encode(), old, new).decode()


def get_error(text, old, new, path="a.py"):
    with pytest.raises(DeskmateError) as raised:
        edit_string(text, old, new, path)
    return str(raised.value)


def number_lines(form, text, start=6):
    return "".join(form.format(*row) for row in enumerate(text.splitlines(keepends=True), start))


MALFORMED_EDITS = {
    "none": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "stripped": str.strip,
    "dedented": lambda text: ("\n" + text).replace("\n        ", "\n")[1:],
    "over-indented": lambda text: number_lines("  {1}", text),
    "tabs": lambda text: text.replace("    ", "\t"),
    "tabs, stripped": lambda text: text.replace("    ", "\t").strip(),
    "two spaces": lambda text: text.replace("    ", "  "),
    "trailing spaces": lambda text: text.replace(":\n", ":  \n"),
    "spacing": lambda text: text.replace(" *= ", "*="),
    "padded": lambda text: f"\n\n{text}\n",
    "fenced": lambda text: f"```python\n{text}```",
    "escaped": lambda text: text.replace("\n", "\\n"),
    "colon gutter": lambda text: number_lines("{}: {}", text),
    "tab gutter": lambda text: number_lines("{:6}\t{}", text),
    "bar gutter": lambda text: number_lines("{}|{}", text),
    "arrow gutter": lambda text: number_lines("{:4}→{}", text),
    "fenced gutter": lambda text: "```\n" + number_lines("{} | {}", text) + "```\n",
}
OLD = "        if tax:\n            subtotal *= 1.2\n"
NEW = "        if tax:\n            subtotal *= 1.3\n            log(tax)\n"


@pytest.mark.parametrize("slip", MALFORMED_EDITS)
def test_malformed_text_in_both_is_repaired(slip):
    assert edit_string(CART, MALFORMED_EDITS[slip](OLD), MALFORMED_EDITS[slip](NEW)) == TAXED


@pytest.mark.parametrize(
    "slip", [name for name in MALFORMED_EDITS if name not in ("padded", "escaped", "stripped")]
)
def test_malformed_text_in_old_alone_is_repaired(slip):
    assert edit_string(CART, MALFORMED_EDITS[slip](OLD), NEW) == TAXED


@pytest.mark.parametrize("slip", MALFORMED_EDITS)
def test_every_repair_is_reported(slip):
    result = compute_edit("a.py", CART.encode(), MALFORMED_EDITS[slip](OLD), MALFORMED_EDITS[slip](NEW))
    assert bool(result.repairs) == (slip not in ("none", "crlf", "stripped"))


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("return round(subtotal,2)", "x = 1\nreturn x", "        x = 1\n        return x\n"),
        ("return round(subtotal,2)", "if x:\n    return 1", "        if x:\n            return 1\n"),
        ("return round(subtotal,2)", "        return 1", "        return 1\n"),
        ("return round(subtotal,2)", "", ""),
        ("round(subtotal,2)", "round(subtotal, 3)", RETURN.replace("2", "3")),
        ("`round(subtotal, 2)`", "`subtotal`", "        return subtotal\n"),
    ],
)
def test_an_inexact_line_is_replaced_at_the_indentation_of_the_match(old, new, lines):
    assert edit_string(CART, old, new) == CART.replace(RETURN, lines)


def test_a_unique_old_is_always_replaced_literally():
    rng, case_count = random.Random(11), 0
    fragments = [
        *"abc1\n\n\n \t:+-\"'\\\f\xa0“}",
        "    ",
        "```",
        "1: ",
        "2|",
        "\\n",
        "@@",
        "def f():",
        "&lt;",
    ]
    for _ in range(3000):
        text, new = ("".join(rng.choices(fragments, k=rng.randint(0, size))) for size in (40, 12))
        old = text[rng.randint(0, len(text)) :][: rng.randint(1, 20)]
        if old and old != new and text.find(old) == text.rfind(old):
            path = rng.choice(["a.py", "a.md", "a.yaml", "a.go", "Makefile"])
            ending, encoding = rng.choice(["\n", "\r\n"]), rng.choice(["utf-8-sig", "utf-16"])
            before, expected = (
                f"☃\n{body}".replace("\n", ending).encode(encoding) for body in (text, text.replace(old, new))
            )
            if f"☃\n{text}".find(old) == text.find(old) + 2:
                result = compute_edit(path, before, old, new)
                assert (result.data, result.repairs) == (expected, ())
                case_count += 1
    assert case_count > 1500


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("He said “hello” twice.\n", 'said "hello"', 'said "goodbye"', "He said “goodbye” twice.\n"),
        ("Say “a” now.\n", '"a"', '"b" or "a"', 'Say "b" or “a” now.\n'),
        ("So it’s 1–9… ok\n", "it's 1-9...", "it's 2-9...", "So it’s 2–9… ok\n"),  # noqa: RUF001
        ("A “b\nc” d\n", '"b\nc"', '"b\ne"', "A “b\ne” d\n"),
        ('x = f("a", 1)\n', "f(“a”", "f(“b”", 'x = f("b", 1)\n'),
    ],
)
def test_part_of_a_line_matches_across_typography(text, old, new, expected):
    result = compute_edit("a.md", text.encode(), old, new)
    assert result.data.decode() == expected
    assert "typography" in result.repairs[0]


def test_an_escape_in_a_string_survives_decoded_line_breaks():
    text = 'a = "x\\n"\nb = 1\n'
    assert edit_string(text, 'a = "x\\n"\\nb = 1', 'a = "y\\nz"\\nb = 2') == 'a = "y\\nz"\nb = 2\n'


@pytest.mark.parametrize("old_indent", ["    ", "", "\t"])
def test_thousands_of_lines_are_reindented(old_indent):
    def make_lines(indent):
        return "".join(f"{indent}step_{index % 700}()\n" for index in range(6000))

    new = f"{old_indent}if ready:\n" + make_lines(old_indent + (old_indent or "    "))
    expected = "def f():\n    if ready:\n" + make_lines(" " * 8)
    assert edit_string("def f():\n" + make_lines("    "), make_lines(old_indent), new) == expected


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [
        ("a.py", CART, "self.items = []", "self.items = []\n\n\ndef helper():\n    pass"),
        (
            "a.py",
            CART,
            "    def clear(self):\n        self.items = []",
            "def clear(cart):\n    cart.items = []",
        ),
        ("a.py", CART, "            subtotal *= 1.2", "        subtotal *= 1.2"),
        ("a.py", CART, "sum(self.items)", r'"a\nb\1$&"'),
        ("a.py", CART, "self.items = []", "..."),
        ("a.py", CART, "        self.items = []", "        # self.items = []\n        pass"),
        ("a.py", "d = {\n1: 'a',\n}\n", "1: 'a',", "1: 'b',\n2: 'c',"),
        ("a.py", "x = f()\ng()\n", "g()", "f()\ng()"),
        ("a.py", CART, "self.items = []", 'self.items = """a\nb"""'),
        ("a.py", "def f():\n    return 1\n", "def f():", "def g():\n    return 1\n\ndef f():"),
        ("a.py", "a = 1  \n", "  \n", "\n"),
        ("a.c", "int f() {\n    g();\n}\n", "    g();", "#if X\n    g();\n#endif"),
        ("a.c", "if (a) {\n    g();\n}\n", "g();", "g();\n} else {\n    h();"),
        ("a.go", "func f() {\n\tg()\n}\n", "g()", "g(`\n  a: 1\n`)"),
        ("a.md", "# Use\n\nrun it\n", "run it", "```sh\nrun it\n```"),
        ("a.md", "milk\n", "milk", "- milk"),
        ("a.yaml", "a:\n  - b\n", "  - b", "  - b\n  - c"),
        ("a.txt", "你好世界\n", "世", "地"),
        ("a.txt", "one", "one", "one\n"),
        ("a.py", "for n in ns:\n    f(n)\n    log(n)\n", "    log(n)", 'log("done", n)'),
        ("a.yaml", "a:\n  b: 1\n  c: 2\n", "  c: 2", "c: 2"),
        ("a.c", "{\n\tf();\n \tg();\n}\n", "\tf();\n \tg();", "\th();\n \tg();"),
        ("a.py", 'd = {\n    "one",\n}\n', '    "one",', '    1: "one",\n    2: "two",\n    3: "three",'),
        ("a.py", "limit = 10\n", "limit = 1", "limit = 2"),
        ("a.py", "import a\nimport b\n", "import a", "import a\nimport b"),
    ],
)
def test_an_exact_edit_is_applied_literally(path, text, old, new):
    assert edit_string(text, old, new, path) == text.replace(old, new)


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n"),
        (b"a\rb\r", "a\nb", "a\nc\nd", b"a\rc\rd\r"),
        (b"a\nb\r\nc\n", "b", "x\ny", b"a\nx\r\ny\r\nc\n"),
        (b"x=1\n# ol\xe9\n", "x=1", "x=2", b"x=2\n# ol\xe9\n"),
        (b"\xef\xbb\xbfa\nb", "\ufeffa\nb\n", "\ufeffc\nd\n", b"\xef\xbb\xbfc\nd"),
        (b"min=0\nn=0\nn=0.5\n", "n=0", "n=1", b"min=0\nn=1\nn=0.5\n"),
        (b"", "", "x = 1\n", b"x = 1\n"),
    ],
)
def test_bytes_outside_the_edit_survive(data, old, new, expected):
    assert apply_edit("a.py", data, old, new) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [("all:\n    echo a", "all:\n    echo b"), ("  echo a", "  echo b")],
)
def test_a_makefile_keeps_its_tabs(old, new):
    assert edit_string("all:\n\techo a\n", old, new, "Makefile") == "all:\n\techo b\n"


def test_new_depths_take_the_files_style():
    go = "func f() {\n\tg()\n}\n"
    assert edit_string(go, "    g()", "    if x {\n        g()\n    }", "a.go") == (
        "func f() {\n\tif x {\n\t\tg()\n\t}\n}\n"
    )


def test_what_both_sides_miscopied_keeps_the_files_spelling():
    old = "# add up the prise of every item\nsubtotal=sum(self.items)\nif tax:\n"
    assert edit_string(CART, old, old.replace("tax", "tax > 0")) == CART.replace("if tax", "if tax > 0")
    assert edit_string('say("a", 1)\n', "say(“a”, 1)", "say(“a”, “b”)") == 'say("a", "b")\n'
    assert edit_string("x = 1  # “so” cafe\u0301\n", 'x = 1  # "so" café', 'x = 2  # "so" café') == (
        "x = 2  # “so” cafe\u0301\n"
    )
    assert edit_string("if a < b:\n    f()\n", "if a &lt; b:", "if a &lt;= b:") == "if a <= b:\n    f()\n"


@pytest.mark.parametrize("gap", ["...", "# ... existing code ...", "# unchanged", "…"])
def test_lines_that_both_sides_skip_stay(gap):
    old = f"    def total(self, tax):\n        {gap}\n{RETURN}"
    new = old.replace("tax", "tax=0").replace("2", "3")
    assert edit_string(CART, old, new) == CART.replace("tax):", "tax=0):").replace(", 2)", ", 3)")


@pytest.mark.parametrize(
    ("text", "old", "new", "reason"),
    [
        ("n=0\nn=0\n", "n=0", "n=1", "lines 1, 2"),
        ("k\nk\nk\n", "k\nk\n", "j\n", "lines 1, 2"),
        ("  a\n  b\n\ta\n\tb\n", "a\nb", "a\nc", "lines 1, 3"),
        ("a = 10\na = 11\n", "a = 1", "a = 2", "lines 1, 2"),
        ("“a” or “a”.\n", '"a"', '"b"', "more than once"),
        (CART, "return round(subtotal,2)", "x = 1\n        return x", "indent"),
        (TAXED, OLD, NEW, "already"),
        (CART, OLD.replace("1.2", "1.5"), NEW, "7:             subtotal *= 1.2"),
        (CART, OLD.replace("tax", "vat"), NEW.replace("if tax", "if vat"), "6:         if tax:"),
        ('join(" ")\n', 'join("")', 'join("-")', "closest"),
        ("d = {\n2: 'a',\n}\n", "1: 'a',", "1: 'b',", "closest"),
        (CART, "zzz qqq", "x", "Nothing like"),
        (CART, "", "x", "empty"),
        (CART, OLD, OLD, "same"),
        (CART, "def total(self, tax):\n    ...\n" + RETURN, "def total(self):\n    return 0", "in full"),
        (CART, CART, "class Cart:\n    x = 1\n    # rest of the class unchanged\n", "left out"),
        (CART, OLD, "        # ... existing code ...\n        log()\n", "left out"),
        (
            CART,
            OLD + RETURN,
            "        if vat:\n        # rest of the code is as it was\n" + RETURN,
            "left out",
        ),
        (CART, OLD.replace(" *= ", "*="), "@@ -1 +1 @@\n-other\n+thing\n", "diff"),
        (CART, OLD.replace(" *= ", "*="), f"<<<<<<< SEARCH\n{OLD}=======\n{NEW}>>>>>>> REPLACE\n", "markers"),
        (CART, "if tax:\nsubtotal *= 1.2\n", "if tax:\nsubtotal *= 1.2\nlog()\n", "indent"),
        (CART, "1.2", "'\udc80'", "U+DC80"),
        (CART, "1.2", "'\0'", "NUL"),
    ],
)
def test_an_ambiguous_edit_is_refused_with_a_reason(text, old, new, reason):
    assert reason in get_error(text, old, new)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"x = 1\n\0\1\2", "binary"),
        ("x = 1\n# Größe und Qualität\n".encode("cp1252"), "cannot be saved"),
        (
            "x = 1\n# これは設定ファイルです。変更しないでください。".encode("cp932") + b"\x87\x90\n",
            "alter bytes",
        ),
    ],
)
def test_a_file_that_cannot_hold_the_edit_is_refused(data, reason):
    with pytest.raises(DeskmateError, match=reason):
        apply_edit("a.py", data, "x = 1", "x = '→'")


def test_huge_files_are_edited_and_their_refusals_stay_short():
    line = "var a=1;" * 100_000
    assert edit_string(f"{line}go(1);{line}", "go(1)", "go(2)", "a.js") == f"{line}go(2);{line}"
    for text, old in [
        (line, "var a=1"),
        (line + "“", "var a=1;" * 30 + "b"),
        (line, "var a=2;" * 30),
        ("k\n" * 50_000, "k\nk\n"),
    ]:
        assert len(get_error(text, old, "x", "a.js")) < 500


def test_any_malformed_edit_changes_the_quoted_lines_correctly_or_nothing():
    rng, applied = random.Random(7), 0
    for _ in range(400):
        lines = [f"{'    ' * rng.randint(2, 4)}step_{n} = run({rng.randint(0, 9)})\n" for n in range(12)]
        start = rng.randrange(9)
        old = "".join(lines[start : start + rng.randint(1, 4)])
        new = old.replace("run(", "walk(1, ", 1)
        slip, ending = rng.choice(list(MALFORMED_EDITS.values())), rng.choice(["\n", "\r\n"])
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        text = "".join(lines)
        before, after = (x.replace("\n", ending).encode(encoding) for x in (text, text.replace(old, new)))
        try:
            assert apply_edit("a.py", before, slip(old), slip(new)) == after
            applied += 1
        except DeskmateError:
            pass
    assert applied >= 390


def test_random_input_is_applied_or_refused_but_never_crashes():
    rng = random.Random(3)
    parts = [*'ab\n\n\n \t:+-#"\\\f\xa0\u200b“}', "    ", "...", "```", "1: ", "2|", "\\n", "\r\n", "@@"]
    for _ in range(3000):
        text, old, new = ("".join(rng.choices(parts, k=rng.randint(0, size))) for size in (25, 6, 8))
        if rng.random() < 0.6:
            old = text[rng.randint(0, len(text)) :][: rng.randint(1, 14)].replace(" ", rng.choice(["", " "]))
        try:
            result = edit_string(f"top\n{text}", old, new, rng.choice(["a.py", "a.md", "Makefile"]))
        except DeskmateError as error:
            assert str(error)
        else:
            assert result.startswith("top")
