"""The tools that read files and propose changes. None writes to disk, so none needs approval."""

from dataclasses import replace
from functools import partial
from typing import Literal

from deskmate.agent.prompting.directory_instructions import collect_instructions
from deskmate.agent.prompting.excerpts import excerpt_file
from deskmate.agent.prompting.tokens import count_tokens, truncate_end
from deskmate.agent.tools.context import ToolContext
from deskmate.agent.tools.definition import Result, Tool, tool
from deskmate.agent.tools.paths import normalize_path, parse_location, suggest_path_on_error
from deskmate.agent.transcript.cards import FileCard, SearchCard, SearchMatch
from deskmate.changes.paths.directories import DirectoryContents
from deskmate.changes.paths.similar_paths import describe_similar_path
from deskmate.changes.revision import FileChange
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count, format_list
from deskmate.search.results import SearchResults

_MAX_LISTING_TOKENS = 600
_MAX_HITS = 8


@tool(read_only=True)
def list_files(context: ToolContext, path: str = ".") -> Result:
    """List a folder."""
    workspace, path = context.workspace, normalize_path(context.workspace, path)
    with suggest_path_on_error(workspace, path):
        directory = context.workspace.project.resolve(path)
        entries = workspace.list_children(directory)
        if not entries and not (context.workspace.project.root / directory).is_dir():
            raise DeskmateError(f"{path} is not a folder. To see a file, use read_file.")
    inside_ignored = bool(directory) and context.workspace.project.is_ignored(directory, True)
    names = [
        entry.path + "/" * entry.is_dir + " (ignored)" * (entry.ignored and not inside_ignored)
        for entry in entries
    ]
    text = truncate_end("\n".join(names), min(context.executor.max_output_tokens, _MAX_LISTING_TOKENS)).strip(
        "\n"
    )
    if omitted_count := max(len(names) - text.count("\n") - 1, 0):
        text += f"\n[{omitted_count} more left out. Use search_code to find a file.]"
    return Result(text or "The folder is empty.", FileCard("listed", directory or "."))


@tool(read_only=True)
def read_file(context: ToolContext, path: str, start: int | None = None, end: int | None = None) -> Result:
    """Read a file, or its lines from start to end."""
    path, first, last = parse_location(context.workspace, path)
    with suggest_path_on_error(context.workspace, path):
        file = context.workspace.read_content(path)
    context.read_tracker.record_read(path)
    path = context.workspace.project.resolve(path)
    instructions = _collect_instructions(context, path)
    excerpt = excerpt_file(
        file, start or first, end or last, context.executor.max_output_tokens - count_tokens(instructions)
    )
    card = FileCard("read", path, lines=excerpt.lines, warning=excerpt.warning)
    return Result(instructions + excerpt.for_model, card)


@partial(Tool, read_only=True, unlisted=("path", "language", "kind"))
async def search_code(
    context: ToolContext, query: str, path: str = "", language: str = "", kind: str = ""
) -> Result:
    """Search the project by words, names or exact text."""
    search = partial(context.get_index().search, workspace=context.workspace, limit=_MAX_HITS)
    scope = path and context.workspace.project.resolve(normalize_path(context.workspace, path))
    results = await search(query, path=scope, language=language, kind=kind)
    if len(results.hits) == _MAX_HITS:
        return _build_search_result(
            query, results, suffix="\n(To narrow the search, add path, language or kind.)"
        )
    if results.hits:
        return _build_search_result(query, results)
    if (scope or language or kind) and (unfiltered := await search(query)).hits:
        return _build_search_result(query, unfiltered, "Nothing found with those filters. Without them:\n")
    if query != context.request and (by_request := await search(context.request[:500], limit=3)).hits:
        return _build_search_result(
            query, by_request, f"Nothing found for {query!r}. By the user's own words:\n"
        )
    return _build_search_result(query, results)


@tool(read_only=True)
async def find_symbol(context: ToolContext, name: str) -> Result:
    """Find where a function, class or constant is defined."""
    return _build_search_result(name, await context.get_index().find_symbol(name, context.workspace))


