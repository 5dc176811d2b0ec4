import pytest

from deskmate.diagnostics.javascript import find_scope_errors


def list_codes(new, old="", path="a.ts"):
    return [item.code for item in find_scope_errors(path, f"export {{}};\n{old}", f"export {{}};\n{new}")]


@pytest.mark.parametrize("path", ["a.js", "a.ts"])
@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("const a = 1; a = 2;", "const-assignment"),
        ("const { a } = {}; function f() { a += 2; }", "const-assignment"),
        ("for (const a of []) a++;", "const-assignment"),
        ("export const a = 1; [a] = [2];", "const-assignment"),
        ("let a; const a = 1;", "redeclared-name"),
        ("function f(a) { let a; }", "redeclared-name"),
        ("const a = 1; function a() {}", "redeclared-name"),
        ("switch (1) { case 1: let a; case 2: let a; }", "redeclared-name"),
        ("if (1) { const a = 1; } console.log(a);", "undefined-name"),
        ("function f() { for (let i = 0; ; ) {} return i; }", "undefined-name"),
        ("try {} catch (error) {} throw error;", "undefined-name"),
    ],
)
def test_scope_error_is_reported_only_if_it_is_new(path, text, code):
    assert list_codes(text, path=path) == [code]
    assert list_codes(f"\n{text}", old=text, path=path) == []


@pytest.mark.parametrize(
    "text",
    [
        "const a = {}; a.b = 1; a[0]++; ({ b: a.c } = {});",
        "const a = 1; { let a; a = 2; } function f(a) { a = 2; } try {} catch (a) { a = 2; }",
        "const a = 1; function f() { if (1) { var a; } a = 2; } const g = (a) => { a++; };",
        "const a = 1; const f = ({ a }, ...b) => { a = b; }; for (let a of []) a = 2;",
        "const f = function f() {}; class A { f() {} static { let f; f = 1; } }",
        "for (let i = 0; ; ) { let i; } for (let i of []) {}",
        "{ var a; function f() {} } f(a); var a;",
        "let a; if (typeof a) {} for (a of []) {}",
        "const A = 1; type A = number; interface A {} function f(a: 1): void; function f(a) {}",
        "declare global { const shared: 1; } namespace N { export const b = 1; } namespace N { b + shared; }",
        "async function f(g) { await (0, g)(); g(await g<Record<string, unknown>>(1)); }",
        "import { a as b } from 'a'; const a = b;",
    ],
)
def test_valid_code_has_no_diagnostic(text):
    assert list_codes(text) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("let a: Iterator<number>;", "let a: Iterator<number> = Iterator.from([]);"),
        ("const { URL } = require('url'); new URL('');", "new URL('');"),
    ],
)
def test_global_constructor_is_not_a_removed_declaration(old, new):
    assert list_codes(new, old) == []
