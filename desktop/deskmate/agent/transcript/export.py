"""Export a session's active branch as Markdown or JSON."""

import json
import re

lazy from markdown_it import MarkdownIt

from deskmate.agent.transcript import entries
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.serialization import deserialize_entry, encode_value
from deskmate.storage.database import Database, sanitize_text
from deskmate.storage.sessions import Sessions


def export_session(db: Database, session_id: str, output_format: str) -> str:
    sessions = Sessions(db)
    info = sessions.get(session_id)
    branch = [
        deserialize_entry(message.id, message.body) for message in sessions.load_branch(session_id, info.head)
    ]
    if output_format == "json":
        header = {"session": info.id, "title": info.title, "assistant": info.assistant}
        return json.dumps(header | {"entries": branch}, indent=2, default=encode_value) + "\n"
    blocks = [f"# {_escape_markdown(info.title)}", *filter(None, map(_format_entry, branch))]
    return sanitize_text("\n\n".join(blocks)) + "\n"


def _format_entry(entry: entries.Entry) -> str:
    match entry:
        case entries.UserMessage():
            return f"## You\n\n{_fence_text(entry.text, 'text')}"
        case entries.ModelReply() if entry.text:
            return f"## {_escape_markdown(entry.model or 'Model')}\n\n{_sanitize_markdown(entry.text)}"
        case entries.ToolResult(card=RunCard() as run):
            code, report = _fence_text(run.code, run.language), _fence_text(entry.text, "text")
            return f"**Run ({run.status})**\n\n{code}\n\n{report}"
        case entries.ToolResult():
            arguments = json.dumps(entry.call.arguments, ensure_ascii=False)
            return f"**{_escape_markdown(entry.call.name)}**\n\n" + _fence_text(
                f"{arguments}\n\n{entry.text}", "text"
            )
        case entries.Evidence():
            return f"*Deskmate:* {_escape_markdown(entry.text)}"
        case entries.DraftOffer():
            patch, failure = _fence_text(entry.patch, "diff"), _fence_text(entry.failure, "text")
            return f"**Draft, not proposed**\n\n{patch}\n\n{failure}"
        case entries.PlanProposal():
            return "*Deskmate:* This plan was proposed for approval."
        case entries.Critique():
            return f"**Critic, round {entry.round}**\n\n{_fence_text(entry.text, 'text')}"
        case entries.Notice() | entries.Compaction() if entry.text:
            return f"*Deskmate:* {_escape_markdown(entry.text)}"
    return ""


def _fence_text(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#|]", r"\\\g<0>", " ".join(text.split()))


def _sanitize_markdown(markdown: str) -> str:
    """Fence `markdown` if it contains HTML or an image, or leaves a block unclosed."""
    blocks = MarkdownIt("commonmark").parse(markdown + "\n\n# end")
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    is_active = kinds & {"html_block", "html_inline", "image"} or blocks[-1].type != "heading_close"
    return _fence_text(markdown, "markdown") if is_active else markdown
