import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.search.document import build_document
from deskmate.search.tokenizer import tokenize
from deskmate.syntax.symbols import extract_symbols

CASES = {
    "a.py": (
        "import os\nLIMIT = 3\n\n@cached\n@other(1)\nasync def load():\n    inner = 1\n\n"
        "class Stock:\n    size: int = 0\n\n    @property\n    def names(self):\n        return []\n"
        "if os.name:\n    def posix(): ...\na, b = 1, 2\n",
        "constant LIMIT 2-2; function load 4-7; class Stock 9-14; field Stock.size 10-10; "
        "method Stock.names 12-14; function posix 16-16",
    ),
    "a.js": (
        "const fs = require('fs');\nexport const add = (a) =>\n  a + 1;\nclass Store {\n  #size = 0;\n"
        "  static open() {}\n}\nStore.prototype.close = function () {};\nexports.parse = function () {};\n"
        "module.exports = { add, save() {}, load: () => 1 };\nvar A = 1,\n  B = 2;\n",
        "function add 2-3; class Store 4-7; field Store.#size 5-5; method Store.open 6-6; "
        "method Store.close 8-8; function parse 9-9; function save 10-10; function load 10-10; "
        "constant A 11-11; constant B 12-12",
    ),
    "wrapped.js": (
        "(function (root) {\n  function helper() {}\n})(this);\nmodule.exports = function main() {};\n",
        "function helper 2-2; function main 4-4",
    ),
    "a.ts": (
        "export interface Shape {\n  area(): number;\n}\ntype Id = string;\n@Component({})\n"
        "export class Box {\n  @Input()\n  open(): void {}\n}\nnamespace N {\n  export function f() {}\n}\n",
        "class Shape 1-3; method Shape.area 2-2; type Id 4-4; class Box 5-9; method Box.open 7-8; "
        "function f 11-11",
    ),
    "A.java": (
        "class A {\n  static final int MAX = 1;\n  A() {}\n  @Override\n  public String toString() {\n"
        "    return null;\n  }\n  enum Kind { X; void go() {} }\n}\n",
        "class A 1-9; constant A.MAX 2-2; method A.A 3-3; method A.toString 4-7; class A.Kind 8-8; "
        "method Kind.go 8-8",
    ),
    "a.go": (
        "package a\nconst (\n\tKilo = 1\n\tMega = 2\n)\ntype Stock struct {\n\tn int\n}\n"
        "func (s *Stock) Add() {}\nfunc New() {}\nvar cache = 1\n",
        "constant Kilo 3-3; constant Mega 4-4; class Stock 6-8; method Stock.Add 9-9; function New 10-10; "
        "variable cache 11-11",
    ),
    "a.rs": (
        "const MAX: u8 = 1;\n#[derive(Debug)]\npub struct Stock<T> { n: T }\nimpl<T> Show for Stock<T> {\n"
        "    #[inline]\n    fn show(&self) {}\n}\nmod tests {\n    fn works() {}\n}\n",
        "constant MAX 1-1; class Stock 2-3; method Stock.show 5-6; function works 9-9",
    ),
    "a.c": (
        "#define SIZE 4\nstruct node { int n; };\ntypedef struct { int x; } point;\nstatic int count = 0;\n"
        "#ifdef X\nstatic char *name(struct node *n) {\n  return 0;\n}\n#endif\n",
        "constant SIZE 1-1; class node 2-2; type point 3-3; variable count 4-4; function name 6-8",
    ),
    "a.cpp": (
        "namespace n {\ntemplate <class T>\nclass Box {\n  int size() const { return 1; }\n};\n"
        "int &Box::get() { return x; }\n}\n",
        "class Box 2-5; method Box.size 4-4; method Box.get 6-6",
    ),
    "a.rb": (
        "class Cart\n  def total\n    0\n  end\nend\n",
        "class Cart 1-5; method Cart.total 2-4",
    ),
    "a.sh": ("set -e\nbuild() {\n  make\n}\n", "function build 2-4"),
    "a.md": (
        "# Top\n\n```sh\n# no heading\n```\n## Use\ntext\n\n# Next\n",
        "section Top 1-7; section Top.Use 6-7; section Next 9-9",
    ),
    "a.rst": ("Top\n===\n\nUse\n---\ntext\n", "section Top 1-6; section Top.Use 4-6"),
    "a.toml": (
        'name = "x"\n[tool.x]\nlist = [\n  1,\n]\nport = 1\n',
        "key name 1-1; section tool.x 2-6; key tool.x.list 3-5; key tool.x.port 6-6",
    ),
    "a.yaml": (
        "server:\n  port: 80\n  hosts:\n  - a\n  - b\ndebug: true\n",
        "key server 1-5; key server.port 2-2; key server.hosts 3-5; key debug 6-6",
    ),
    "a.json": (
        '{\n  "scripts": {\n    "test": "x"\n  },\n  "main": "a"\n}\n',
        "key scripts 2-4; key scripts.test 3-3; key main 5-5",
    ),
    "Makefile": ("CC = gcc\ntest: all\n\t./run\n", "key CC 1-1; key test 2-3"),
    "notes": ("\none\n" + "word\n" * 9 + "\ntwo\n", "block  2-11; block  13-13"),
}


def describe_symbols(path, text):
    return "; ".join(
        f"{s.kind} {s.parent + '.' if s.parent else ''}{s.name} {s.start}-{s.end}"
        for s in extract_symbols(path, text)
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("path", CASES)
def test_outline(path, ending):
    text, expected = CASES[path]
    assert describe_symbols(path, text.replace("\n", ending)) == expected


def test_a_syntax_error_leaves_the_other_symbols():
    assert "function after" in describe_symbols("a.py", "def broken(:\n    pass\n\ndef after():\n    pass\n")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.js", "x = " + "{a:" * 3000 + "1" + "}" * 3000),
        ("a.js", "{" * 3000 + "}" * 3000),
        ("a.rb", " " * 99_999),
    ],
    ids=["objects", "blocks", "spaces"],
)
def test_extreme_input_is_outlined(path, text):
    assert all(symbol.start == symbol.end == 1 for symbol in extract_symbols(path, text))


LINES = sorted({line for text, _ in CASES.values() for line in text.split("\n")} | {"\f", "é\u2028x"})


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(CASES)), st.lists(st.sampled_from(LINES), max_size=25))
def test_regions_lie_in_the_file_and_hold_every_word_once(path, lines):
    text = "\n".join(lines)
    document = build_document(path, text)
    assert all(1 <= region.start <= region.end <= max(len(lines), 1) for region in document.regions)
    assert sorted(document.body.split()) == sorted(tokenize(text).split())
