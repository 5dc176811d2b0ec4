import pytest

from deskmate.refactoring.delete import delete_definition
from deskmate.refactoring.extract import move_definition
from deskmate.refactoring.header import add_header
from deskmate.refactoring.text_edits import RefactoringError

SHAPES = '''"""Shapes."""

import math
import os, sys
from .units import SCALE

_TURN = 2


def square(x):
    return x * x


# Uses π.
def area(radius):
    from . import units

    return round(math.pi * square(radius) * _TURN * SCALE * units.SCALE)


def describe():
    return os.name and sys.platform and square(2)
'''
PYTHON = {
    "geo/__init__.py": "",
    "geo/units.py": "SCALE = 1\n",
    "geo/shapes.py": SHAPES,
    "geo/other.py": '"""Other."""\n\nimport math\nfrom .shapes import area\n\nUNIT = area(math.floor(1))\n',
    "main.py": "from geo.shapes import (\n    area,\n    describe,  # note\n)\nfrom geo.other import UNIT\n"
    "def f():\n    from geo.shapes import area as a\n    return a(1)\n"
    "print(area(1), describe(), UNIT, f())\n",
}


@pytest.mark.parametrize("name", ["area", "square", "describe", "_TURN"])
@pytest.mark.parametrize("new_path", ["geo/new.py", "geo/sub/new.py", "top.py", "geo/units.py"])
def test_a_python_program_runs_the_same_after_a_move(run_program, name, new_path):
    texts = PYTHON | move_definition(PYTHON, "geo/shapes.py", name, new_path)
    assert run_program(texts, "main.py") == "6 4 6 6\n"
    assert f"\ndef {name}(" not in texts["geo/shapes.py"] and f"\n{name} =" not in texts["geo/shapes.py"]


def test_a_move_takes_comments_private_dependencies_and_imports():
    changed = move_definition(PYTHON, "geo/shapes.py", "area", "geo/circle.py")
    assert changed["geo/circle.py"] == (
        "import math\nfrom .units import SCALE\nfrom .shapes import square\n\n_TURN = 2\n\n\n"
        + SHAPES[SHAPES.index("# Uses") : SHAPES.index("\n\ndef describe")]
    )
    assert changed["geo/shapes.py"] == (
        '"""Shapes."""\n\nimport os, sys\n\n\ndef square(x):\n    return x * x\n\n\n'
        + SHAPES[SHAPES.index("def describe") :]
    )
    assert changed["main.py"].startswith(
        "from geo.circle import area\nfrom geo.shapes import (\n    describe,  # note\n)\n"
    )


def test_a_definition_moves_above_its_use_in_a_module_that_imported_it(run_program):
    texts = PYTHON | move_definition(PYTHON, "geo/shapes.py", "area", "geo/other.py")
    assert run_program(texts, "main.py") == "6 4 6 6\n"
    assert texts["geo/other.py"].count("import math") == 1


@pytest.mark.parametrize(
    ("footer", "main"),
    [
        ("", "import a\nprint(a.f())"),
        ("", "import a as b\nprint(b.f())"),
        ("", "from a import *\nprint(f())"),
        ("__all__ = ['f']\n", "print(getattr(__import__('a'), chr(102))())"),
    ],
)
def test_an_exported_name_stays_importable_from_the_old_module(run_program, footer, main):
    texts = {"a.py": f"N = 3\n\n\ndef f():\n    return N\n{footer}", "main.py": main}
    assert run_program(texts | move_definition(texts, "a.py", "f", "new.py"), "main.py") == "3\n"


def test_a_move_copies_future_and_type_checking_imports():
    imports = "from __future__ import annotations\nfrom typing import TYPE_CHECKING\n"
    block = "if TYPE_CHECKING:\n    from os import PathLike\n"
    texts = {"a.py": f"{imports}{block}def f(path: 'PathLike[str]'): ...\n", "b.py": "import os\n"}
    text = move_definition(texts, "a.py", "f", "b.py")["b.py"]
    assert text.startswith("from __future__ import annotations\n") and block in text
    assert "from typing import TYPE_CHECKING\n" in text


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("def f(): pass\n", "f = 1\n", "already has"),
        ("from os import sep\ndef f(): return sep\n", "sep = 1\n", "something else called `sep`"),
        ("def f(): pass\ndef g(): f()\n", "from a import g\n", "import each other"),
        ("n = 0\ndef f():\n    global n\n    n += 1\ndef g(): return n\n", "", "reassigned"),
        ("class A:\n    def f(self): pass\n", "", "no top-level definition"),
        ("def f(:\n", "", "syntax error"),
    ],
)
def test_an_unsafe_move_is_refused(source, target, reason):
    with pytest.raises(RefactoringError, match=reason):
        move_definition({"a.py": source, "b.py": target}, "a.py", "f", "b.py")


