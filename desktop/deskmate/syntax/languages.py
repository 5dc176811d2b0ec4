"""The language table, and the role of a file in its project."""

import re
from typing import Literal

type FileRole = Literal["source", "test", "docs", "generated"]
# Weight of a search match, unless the query asks for that role.
ROLE_WEIGHTS: dict[FileRole, float] = {"source": 1.0, "test": 0.62, "docs": 0.6, "generated": 0.35}

_CODE = {
    "python": "py pyi pyw pyx", "javascript": "js jsx mjs cjs", "typescript": "ts tsx mts cts",
    "java": "java", "go": "go", "rust": "rs", "c": "c h", "c++": "cpp cc cxx hpp hh hxx", "c#": "cs",
    "ruby": "rb", "php": "php", "shell": "sh bash zsh", "lua": "lua", "kotlin": "kt kts", "swift": "swift",
    "scala": "scala", "perl": "pl pm", "dart": "dart", "r": "r", "sql": "sql", "vue": "vue svelte",
    "html": "html htm", "css": "css scss less", "haskell": "hs", "elixir": "ex exs", "julia": "jl",
}  # fmt: skip
_OTHER = {
    "markdown": "md markdown mdx", "rst": "rst", "text": "txt", "json": "json jsonc", "yaml": "yaml yml",
    "toml": "toml", "ini": "ini cfg conf properties", "xml": "xml", "csv": "csv tsv", "make": "mk makefile",
    "dockerfile": "dockerfile containerfile",
}  # fmt: skip
_BY_SUFFIX = {suffix: name for name, suffixes in (_CODE | _OTHER).items() for suffix in suffixes.split()}
# The opening and, for a block comment, the closing delimiter.
_COMMENTS = {
    ("#", ""): "python ruby shell perl r elixir julia yaml toml ini make dockerfile",
    ("//", ""): "javascript typescript java go rust c c++ c# php kotlin swift scala dart vue json",
    ("--", ""): "lua sql haskell", ("..", ""): "rst", ("/*", "*/"): "css",
    ("<!--", "-->"): "html xml markdown",
}  # fmt: skip

_GENERATED = re.compile(
    r"(?:^|/)(?:vendor|_vendor|third_party|node_modules|dist|locales?|__snapshots__|[^/]*\.egg-info)/"
    r"|[.-](?:min\.\w+|lock|lock\.\w+|map|svg|po|pot|sum|log|pb\.go)$"
)
_TEST = re.compile(
    r"(?:^|/)(?:\w+_)?(?:tests|__tests__|spec|testdata|fixtures)/|(?:^|src/)test/"
    r"|(?:^|/)(?:test_[^/]*|tests?\.\w+|conftest\.py)$|(?:[._](?:test|spec)|[a-z]Tests?)\.\w+$"
)
_DOCS = re.compile(r"(?:^|/)(?:docs?|examples?)/|(?:^|/)[A-Z]{6,}$|\.(?:d\.ts|md|markdown|mdx|rst|adoc)$")


def get_language(path: str) -> str:
    """Return a name such as "python" for a path or a bare suffix, or "" if it is unknown."""
    return _BY_SUFFIX.get(path.rpartition("/")[2].rpartition(".")[2].lower(), "")


def get_comment_delimiters(language: str) -> tuple[str, str] | None:
    return next((delimiters for delimiters, names in _COMMENTS.items() if language in names.split()), None)


def is_code(language: str) -> bool:
    return language in _CODE


def get_file_role(path: str) -> FileRole:
    if _GENERATED.search(path):
        return "generated"
    if _TEST.search(path):
        return "test"
    return "docs" if _DOCS.search(path) else "source"
