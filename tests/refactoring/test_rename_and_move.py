"""In the templates, `@` marks a reference to the renamed symbol and `NAME` an unrelated use of its name."""

import pytest

from deskmate.refactoring.move import move_file
from deskmate.refactoring.rename import rename_symbol
from deskmate.refactoring.text_edits import RefactoringError

PYTHON_FUNCTION = """def @(row):
    return row["NAME"], "SELECT NAME FROM t", row.NAME, f"é{@(row)} NAME"  # NAME
__all__ = ["@"]
def parameter(NAME, other=@):
    return lambda: call(NAME=NAME)
def local():
    for _, NAME in []:
        print(NAME)
def handler():
    with open("f") as NAME:
        return NAME
def rebind():
    global @
    @ = call(NAME=@)
class Order:
    NAME: int = 0
    copy = NAME
    def get(self):
        return @(self.NAME), [NAME for NAME in @(1)]
"""
RENAME_CASES = {
    "python function": {
        "pkg/a.py": PYTHON_FUNCTION,
        "pkg/__init__.py": "from .a import *\n",
        "pkg/b.py": "from . import a\nfrom .a import @ as get\na.@(get)\n",
        "main.py": "import pkg.a, pkg.a as m, json\nfrom pkg import @\npkg.a.@(m.@, json.NAME, @)\n",
        "own.py": "def NAME(): pass\nNAME()\n",
        "external.py": "from elsewhere import NAME\nNAME()\n",
    },
    "python parameter": {"a.py": "def f(@):\n    return @\nf(@=1)\ndict(NAME=2)\nNAME = 3\n"},
    "python method": {
        "a.py": "class A:\n    def @(self):\n        return self.@\nclass B(A):\n    def @(self): pass\n"
        "class C:\n    def NAME(self):\n        self.NAME()\nc = C()\nc.NAME(A().@)\n"
        "def f(b: B, NAME):\n    b.@()\n"
    },
    "es module": {
        "a.js": "export function @(r) { return [r.NAME, 'NAME', {NAME: @}]; }\nconst f = (NAME) => NAME;\n",
        "b.ts": "import {@} from './a';\nimport * as a from './a.js';\n"
        "function g({NAME}) { return NAME; }\n@(a.@);\n{ let NAME = 1; NAME++; }\n",
    },
    "commonjs": {
        "a.js": "function @() {}\nmodule.exports = { @ };\n",
        "b.js": "const { @ } = require('./a');\nconst a = require('./a');\n@(a.@, other.NAME);\n",
    },
    "go": {
        "p/a.go": 'package p\nfunc @() {}\nfunc f(NAME int) { g(NAME, "NAME", T{NAME: 1}) }\n',
        "p/b.go": "package p\nfunc h() { @(); x.NAME() }\n",
    },
    "c": {
        "a.c": "int @(int x) { return x; }\nint f(int NAME) { return NAME; }\n",
        "a.h": "int @(int x);\n",
        "b.c": 'int g(void) { return @(s.NAME) + h("NAME"); }\n',
    },
    "java": {"A.java": "class A {\n int @() { return 1; }\n int f(int NAME) { return @() + NAME; } }\n"},
    "rust": {"a.rs": 'pub fn @() {}\nfn f() { @(); s.NAME; "NAME"; }\nfn g(NAME: u8) { h(NAME); }\n'},
}


def render_files(templates, name):
    return {path: text.replace("@", name).replace("NAME", "order_id") for path, text in templates.items()}


@pytest.mark.parametrize("case", RENAME_CASES)
def test_rename_changes_exactly_the_references(case):
    before, expected = (render_files(RENAME_CASES[case], name) for name in ("order_id", "get_id"))
    assert before | rename_symbol(before, next(iter(before)), "order_id", "get_id", range(1, 4)) == expected


