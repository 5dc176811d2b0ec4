"""The AGENTS.md files of subdirectories, sent when the model opens a file below them."""

from collections.abc import Sequence

from deskmate.agent.prompting.messages import build_messages
from deskmate.agent.prompting.tokens import count_tokens, truncate_end
from deskmate.agent.transcript.entries import Entry
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError

_FILE_NAME = "AGENTS.md"
_MAX_TOKENS = 1000


def collect_instructions(
    workspace: Workspace, paths: Sequence[str], entries: Sequence[Entry], num_ctx: int, max_tokens: int
) -> str:
    """Return the instructions for `paths` that the prompt of `entries` lacks, outermost first. Blocks."""
    files = _find_instruction_files(workspace, paths)
    prompt = [message["content"] for message in build_messages(entries)] if files else []
    sections = []
    for file, content in files.items():
        # The limit is constant within a session, so the same text is found in the prompt later.
        start = truncate_end(content, min(num_ctx // 12, _MAX_TOKENS))
        continuation = "" if start == content else f"\n({file} continues; read it for the rest.)"
        scope = file.removesuffix(_FILE_NAME)
        section = f"[Instructions from {file}, for files in {scope}]\n{start.rstrip()}{continuation}"
        attachment = f"{file}:\n{content}"
        if any(section in text or attachment in text or content == text.strip() for text in prompt):
            continue
        if (token_count := count_tokens(section)) <= max_tokens:
            max_tokens -= token_count
            sections.append(f"{section}\n[End of instructions]")
        else:
            sections.append(f"[Read {file}: it has instructions for files in {scope}]")
    return "".join(f"{section}\n" for section in sections)


def _find_instruction_files(workspace: Workspace, paths: Sequence[str]) -> dict[str, str]:
    """The root's file is in the system message. Ignored directories contain third-party instructions."""
    files = {}
    for parts in (path.split("/") for path in paths):
        for depth in range(1, len(parts)):
            directory = "/".join(parts[:depth])
            file = f"{directory}/{_FILE_NAME}"
            try:
                content = workspace.read_text(file).strip()
            except DeskmateError:
                continue
            if content and file not in paths and not workspace.project.is_ignored(directory, True):
                files[file] = content
    return files
