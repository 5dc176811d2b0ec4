"""Draft a commit message for uncommitted changes, or review them. One request each, with no history."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from deskmate.agent.prompting.diff_excerpt import DiffExcerpt, build_diff_excerpt
from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.transcript.events import Event, TextReceived, ThinkingReceived, WaitStarted
from deskmate.changes.uncommitted import PartSelection, UncommittedChanges, read_uncommitted
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.llm.deltas import Json
from deskmate.project.secrets import redact_secrets
from deskmate.vcs.commit import list_recent_subjects

type Emit = Callable[[Event], None]

_MESSAGE_PROMPT = (
    "Write the subject line of a git commit for the diff: one short line that says what it changes."
)
_REVIEW_PROMPT = (
    "Review the diff. + is an added line, - a removed one. Report only bugs that the change introduces, as "
    "JSON comments with the file, the line number and one sentence. If there is none, give no comments."
)
_SUBJECT_COUNT, _MAX_SUBJECT_LENGTH, _SUBJECT_TOKENS = 5, 80, 48
_MAX_COMMENT_COUNT, _MAX_COMMENT_LENGTH, _REVIEW_TOKENS = 4, 240, 600
# The diff gets as many tokens as the model reads in this time, but at least this many.
_MESSAGE_BUDGET, _REVIEW_BUDGET = (20, 350), (60, 900)
_MAX_DIFF_TOKENS = 8000


class ReviewComment(NamedTuple):
    path: str
    line: int  # 1-based, in the current file
    text: str


@dataclass(frozen=True)
class DiffReview:
    comments: tuple[ReviewComment, ...]
    dropped_count: int  # comments on lines that the diff does not contain
    omissions: str

    def format_summary(self) -> str:
        count = format_count(len(self.comments), "comment") if self.comments else "no comments"
        dropped = f"Dropped {format_count(self.dropped_count, 'comment')} on lines outside the diff."
        parts = f"The model has {count}.", dropped if self.dropped_count else "", self.omissions
        return " ".join(filter(None, parts))

    def format_markdown(self) -> str:
        items = "".join(f"\n- `{path}:{line}` {text}" for path, line, text in self.comments)
        return f"{self.format_summary()}\n{items}".strip()


class DraftedMessage(NamedTuple):
    text: str
    omissions: str


async def draft_commit_message(
    resources: ProjectResources[Any], changes: UncommittedChanges, selection: PartSelection, emit: Emit
) -> DraftedMessage:
    """`emit` receives `WaitStarted`, then the text as `TextReceived`."""
    client, excerpt = await _prepare_request(resources, changes, selection, emit, is_review=False)
    subjects = await asyncio.to_thread(list_recent_subjects, resources.project.root, _SUBJECT_COUNT)
    examples = "".join(f"\nSubject: {redact_secrets(each)[:_MAX_SUBJECT_LENGTH]}" for each in subjects)
    style = f" Use the style of these earlier commits, not their content:{examples}" if examples else ""
    messages = [
        *_build_messages(_MESSAGE_PROMPT + style, excerpt),
        {"role": "assistant", "content": "Subject:"},
    ]
    with resources.pause_indexing():
        reply = await client.request_reply(
            messages,
            show=True,
            stop=["\n"],
            max_tokens=_SUBJECT_TOKENS,
            temperature=0,
            think=False,
            allow_truncation=True,
        )
    if not (text := _strip_quotes(reply.text)):
        raise DeskmateError("The model wrote no commit message. Type one, or choose another model.")
    return DraftedMessage(text, excerpt.describe_omissions())


async def review_changes(
    resources: ProjectResources[Any], changes: UncommittedChanges, selection: PartSelection, emit: Emit
) -> DiffReview:
    is_writing = False

    def report_progress(event: Event) -> None:
        nonlocal is_writing
        if not isinstance(event, TextReceived | ThinkingReceived):
            emit(event)
        elif not is_writing:  # the JSON itself is of no use to the reader
            is_writing = True
            emit(WaitStarted("Writing comments"))

    client, excerpt = await _prepare_request(resources, changes, selection, report_progress, is_review=True)
    if not excerpt.lines:
        message = "These changes have no lines that the model can review."
        raise DeskmateError(f"{message} {excerpt.describe_omissions()}".strip())
    with resources.pause_indexing():
        reply = await client.request_reply(
            _build_messages(_REVIEW_PROMPT, excerpt),
            show=True,
            format=_build_review_schema(list(excerpt.lines), client.model.info.profile.enforces_format),
            max_tokens=_REVIEW_TOKENS,
            temperature=0,
            think=False,
        )
    comments = {
        ReviewComment(item["file"], int(item["line"]), text)
        for item in json.loads(reply.text)["comments"]
        if (text := " ".join(item["comment"].split()))
    }
    valid = sorted(each for each in comments if each.line in excerpt.lines.get(each.path, ()))
    return DiffReview(tuple(valid), len(comments) - len(valid), excerpt.describe_omissions())


async def review_uncommitted(resources: ProjectResources[Any], emit: Emit = lambda _: None) -> DiffReview:
    """Review the changes that the Git page selects by default."""
    changes = await asyncio.to_thread(read_uncommitted, resources.project)
    return await review_changes(resources, changes, changes.select_defaults(), emit)


async def draft_uncommitted_message(resources: ProjectResources[Any], emit: Emit = lambda _: None) -> str:
    """Draft a message for the changes that the Git page selects by default. Nothing is committed."""
    changes = await asyncio.to_thread(read_uncommitted, resources.project)
    return (await draft_commit_message(resources, changes, changes.select_defaults(), emit)).text


async def _prepare_request(
    resources: ProjectResources[Any],
    changes: UncommittedChanges,
    selection: PartSelection,
    emit: Emit,
    *,
    is_review: bool,
) -> tuple[ModelClient, DiffExcerpt]:
    if not any(selection.values()):
        raise DeskmateError(
            "No change is selected." if changes.files else "There are no uncommitted changes."
        )
    model = await resources.ensure_model()
    seconds, min_tokens = _REVIEW_BUDGET if is_review else _MESSAGE_BUDGET
    tokens = max(int(seconds * (resources.estimator.tokens_per_second or 0)), min_tokens)
    max_tokens = min(tokens, _MAX_DIFF_TOKENS, model.num_ctx // 3)
    excerpt = await asyncio.to_thread(
        build_diff_excerpt, resources.project, changes, selection, max_tokens, numbered=is_review
    )
    return ModelClient(model, resources.estimator, emit), excerpt


def _build_messages(instructions: str, excerpt: DiffExcerpt) -> list[Json]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": excerpt.text}]


def _build_review_schema(paths: list[str], is_enforced: bool) -> Json:
    """Unless the server enforces them, limits would let one bad comment invalidate the whole reply."""
    properties: Json = {
        "file": {"type": "string"},
        "line": {"type": "integer"},
        "comment": {"type": "string"},
    }
    comments: Json = {
        "type": "array",
        "items": {"type": "object", "properties": properties, "required": list(properties)},
    }
    if is_enforced:
        names = [path.encode(errors="replace").decode() for path in paths]
        properties["file"] = {"type": "string", "enum": names}
        properties["comment"] = {"type": "string", "maxLength": _MAX_COMMENT_LENGTH}
        comments["maxItems"] = _MAX_COMMENT_COUNT
    return {"type": "object", "properties": {"comments": comments}, "required": ["comments"]}


def _strip_quotes(text: str) -> str:
    text = text.strip()
    is_quoted = text[:1] in ('"', "`") and text.endswith(text[0]) and text[0] not in text[1:-1]
    return text[1:-1].strip() if is_quoted else text