def test_rename_keeps_the_key_of_a_shorthand_property():
    texts = {"a.js": "function f() {}\nsend({ f });\n"}
    result = rename_symbol(texts, "a.js", "f", "g")
    assert result == {"a.js": "function g() {}\nsend({ f: g });\n"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("def f(): pass\ndef h(g):\n    return f()\n", "already has"),
        ("def f(): pass\ng = 1\n", "already has"),
        ("class A:\n    def f(self): pass\nclass B:\n    def f(self): pass\nload().f()\n", "a.py:5"),
    ],
)
def test_an_unsafe_rename_is_refused(text, reason):
    with pytest.raises(RefactoringError, match=reason):
        rename_symbol({"a.py": text}, "a.py", "f", "g", range(1, 3))


PACKAGE = {
    "pkg/__init__.py": "",
    "pkg/a.py": "from . import b\nfrom .b import VALUE as B\nfrom .sub.c import C\nVALUE = b.VALUE + B + C\n",
    "pkg/b.py": "VALUE = 1\n",
    "pkg/sub/__init__.py": "",
    "pkg/sub/c.py": "C = 5\n",
    "pkg/user.py": "from . import b, a as x\nfrom .a import VALUE\nassert x.VALUE == VALUE == b.VALUE + 6\n",
    "pkg/sub/user.py": "def f():\n    from .. import (\n        a,  # note\n        b,\n    )\n"
    "    return a, b\nf()\n",
    "main.py": "from pkg import a, b\nimport pkg.a as m, pkg.user, pkg.sub.user\nfrom pkg.a import VALUE\n"
    "import dotted\nif b: from pkg import a as z, b\nprint(a.VALUE, m.VALUE, z.VALUE, VALUE, 'pkg.a')\n",
    "dotted.py": "import importlib, pkg.a\nassert pkg.a.VALUE == 7 and pkg.__name__\n"
    "importlib.import_module('pkg.a')\n",
}


@pytest.mark.parametrize("new_path", ["pkg/z.py", "pkg/sub/a.py", "pkg/new/z.py", "lib/a.py", "top.py"])
def test_every_import_resolves_after_a_move(run_program, new_path):
    texts = PACKAGE | move_file(PACKAGE, "pkg/a.py", new_path)
    assert run_program(texts, "main.py") == "7 7 7 7 pkg.a\n"
    assert "# note" in texts["pkg/sub/user.py"]


def test_a_move_to_an_invalid_module_path_is_refused():
    with pytest.raises(RefactoringError, match="not a valid module path"):
        move_file(PACKAGE, "pkg/a.py", "pkg/my-file.py")


def test_a_script_move_changes_specifiers_but_not_other_strings():
    texts = {"a.ts": "export * from './b.js';\nlog(\"from './b'\");\n", "b.ts": "import './c';\n", "c.ts": ""}
    assert move_file(texts, "b.ts", "lib/b.ts") == {
        "a.ts": "export * from './lib/b.js';\nlog(\"from './b'\");\n",
        "b.ts": None,
        "lib/b.ts": "import '../c';\n",
    }


def test_a_qualified_name_selects_one_of_several_symbols():
    text = "class A:\n    def f(self, n): return n\nclass B:\n    def f(self, n): return n\nB().f(1)\n"
    assert rename_symbol({"a.py": text}, "a.py", "B.f", "g")["a.py"].endswith(
        "g(self, n): return n\nB().g(1)\n"
    )
    with pytest.raises(RefactoringError, match="several symbols called `f`, on lines 2, 4"):
        rename_symbol({"a.py": text}, "a.py", "f", "g")


@pytest.mark.parametrize("new_name", ["class", "a b", "1st", "a.b", "", "f"])
def test_an_invalid_new_name_is_refused(new_name):
    with pytest.raises(RefactoringError, match="not a valid new name"):
        rename_symbol({"a.py": "def f(): pass\n"}, "a.py", "f", new_name)


def test_a_move_does_not_overwrite_a_file():
    with pytest.raises(RefactoringError, match="already exists"):
        move_file(PACKAGE, "pkg/a.py", "pkg/b.py")
