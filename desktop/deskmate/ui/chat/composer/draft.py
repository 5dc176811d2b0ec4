"""Unsent messages, `@` mentions and the prompt history."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.entries import Attachment, Mode, UserMessage
from deskmate.agent.transcript.serialization import deserialize_entry
from deskmate.formatting import format_size

MAX_INLINE_CHARS = 20_000  # longer text becomes an attachment, because the editor would lag
MAX_PASTE_BYTES = 10**7  # millions of tokens
PASTE_TOO_LONG = (
    f"This text is over the limit of {format_size(MAX_PASTE_BYTES)}. "
    "Save it in the project, where the model can read it in parts."
)
MENTION = re.compile(
    r'(?<![\w@])@(?:"(?P<quoted>[^"\n]+)"|(?P<bare>[^\s"]+?))(?::(\d{1,9})(?:-(\d{1,9}))?)?(?=[.,;:!?)\]]*(?:\s|$))'
)


@dataclass(frozen=True)
class Draft:
    text: str = ""
    pastes: tuple[str, ...] = ()
    images: tuple[str, ...] = ()  # base64
    replaces: UserMessage | None = None  # the earlier message being edited
    open_file: Attachment | None = None  # as it was when the draft was submitted
    mode: Mode | None = None  # likewise

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.pastes or self.images)

    @property
    def message(self) -> str:
        return _join_paragraphs([self.text.strip("\n").rstrip(), *self.pastes])

    def get_attachments(self, is_file: Callable[[str], bool]) -> tuple[Attachment, ...]:
        """Return the distinct `@` mentions in `text` that satisfy `is_file`, and the open file."""
        mentions = [
            Attachment(quoted or bare, int(start) if start else None, int(end or start) if start else None)
            for quoted, bare, start, end in MENTION.findall(self.text)
        ]
        if (file := self.open_file) and (file.start or all(each.path != file.path for each in mentions)):
            mentions.append(file)
        return tuple(mention for mention in dict.fromkeys(mentions) if is_file(mention.path))


def merge_drafts(*drafts: Draft) -> Draft:
    return Draft(
        _join_paragraphs(draft.text for draft in drafts),
        tuple(paste for draft in drafts for paste in draft.pastes),
        tuple(image for draft in drafts for image in draft.images),
    )


def format_mention(path: str, start: int | None = None, end: int | None = None) -> str:
    name = path if re.fullmatch(r"[\w./+@-]*[\w/]", path) else f'"{path}"'
    lines = f":{start}" + (f"-{end}" if end and end != start else "") if start else ""
    return f"@{name}{lines}"


def load_prompt_history(services: ProjectServices, limit: int = 100) -> list[str]:
    """Return the distinct user messages in the project's sessions, newest first."""
    rows = services.sessions.list_user_messages(services.project.root, MAX_INLINE_CHARS, limit)
    entries = (deserialize_entry(row.id, row.body) for row in rows)
    texts = (entry.text for entry in entries if isinstance(entry, UserMessage))
    return list(dict.fromkeys(filter(None, texts)))


def _join_paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))
