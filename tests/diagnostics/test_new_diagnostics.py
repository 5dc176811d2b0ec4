import os
from types import SimpleNamespace

import pytest

from deskmate.diagnostics import python
from deskmate.diagnostics.check import find_new_diagnostics
from deskmate.diagnostics.diagnostic import DiagnosticsError
from deskmate.project.root import OutsideProjectError
from tests.support.files import snapshot_directory, write_files

CART = "class Cart:\n    def add(self, item, count=1):\n        self.last = item\n"
FILES = {
    "src/shop/__init__.py": "from shop.cart import Cart\n",
    "src/shop/cart.py": CART,
    "src/shop/util/text.py": "def shout(text):\n    return text.upper()\n",
    "tests/test_cart.py": "from shop import Cart\n\ncart = Cart()\ncart.add(1, count=2)\nprint(cart.last)\n",
    "legacy.py": "def run():\n    return missing\n",
}


@pytest.fixture
def check(workspace, project_root):
    write_files(project_root, FILES)

    async def check(candidate, **options):
        before = snapshot_directory(project_root)
        diagnostics = await find_new_diagnostics(workspace, candidate, **options)
        assert snapshot_directory(project_root) == before
        return [f"{item.path}:{item.line} {item.code}" for item in diagnostics]

    return check


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.py", "x = 1\ny = (\n"), ("a.json", "{\n,}"), ("a.go", "package a\nfunc {"), ("a.ts", "\nlet = = 1")],
)
async def test_syntax_error_is_reported(check, path, text):
    assert await check({path: text}) == [f"{path}:2 syntax-error"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("print(total)", "F821"),
        ("print('%s %s' % (1,))", "F507"),
        ("import os; os.path.joins('a')", "missing-attribute"),
        ("from shop.util.text import shout; shout()", "missing-argument"),
        ("from shop.cart import Basket", "missing-module-member"),
        ("[].push(1)", "missing-attribute"),
        ("import shop.basket", "import-not-found"),
        ("from typing import Lists", "missing-module-member"),
    ],
)
async def test_defect_in_a_new_file_is_reported(check, text, code):
    assert await check({"-new/a b.py": text}) == [f"-new/a b.py:1 {code}"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CART.replace("count", "amount"), "tests/test_cart.py:4 unknown-argument"),
        (CART.replace("last", "newest"), "tests/test_cart.py:5 missing-attribute"),
        (CART + "    def __init__(self, owner): ...\n", "tests/test_cart.py:3 missing-argument"),
        (None, "src/shop/__init__.py:1 import-not-found"),
    ],
)
async def test_unchanged_caller_is_checked(check, text, expected):
    assert await check({"src/shop/cart.py": text}) == [expected]


@pytest.mark.parametrize(
    "candidate",
    [
        {"legacy.py": "import os\n\n\ndef run():\n    return [missing]\n"},
        {"legacy.py": None, "moved.py": FILES["legacy.py"]},
        {"a.py": "import os,sys\nx=1;l=2\nif x == None: pass\n"},
        {"a.py": "import unknown.module\nfrom pytest import anything\nanything(1).b\n"},
        {"a.py": "import pytest, shop\nwith pytest.raises(TypeError):\n    shop.Cart().add()\n"},
        {"a.py": "try:\n    from shop import fast\nexcept ImportError:\n    pass\n"},
        {"a.py": "def get_last(cart: object):\n    return cart.last\n"},
        {"a.ipynb": "# %% [code]\nx = 1\n"},
    ],
)
async def test_old_errors_style_and_intended_errors_are_not_reported(check, candidate):
    assert await check(candidate) == []


async def test_fixing_a_syntax_error_does_not_expose_old_errors(check, project_root):
    write_files(project_root, {"a.py": "print(missing\n"})
    assert await check({"a.py": "print(missing)\n"}) == []


async def test_pending_changes_are_the_base(check, workspace):
    workspace.set_text("src/shop/cart.py", CART.replace("count", "amount"))
    assert await check({"a.py": "from shop import Cart\nCart().add(1, amount=2)\n"}) == []
    assert await check({}, baseline={"src/shop/cart.py": CART}) == ["tests/test_cart.py:4 unknown-argument"]


