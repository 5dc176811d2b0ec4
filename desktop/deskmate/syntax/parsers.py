"""Parse source files with tree-sitter."""

from functools import cache
from importlib import import_module
from posixpath import splitext

lazy from tree_sitter import Language, Parser, Tree

from deskmate.syntax.languages import get_language

_PARSED_LANGUAGES = {"python", "javascript", "typescript", "c", "c++", "go", "java", "rust"}


def get_suffix(path: str) -> str:
    return splitext(path)[1].lower()


def get_parser_language(path: str) -> str | None:
    """Return the language of `path` if `parse_source` has a grammar for it."""
    suffix = get_suffix(path)
    language = get_language(suffix)
    return language if language in _PARSED_LANGUAGES and suffix != ".pyx" else None  # Cython extends Python


def parse_source(path: str, source: bytes) -> Tree | None:
    """Parse UTF-8 `source`. Thread-safe."""
    if not (language := get_parser_language(path)):
        return None
    suffix = get_suffix(path)
    tree = Parser(_load_grammar(language, tsx=suffix == ".tsx")).parse(source)
    if suffix == ".h" and tree.root_node.has_error:  # C and C++ share this suffix
        cpp_tree = Parser(_load_grammar("c++", tsx=False)).parse(source)
        if not cpp_tree.root_node.has_error:
            return cpp_tree
    return tree


@cache
def _load_grammar(language: str, *, tsx: bool) -> Language:
    module = import_module(f"tree_sitter_{language.replace('+', 'p')}")
    if language == "typescript":
        return Language(module.language_tsx() if tsx else module.language_typescript())
    return Language(module.language())