@tool(read_only=True)
def edit_file(context: ToolContext, path: str, old: str, new: str) -> Result:
    """Replace the text old, which must occur once in the file, with new."""
    path = normalize_path(context.workspace, path)
    tracker = context.read_tracker
    with suggest_path_on_error(context.workspace, path):
        change = context.workspace.edit(path, old, new)
    if not tracker.get_stale_state(path):  # after an edit, the rest of the file is still stale
        tracker.record_read(path)
    return build_change_result(context, "edited", change)


@tool(read_only=True)
def write_file(context: ToolContext, path: str, content: str) -> Result:
    """Create a file, or replace all of it."""
    path, tracker = normalize_path(context.workspace, path), context.read_tracker
    with suggest_path_on_error(context.workspace, path, is_new=True):
        # The guided dialect rereads the file for each request.
        stale_state = tracker.get_stale_state(path) if context.is_native else None
        change = context.workspace.write(path, content, based_on=stale_state)
    if not stale_state:
        tracker.record_read(path)
    if change.is_noop:
        return Result(" ".join([f"{change.path} already has this content.", *change.repairs]))
    return build_change_result(context, "edited" if change.before else "created", change)


@tool(read_only=True)
def delete_file(context: ToolContext, path: str) -> Result:
    """Delete a file or folder."""
    workspace, path = context.workspace, normalize_path(context.workspace, path)
    with suggest_path_on_error(workspace, path):
        if workspace.is_directory(path):
            directory = workspace.project.resolve(path)
            return _build_directory_result(
                FileCard("deleted", f"{directory}/"), workspace.delete_directory(path)
            )
        return build_change_result(context, "deleted", workspace.delete(path))


@tool(read_only=True)
def move_file(context: ToolContext, path: str, new_path: str) -> Result:
    """Move or rename a file or folder."""
    workspace = context.workspace
    path, new_path = normalize_path(workspace, path), normalize_path(workspace, new_path)
    with suggest_path_on_error(workspace, path):
        if workspace.is_directory(path):
            target, contents = workspace.move_directory(path, new_path)
            card = FileCard("moved", f"{target}/", f"{workspace.project.resolve(path)}/")
            return _build_directory_result(card, contents)
        return build_change_result(context, "moved", workspace.move(path, new_path))


def _build_directory_result(card: FileCard, contents: DirectoryContents) -> Result:
    source = f"{card.moved_from} to " if card.moved_from else ""
    text = f"{card.action.capitalize()} {source}{card.path} ({format_count(len(contents.files), 'file')})."
    warning = f"Ignored or empty, so not {card.action}: {format_list(contents.skipped)}." * bool(
        contents.skipped
    )
    return Result(f"{text} {warning}".strip(), replace(card, warning=warning))


def _build_search_result(query: str, results: SearchResults, prefix: str = "", suffix: str = "") -> Result:
    matches = tuple(
        SearchMatch(
            hit.path, hit.line or hit.start, hit.qualified_name or hit.format_excerpt(1).strip("… \n")
        )
        for hit in results.hits
    )
    return Result(prefix + results.as_text() + suffix, SearchCard(query, matches, results.partial))


def _collect_instructions(context: ToolContext, path: str) -> str:
    if context.prompt_entries is None:
        return ""
    max_tokens = context.executor.max_output_tokens * 3 // 4
    return collect_instructions(
        context.workspace, [path], context.prompt_entries, context.executor.num_ctx, max_tokens
    )


def build_change_result(
    context: ToolContext, action: Literal["created", "edited", "deleted", "moved"], change: FileChange
) -> Result:
    added, removed = change.diff.count_changed_lines()
    source = f"{change.moved_from} to " if change.moved_from else ""
    text = " ".join([f"{action.capitalize()} {source}{change.path}.", *change.repairs])
    warning = f"Syntax error, {change.syntax_error}" if change.syntax_error else ""
    if warning:
        text += f" It now has a syntax error ({change.syntax_error}). Fix that."
    if change.similar_path:
        similarity = describe_similar_path(change.similar_path)
        text += f" {similarity} If you meant that path, use it and remove {change.path}."
        warning = f"{similarity} {warning}".strip()
    if change.after:
        text += f"\n{_collect_instructions(context, change.path)}"
    card = FileCard(action, change.path, change.moved_from, added=added, removed=removed, warning=warning)
    return Result(text, card)


FILE_TOOLS = (list_files, read_file, search_code, find_symbol, edit_file, write_file, delete_file, move_file)