COMMONJS = {
    "src/a.js": "'use strict';\nconst { sep, join } = require('path');\nconst { one } = require('./b');\n\n"
    "const TWO = 2;\n\n/** Adds. */\nfunction f() {\n  return join('x') + (one + TWO);\n}\n\n"
    "const g = () => sep + TWO;\n\nmodule.exports = { f, g };\n",
    "src/b.js": "const one = 1;\n\nmodule.exports = { one };\n",
    "main.js": "const { f, g } = require('./src/a');\nconsole.log(f(), g(), require('./src/a').f());\n",
}
MODULES = {
    "package.json": '{"type": "module"}',
    "src/a.js": "import path, { join } from 'path';\nimport { one } from './b.js';\n\nconst TWO = 2;\n\n"
    "export function f() {\n  return join('x') + (one + TWO);\n}\n\n"
    "export default function g() {\n  return path.sep + TWO;\n}\n",
    "src/b.js": "export const one = 1;\n",
    "main.js": "import g, { f as h } from './src/a.js';\nimport * as a from './src/a.js';\n"
    "console.log(h(), g(), a.f());\n",
}
TYPESCRIPT = {
    "package.json": '{"type": "module"}',
    "src/a.ts": "import { one } from './b.ts';\n\nexport interface Size { n: number }\n\n"
    "export const f = (size: Size = { n: 2 }) => 'x' + (one + size.n);\n"
    "export const g = (size?: Size) => '/2';\n",
    "src/b.ts": "export const one: number = 1;\n",
    "main.ts": "import { f, g, type Size } from './src/a.ts';\nconsole.log(f(), g(), f({ n: 2 } as Size));\n",
}


@pytest.mark.parametrize("texts", [COMMONJS, MODULES, TYPESCRIPT], ids=["commonjs", "modules", "typescript"])
@pytest.mark.parametrize(("name", "new_stem"), [("f", "lib/new"), ("g", "src/new"), ("f", "src/b")])
def test_a_script_runs_the_same_after_a_move(run_program, texts, name, new_stem):
    suffix = ".ts" if texts is TYPESCRIPT else ".js"
    changed = move_definition(texts, f"src/a{suffix}", name, new_stem + suffix)
    assert run_program(texts | changed, f"main{suffix}") == "x3 /2 x3\n"
    assert name == "g" or f"./{new_stem}" in changed[f"main{suffix}"]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "f",
            {
                "a.py": "import os, re\n\n__all__ = ['f', 'g']\n\n\n# Note.\n@re.purge\ndef f():\n    f()"
                "\n\n\ndef g():\n    return os\n",
                "b.py": "from a import f, g\nif g:\n    from a import f\n",
            },
            {
                "a.py": "import os\n\n__all__ = ['g']\n\n\ndef g():\n    return os\n",
                "b.py": "from a import g\nif g:\n    pass\n",
            },
        ),
        ("A.f", {"a.py": "class A:\n    def f(self): pass\n"}, {"a.py": "class A:\n    pass\n"}),
        ("N", {"a.py": "M = 1\nN = 2  # note\nO = 3\n"}, {"a.py": "M = 1\nO = 3\n"}),
        (
            "f",
            {"a.js": "const os = require('os');\n\nconst f = () => os;\n\nmodule.exports = { g: 1, f };\n"},
            {"a.js": "module.exports = { g: 1 };\n"},
        ),
        (
            "f",
            {"a.ts": "/** Note. */\nexport function f() {}\n", "index.ts": "export { f } from './a';\n"},
            {"a.ts": "", "index.ts": ""},
        ),
        (
            "A.f",
            {"a.js": "class A {\n  g() {}\n\n  f() {}\n}\n"},
            {"a.js": "class A {\n  g() {}\n}\n"},
        ),
    ],
)
def test_delete_removes_the_definition_with_its_imports_and_exports(name, before, after):
    assert delete_definition(before, next(iter(before)), name) == after


@pytest.mark.parametrize(
    ("name", "reason"), [("f", "still used at `b.py:2`"), ("x", "other names"), ("n", "statement of its own")]
)
def test_an_unsafe_deletion_is_refused(name, reason):
    texts = {"a.py": "def f(n): pass\nx, y = 1, 2\n", "b.py": "from a import f\nf(1)\n"}
    with pytest.raises(RefactoringError, match=reason):
        delete_definition(texts, "a.py", name)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "", "# A\n#\n# B\n"),
        ("a.py", "#!/bin/x\n# coding: utf-8\nx = 1\n", "#!/bin/x\n# coding: utf-8\n# A\n#\n# B\n\nx = 1\n"),
        ("a.js", "#!/bin/x", "#!/bin/x\n// A\n//\n// B\n"),
        ("a.rs", "#![allow(x)]\n", "// A\n//\n// B\n\n#![allow(x)]\n"),
        ("a.php", "<?php\nf();\n", "<?php\n// A\n//\n// B\n\nf();\n"),
        ("a.md", "---\na: 1\n---\n\nText\n", "---\na: 1\n---\n<!-- A -->\n<!--  -->\n<!-- B -->\n\nText\n"),
    ],
)
def test_a_header_follows_the_prologue_and_is_added_once(path, before, after):
    assert add_header({path: before, "a.json": "{}"}, "// A\n//\n// B") == {path: after}
    assert add_header({path: after}, "A\n\nB") == {}


def test_a_header_cannot_close_its_comment():
    with pytest.raises(RefactoringError):
        add_header({"a.css": ""}, "a */ b")
