"""Fit an attached directory into a token budget: its listing, then the files that fit whole."""

from deskmate.agent.prompting.excerpts import Excerpt, excerpt_file
from deskmate.agent.prompting.tokens import count_tokens, truncate_end
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count, format_list
from deskmate.project.root import SecretFileError
from deskmate.syntax.languages import ROLE_WEIGHTS, get_file_role

_MAX_ENTRIES = 1000
_MAX_READS = 200
_MAX_BYTES_PER_TOKEN = 16  # a larger file cannot fit, so it is not read
_FOOTER = "[The other files are not shown. Read those that you need.]"


def excerpt_directory(workspace: Workspace, path: str, max_tokens: int) -> tuple[Excerpt, list[str]]:
    """Return the excerpt and the paths whose content it includes. Blocks."""
    project = workspace.project
    directory = project.resolve(path)
    files, is_complete = _list_files(workspace, directory)
    secret_paths = [file for file in files if project.is_withheld(file)]
    files = [file for file in files if not project.is_withheld(file)]
    name, total = f"{directory or '.'}/", "over " * (not is_complete) + format_count(len(files), "file")
    title = f"The folder {name} holds {total}:"
    parts, included = [truncate_end("\n".join([title, *files]), max_tokens // 3).rstrip("\n")], []
    remaining_tokens = max_tokens - count_tokens(f"{parts[0]}\n\n{_FOOTER}")
    # The directory's own instructions are sent separately.
    files = [file for file in files if file != f"{directory}/AGENTS.md".removeprefix("/")]
    for file in sorted(files, key=lambda file: -ROLE_WEIGHTS[get_file_role(file)])[:_MAX_READS]:
        try:
            state = workspace.revision.states.get(file)
            size = len(state.data) if state else (project.root / file).stat().st_size
            if size > remaining_tokens * _MAX_BYTES_PER_TOKEN:
                continue
            excerpt = excerpt_file(workspace.read_content(file), None, None, remaining_tokens)
        except SecretFileError:
            secret_paths.append(file)
        except DeskmateError, OSError:  # binary or unreadable: it is only listed
            continue
        else:
            text = f"{file}:\n{excerpt.for_model}"
            if excerpt.lines is None and (cost := count_tokens(f"{text}\n\n") + 1) <= remaining_tokens:
                parts.append(text)
                included.append(file)
                remaining_tokens -= cost
    warnings = []
    if len(included) < len(set(files).difference(secret_paths)) or not is_complete:
        parts.append(_FOOTER)
        warnings.append(f"{name}: {len(included)} of {total} were sent. The model can read the rest.")
    if secret_paths:
        warnings.append(f"Not sent, because they may hold secrets: {format_list(secret_paths)}.")
    return Excerpt("\n\n".join(parts), warning=" ".join(warnings)), included


def _list_files(workspace: Workspace, directory: str) -> tuple[list[str], bool]:
    """Return the files below `directory`, shallowest first, and whether that is all of them.

    Symbolic links are omitted. So are ignored files, unless `directory` itself is ignored.
    """
    project = workspace.project
    is_ignored, directories, files = project.is_ignored(directory, True), [directory], list[str]()
    for parent in directories:
        for entry in workspace.list_children(parent):
            if len(files) + len(directories) > _MAX_ENTRIES:
                return files, False
            if (is_ignored or not entry.ignored) and not (project.root / entry.path).is_symlink():
                (directories if entry.is_dir else files).append(entry.path)
    return files, True
