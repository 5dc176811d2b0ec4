"""Convert a code block in the model's answer to the arguments of a file tool."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

lazy from markdown_it import MarkdownIt
lazy from rapidfuzz.distance import Postfix, Prefix

from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.project.text import normalize_newlines
from deskmate.refactoring.code_merge import merge_code
from deskmate.syntax.languages import get_language
from deskmate.syntax.symbols import extract_symbols
lazy from deskmate.agent.pipeline.localize import match_paths, read_sources
lazy from deskmate.search.project_index import ProjectIndex

_MAX_TARGETS = 5


@dataclass(frozen=True)
class CodeBlock:
    label: str  # the first word after the opening fence
    code: str

    def has_language_of(self, path: str) -> bool:
        return not self.label or get_language(path) in (self.label, get_language(self.label) or None)


@dataclass(frozen=True)
class BlockChange:
    path: str
    old: str  # occurs once in the file; empty if `new` is the whole file
    new: str
    note: str  # lists the omitted lines of the block


def find_code_blocks(markdown: str) -> list[CodeBlock]:
    if "```" not in markdown and "~~~" not in markdown:  # saves the parser's import
        return []
    fences = [
        token for token in MarkdownIt().parse(markdown) if token.type == "fence" and token.content.strip()
    ]
    return [CodeBlock(next(iter(fence.info.lower().split()), ""), fence.content) for fence in fences]


async def find_target_paths(
    block: CodeBlock, texts: Iterable[str], workspace: Workspace, index: ProjectIndex
) -> list[str]:
    """Return the files that `texts` name or that define the block's symbols, if they have its language.

    A path that does not exist is returned only if no existing file defines one of those symbols.
    """
    paths, new_paths = await asyncio.to_thread(lambda: match_paths("\n".join(texts), workspace.files()))
    defining_paths = []
    for name in sorted(_get_names(_get_example_path(block), block.code))[:_MAX_TARGETS]:
        results = await index.find_symbol(name, workspace)
        defining_paths += [hit.path for hit in results.hits if results.exact]
    paths = [*paths, *defining_paths] if defining_paths else [*new_paths, *paths]
    matching = (path for path in paths if get_language(path) and block.has_language_of(path))
    return list(dict.fromkeys(matching))[:_MAX_TARGETS]


def plan_change(workspace: Workspace, path: str, block: CodeBlock) -> BlockChange:
    """Blocks. Raises DeskmateError if the block cannot be merged into `path`, or would not change it."""
    text = normalize_newlines(workspace.read_text(path)) if workspace.read(path) else ""
    merged = merge_code(path, text, block.code)
    if merged.text == text:
        raise DeskmateError(f"{path} already has this code.")
    omitted = ", ".join(f"`{line.strip()}`" for line in merged.omitted_lines[:5])
    note = omitted and f"Lines of the code block that define nothing were not added to {path}: {omitted}"
    return BlockChange(path, *_reduce_to_edit(text if text.strip() else "", merged.text), note)


def propose_change(workspace: Workspace, path: str, block: CodeBlock) -> BlockChange:
    """Blocks. For the user's own request: a turn calls the file tools instead."""
    change = plan_change(workspace, workspace.project.resolve(path), block)
    if change.old:
        workspace.edit(change.path, change.old, change.new)
    else:
        workspace.write(change.path, change.new)
    return change


def plan_changes(workspace: Workspace, paths: Sequence[str], block: CodeBlock) -> list[BlockChange]:
    """Blocks. Return no change for a block that quotes one of the files."""
    sources = read_sources(workspace, paths)
    if any("".join(block.code.split()) in "".join(each.text.split()) for each in sources):
        return []
    if not block.label:  # it may be output, or a call in any notation, unless it redefines a symbol
        paths = [
            each.path
            for each in sources
            if _get_names(each.path, each.text) & _get_names(each.path, block.code)
        ]
    changes = []
    for path in paths:
        with suppress(DeskmateError):
            changes.append(plan_change(workspace, path, block))
    return changes


def _get_names(path: str, text: str) -> set[str]:
    return {symbol.name for symbol in extract_symbols(path, text)} - {""}


def _get_example_path(block: CodeBlock) -> str:
    suffixes = {"python": "py", "javascript": "js", "typescript": "ts", "rust": "rs", "ruby": "rb"}
    return f"block.{suffixes.get(block.label, block.label)}"


def _reduce_to_edit(before: str, after: str) -> tuple[str, str]:
    """Return the differing lines, with enough context that the old ones occur once in `before`."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    while True:
        passage = "".join(old[start : len(old) - end])
        if not (start or end) or (passage.strip() and before.find(passage) == before.rfind(passage)):
            return passage, "".join(new[start : len(new) - end])
        start, end = max(start - 1, 0), max(end - 1, 0)
