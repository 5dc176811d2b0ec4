"""The context that precedes a user message: attachments, directory instructions, notes and state."""

import json
from collections.abc import Sequence
from contextlib import suppress

from deskmate.agent.prompting.directory_excerpt import excerpt_directory
from deskmate.agent.prompting.directory_instructions import collect_instructions
from deskmate.agent.prompting.excerpts import excerpt_file
from deskmate.agent.prompting.tokens import count_tokens, truncate_middle
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.transcript.entries import Attachment, Compaction, Entry, UserMessage
from deskmate.agent.transcript.tree import find_last
from deskmate.errors import DeskmateError
from deskmate.project.root import SecretFileError
from deskmate.search.project_summary import read_instructions

_REPEATED_ATTACHMENTS = "Attached: the same as before, unchanged."
_MAX_REPEATED_LENGTH = 200


def build_message_context(
    conversation: ConversationState, attachments: Sequence[Attachment], num_ctx: int, is_native: bool
) -> tuple[str, list[str]]:
    """Return the context text, and warnings for the user about what it omits. Blocks."""
    max_tokens, parts, warnings = num_ctx // 3, [], []
    if is_native and conversation.assistant.knows_project:
        if not find_last(conversation.entries, UserMessage) and read_instructions(conversation.workspace)[1]:
            warnings.append("AGENTS.md is long, so the model gets only its start, and may read the rest.")
        if directory_instructions := _collect_instructions(conversation, attachments, num_ctx):
            parts.append(directory_instructions.rstrip())
            max_tokens -= count_tokens(directory_instructions)
    # The pipeline searches the whole of an attached file, so an excerpt's end is no loss there.
    is_searched = (
        not is_native and conversation.assistant.knows_project and bool(conversation.assistant.guide)
    )
    formatted = [
        _format_attachment(conversation, each, max_tokens // len(attachments), is_searched)
        for each in attachments
    ]
    attached_text = "\n\n".join(text for text, _ in formatted)
    if is_native and _is_in_prompt(conversation.frame_entries, attached_text):
        parts.append(_REPEATED_ATTACHMENTS)
    elif attachments:
        parts.append(attached_text)
        warnings += [warning for _, warning in formatted if warning]
    if notes := conversation.active_assistant.notes or conversation.assistant.notes:
        parts.append(notes())
    if conversation.stored_state:
        state = json.dumps(conversation.state, ensure_ascii=False)
        truncated = truncate_middle(state, max_tokens)
        parts.append(f"State: {truncated}")
        if truncated != state:
            warnings.append("The state is too large for the model's context window: it sees a part.")
    return "\n\n".join(parts), warnings


def _is_in_prompt(entries: Sequence[Entry], attached_text: str) -> bool:
    """Return whether the latest attachments were the same text: the open file goes with every message."""
    for entry in reversed(entries):
        if isinstance(entry, Compaction):
            break
        if (
            isinstance(entry, UserMessage)
            and entry.attachments
            and _REPEATED_ATTACHMENTS not in entry.context
        ):
            return len(attached_text) > _MAX_REPEATED_LENGTH and entry.context.endswith(attached_text)
    return False


def _collect_instructions(
    conversation: ConversationState, attachments: Sequence[Attachment], num_ctx: int
) -> str:
    project, paths = conversation.workspace.project, []
    for attachment in attachments:
        with suppress(DeskmateError):  # `_format_attachment` reports it
            path = project.resolve(attachment.path)
            paths.append(f"{path}/" if path and (project.root / path).is_dir() else path)
    return collect_instructions(
        conversation.workspace, paths, conversation.frame_entries, num_ctx, num_ctx // 5
    )


def _format_attachment(
    conversation: ConversationState, attachment: Attachment, max_tokens: int, is_searched: bool
) -> tuple[str, str]:
    path, workspace = attachment.path, conversation.workspace
    try:
        if workspace.is_directory(path):
            excerpt, included_paths = excerpt_directory(workspace, path, max_tokens)
            for included_path in included_paths:
                conversation.read_tracker.record_read(included_path)
            return excerpt.for_model, excerpt.warning
        excerpt = excerpt_file(workspace.read_content(path), attachment.start, attachment.end, max_tokens)
        conversation.read_tracker.record_read(path)
    except SecretFileError:
        return f"{path} was not attached.", f"{path} may hold secrets, so it was not sent."
    except DeskmateError as error:
        return f"{path} could not be attached: {error}", f"{path} was not sent. {error}"
    return (
        f"{path}:\n{excerpt.for_model}",
        "" if is_searched or not excerpt.warning else f"{path}: {excerpt.warning}",
    )