async def test_project_configuration_and_programs_are_not_used(check, project_root, monkeypatch):
    program = f"#!/bin/sh\n: > {project_root}/executed\n"
    programs = {f".venv/bin/{name}": program for name in ("python", "python3", "uv", "ty", "ruff")}
    write_files(project_root, {"ty.toml": "[", "ruff.toml": "[", "pyproject.toml": "[", **programs})
    for path in programs:
        (project_root / path).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project_root}/.venv/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TY_UV", "1")
    script = "# /// script\n# dependencies = ['a']\n# ///\nlen()\n"
    assert await check({"a.py": script}) == ["a.py:4 missing-argument"]


async def test_values_of_other_files_are_not_quoted(workspace, project_root):
    write_files(project_root, {"settings.py": "from typing import Final\nPASSWORD: Final = 'hunter2'\n"})
    [item] = await find_new_diagnostics(workspace, {"a.py": "import settings\nsettings.PASSWORD.nothing\n"})
    assert "hunter2" not in item.message


async def test_symbolic_links_are_not_written_through(check, project_root):
    (project_root / "alias").symlink_to("src/shop")
    assert await check({"alias/new.py": "nothing\n"}) == ["alias/new.py:1 F821"]
    with pytest.raises(OutsideProjectError):
        await check({"../a.py": "x = 1\n"})


async def test_timeout_is_an_error(check, monkeypatch):
    monkeypatch.setattr(python, "TIMEOUT_SECONDS", 0)
    with pytest.raises(DiagnosticsError, match="did not finish"):
        await check({"a.py": "x = 1\n"})


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("function f(a) { return a; }\nfunction g() { return {a, b: c}; }", ["a", "c"]),
        ("const {a, b: [c = d], ...e} = f;", ["d", "f"]),
        ("const f = (a = b) => a; export { g };", ["b", "g"]),
        ("f(); function f() { if (f) { var a; } return a + arguments[0] + process.env.x; }", []),
        ("import a, {b as c} from 'm'; export {d as e} from 'm'; export * as f from 'm'; a(c);", []),
        ("try {} catch (e) { for (const k of e) k; } x: for (;;) break x; new ResizeObserver();", []),
        ("/* global ga */ ga(); if (typeof hook === 'function') hook();", []),
        ("const f = function g() { return g; }; class A { m(b) { return <div id={b + c}/>; } }", ["c"]),
    ],
)
async def test_undefined_javascript_identifiers(workspace, text, names):
    diagnostics = await find_new_diagnostics(workspace, {"a.js": f"export {{}};\n{text}"})
    assert [item.message for item in diagnostics] == [f"Undefined name `{name}`" for name in names]


async def test_classic_script_may_use_globals_but_not_a_removed_declaration(check, project_root):
    write_files(project_root, {"a.js": "class Store {}\nnew Store();\n"})
    assert await check({"a.js": "sharedHelper();\nnew Store();\n"}) == ["a.js:2 undefined-name"]


async def test_compiler_reports_new_errors_of_the_enclosing_package(check, project_root):
    write_files(project_root, {"my app/tsconfig.json": "{}", "my app/b.ts": "old();\nf(1);\n"})
    old_error = "b.ts(1,1): error TS2304: Cannot find name 'old'.\n"
    new_error = "b.ts(2,3): error TS2554: Expected 0 arguments, but got 1.\n"

    async def run_in_sandbox(candidate, language, code):
        assert language == "shell" and "cd './my app' && tsc" in code
        return SimpleNamespace(output=old_error + new_error * bool(candidate), timed_out=False)

    candidate = {"my app/src/a.ts": "function f() {}\n"}
    assert await check(candidate, run_in_sandbox=run_in_sandbox) == ["my app/b.ts:2 TS2554"]


async def test_definition_that_a_stub_omits_is_no_defect(check, project_root):
    write_files(project_root, {"zones/__init__.py": "class Zone: ...\n", "zones/__init__.pyi": ""})
    assert await check({"a.py": "from zones import Zone\n"}) == []
    assert await check({"a.py": "from zones import Area\n"}) == ["a.py:1 missing-module-member"]


async def test_new_return_annotation_must_match_the_existing_code(check, project_root):
    write_files(project_root, {"a.py": "def f():\n    return 1\n"})
    assert await check({"a.py": "def f() -> str:\n    return 1\n"}) == ["a.py:2 invalid-explicit-return"]
    assert await check({"a.py": "def f() -> int:\n    return 1\n"}) == []
