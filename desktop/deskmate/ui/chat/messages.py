"""Transcript rows: one widget per entry."""

import asyncio
import re
from functools import partial
from html import escape
from itertools import takewhile

from PySide6.QtWidgets import QBoxLayout, QWidget

from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.entries import (
    Compaction,
    Critique,
    DraftOffer,
    Entry,
    Evidence,
    FrameChange,
    ModelReply,
    Notice,
    PlanProposal,
    StateChange,
    ToolResult,
    UserMessage,
)
from deskmate.agent.transcript.tree import find_last
from deskmate.control_characters import escape_controls
from deskmate.execution.spec import CodeRun
from deskmate.ui import theme
from deskmate.ui.chat.cards.collapsible import Collapsible, SummaryLine
from deskmate.ui.chat.cards.plan_view import PlanView
from deskmate.ui.chat.cards.run_view import RunView
from deskmate.ui.chat.cards.tool_cards import create_state_card, create_tool_card
from deskmate.ui.chat.cards.verification_cards import EvidenceView, create_draft_card
from deskmate.ui.chat.composer.draft import format_mention
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import copy_text, create_copy_button, create_menu_button
from deskmate.ui.chat.image_view import ImageView
from deskmate.ui.chat.markdown.renderer import format_link
from deskmate.ui.chat.markdown.segmenter import Code, Segment
from deskmate.ui.chat.markdown.view import MarkdownView, RichText
from deskmate.ui.chat.pasted_text import split_message
from deskmate.ui.chat.request_dialog import show_requests
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import (
    TONE_ICONS,
    ElidedLabel,
    Handler,
    IconLabel,
    format_caption,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_label,
    make_row,
)
from deskmate.ui.widgets.dialogs import ask_text
lazy import deskmate.agent.dialects.native.code_blocks as code_blocks

_TONES = {"info": "info", "warning": "warning", "error": "danger"}
_MAX_ATTACHMENTS = 20
_MAX_NOTICE_CHARS = 4000


class EntryRow(QWidget):
    def __init__(self, context: ChatContext, *widgets: QWidget, gap: int = theme.XS) -> None:
        super().__init__()
        self.context = context
        self.box = make_column(*widgets, spacing=theme.XS)
        self.box.setContentsMargins(0, gap, 0, gap)
        self.setLayout(self.box)

    def show_branches(self, entry: Entry) -> None:
        conversation = self.context.conversation
        siblings = conversation.get_sibling_ids(entry)
        index = siblings.index(entry.id)
        caption = make_label(f"Branch {index + 1} of {len(siblings)}", "caption")
        line = make_row(None, caption, spacing=theme.XS)
        for icon, name, other in (("left", "Previous", index - 1), ("right", "Next", index + 1)):
            exists = 0 <= other < len(siblings)
            switch = partial(conversation.switch_to, siblings[other % len(siblings)])
            arrow = make_icon_button(f"chevron-{icon}", f"{name} branch", switch)
            arrow.setEnabled(exists)
            line.addWidget(self.context.disable_when_busy(arrow) if exists else arrow)
        self.box.insertLayout(0, line)


class ReplyRow(EntryRow):
    """One model reply, created on the first token or from the stored entry."""

    def __init__(self, context: ChatContext, model: str) -> None:
        """`model` is empty, and no header is shown, if the row continues the model's previous step."""
        super().__init__(context)
        self.thinking: Collapsible | None = None
        self._thinking_chunks: list[str] = []
        self._is_finished = False
        self.body = MarkdownView(context.links, context.run_requested.emit, propose=self._propose_code)
        if model:
            self.box.addLayout(_create_header("sparkle", format_caption(model), "accent"))
        self._answer = make_column(self.body, spacing=theme.XS)
        self._answer_frame = make_frame(self._answer)
        self.box.addWidget(self._answer_frame)
        self._answer_frame.hide()

    def add_thinking(self, text: str) -> None:
        self._thinking_chunks.append(text)
        if self.thinking is None:
            self.thinking = Collapsible(SummaryLine("thinking", "Thinking"), self._create_thinking_view)
            self.box.insertWidget(self.box.indexOf(self._answer_frame), self.thinking)
        elif isinstance(self.thinking.body, MarkdownView):
            self.thinking.body.append_text(text)

    def add_text(self, text: str) -> None:
        self.body.append_text(text)
        self._answer_frame.show()

    def finish(self, reply: ModelReply) -> None:
        self._is_finished = True
        if reply.thinking and not self._thinking_chunks:
            self.add_thinking(reply.thinking)
        if reply.text:
            self.body.set_text(reply.text)
        self.body.setVisible(bool(reply.text))
        self._answer_frame.setVisible(bool(reply.text) or not reply.calls)
        if not reply.calls:
            self._add_footer(reply)

    def collapse_as_draft(self) -> None:
        """Collapse a reply that a critique rejected."""
        self._answer_frame.hide()
        line = SummaryLine("edit", "Draft", self.body.text)
        self.box.addWidget(Collapsible(line, lambda: self._answer_frame))

    async def _propose_code(self, label: str, code: str) -> None:
        conversation, block = self.context.conversation, code_blocks.CodeBlock(label, code)
        prompts = (entry.text for entry in reversed(conversation.entries) if isinstance(entry, UserMessage))
        workspace, index = conversation.workspace, conversation.services.index
        paths = await code_blocks.find_target_paths(block, [self.body.text, *prompts], workspace, index)
        path = await ask_text(self, "Propose this code for the file", "Propose", paths[0] if paths else "")
        if path:
            change = await asyncio.to_thread(code_blocks.propose_change, workspace, path, block)
            notice = f"The code block is now a pending change of {path}. {change.note}"
            await conversation.add_notice(notice.strip())
            self.context.open_review.emit(change.path)

    def _create_thinking_view(self) -> QWidget:
        view = MarkdownView(self.context.links, color="muted")
        (view.set_text if self._is_finished else view.append_text)("".join(self._thinking_chunks))
        return view

    def _add_footer(self, reply: ModelReply) -> None:
        context, conversation = self.context, self.context.conversation
        copy = create_copy_button("Copy message", lambda: reply.text)
        retry = make_icon_button("refresh", "Retry", lambda: context.retry_requested.emit(reply))
        fork = make_icon_button("branch", "Fork from here", partial(context.fork_session, reply))
        sent = make_icon_button("eye", "What was sent", lambda: show_requests(conversation, reply, self))
        note = () if reply.complete else (make_label("Unfinished", "badge"),)
        self._answer.addLayout(
            make_row(copy, context.disable_when_busy(retry), fork, sent, None, *note, spacing=0)
        )


def _create_header(icon: str, name: str, color: str = "muted") -> QBoxLayout:
    return make_row(IconLabel(icon, color), ElidedLabel(name, "caption"), None)


def starts_reply(entries: list[Entry], index: int) -> bool:
    """Return whether `entries[index]` is the first model step after a user or app message."""
    before = entries[index - 1] if index else None
    return not isinstance(before, ModelReply | ToolResult | StateChange)


def create_row(entries: list[Entry], index: int, context: ChatContext) -> EntryRow:
    """Create the row for `entries[index]`. It is empty for an entry that only the model reads."""
    match entry := entries[index]:
        case UserMessage():
            return _create_user_row(entry, context)
        case ModelReply():
            if not (entry.text or entry.thinking or starts_reply(entries, index)):
                return EntryRow(context, gap=0)
            reply = ReplyRow(context, (entry.model or "Model") * starts_reply(entries, index))
            reply.finish(entry)
            if not entry.calls and any(map(requests_revision, entries[index + 1 : index + 2])):
                reply.collapse_as_draft()
            return reply
        case ToolResult(card=RunCard() as card):
            view = RunView(context, CodeRun(card.language, card.code))
            view.finish(card, create_step_menu(entry, context))
            return EntryRow(context, view)
        case ToolResult():
            follows_state = index > 0 and isinstance(entries[index - 1], StateChange)
            widget = create_tool_card(entry, context, create_step_menu(entry, context), follows_state)
            return EntryRow(context, widget, gap=theme.XS if widget.property("role") == "card" else 0)
        case Notice(text=text) | Compaction(text=text):
            return EntryRow(context, _create_notice(entry, context)) if text else EntryRow(context, gap=0)
        case Critique():
            return EntryRow(context, _create_critique(entry, context))
        case Evidence():
            return EntryRow(context, EvidenceView(entry, context))
        case PlanProposal():
            return EntryRow(context, PlanView(entry, context))
        case DraftOffer():
            return EntryRow(context, create_draft_card(entry, context))
        case StateChange():
            return EntryRow(context, create_state_card(entry, context))
        case FrameChange(frames):
            text = f"Now in {frames[-1].title}" if frames else "Back in the main conversation"
            return EntryRow(context, _create_notice(Notice(text), context))


def requests_revision(entry: Entry) -> bool:
    return isinstance(entry, Critique) and not entry.approved


def create_step_menu(result: ToolResult, context: ChatContext) -> QWidget:
    def get_items() -> dict[str, Handler]:
        conversation = context.conversation
        earlier = [entry for entry in conversation.entries if entry.id < result.id]
        items: dict[str, Handler] = {}
        if not result.by_user and (step := find_last(earlier, ModelReply)):
            items["What was sent"] = partial(show_requests, conversation, step, menu)
        return items | {
            "Copy what the model was told": lambda: copy_text(result.text),
            "Fork from here": partial(context.fork_session, result),
        }

    menu = create_menu_button("More about this step", get_items)
    menu.setIcon(theme.get_icon("more", "faint"))
    return menu


def _create_user_row(message: UserMessage, context: ChatContext) -> EntryRow:
    heading = _create_header("user", "You" if message.mode == "edit" else f"You · {message.mode} mode")
    edit = make_icon_button("edit", "Edit and resend", lambda: context.edit_requested.emit(message))
    heading.addLayout(make_row(create_copy_button("Copy message", lambda: message.text), edit, spacing=0))
    layout = make_column(heading, *map(_create_message_part, split_message(message.text)), spacing=theme.XS)
    layout.setContentsMargins(theme.M, theme.XS, theme.XS, theme.S)
    links = []
    for file in message.attachments[:_MAX_ATTACHMENTS]:
        caption = format_caption(format_mention(file.path, file.start, file.end)[1:])
        links.append(format_link(file.path, file.start or 1, escape(caption)))
    if links:
        layout.addWidget(RichText(context.links, f"<p>Attached: {', '.join(links)}</p>", "muted"))
    for image in message.images:
        layout.addWidget(ImageView(image, max_height=160))
    return EntryRow(context, make_frame(layout, "user"), gap=theme.S)


def _create_message_part(segment: Segment) -> QWidget:
    if not isinstance(segment, Code):
        return CodeEditor(segment.text, name="Your message", max_lines=16, mono=False)
    view = CodeEditor(segment.text, segment.language, name="Code in your message", max_lines=16)
    layout = make_column(make_frame(make_column(view, margin=theme.S), "code"))
    layout.setContentsMargins(0, 0, theme.S, 0)
    return make_frame(layout)


def _create_notice(entry: Notice | Compaction, context: ChatContext) -> QWidget:
    level = entry.level if isinstance(entry, Notice) else "info"
    icon, color = TONE_ICONS[_TONES[level]]
    body = escape_controls(entry.text[:_MAX_NOTICE_CHARS]) + "…" * (len(entry.text) > _MAX_NOTICE_CHARS)
    body = re.sub("`([^`\n]+)`", r"<code>\1</code>", escape(body))
    html = f'<p style="white-space:pre-wrap"><b>Deskmate</b> · {body}</p>'
    text = RichText(context.links, html, "muted" if level == "info" else "text")
    heading = make_row(make_column(IconLabel(icon, color), None), text)
    layout = make_column(heading, margin=0 if level == "info" else theme.S)
    if isinstance(entry, Compaction) and entry.summary:
        sent = partial(show_requests, context.conversation, entry, text)
        heading.addWidget(make_icon_button("eye", "What was sent", sent))
    elif isinstance(entry, Notice) and entry.action and _is_actionable(entry, context.conversation.entries):
        layout.addWidget(steps := make_frame(make_row(*_create_notice_buttons(entry, context), None)))
        context.turn_started.connect(steps.hide)
    box = make_frame(layout)
    if level != "info":
        box.setProperty("tone", _TONES[level])
    return box


def _is_actionable(notice: Notice, entries: list[Entry]) -> bool:
    later = takewhile(lambda entry: entry.id > notice.id, reversed(entries))
    return not any(map(_supersedes_notice, later))


def _supersedes_notice(entry: Entry) -> bool:
    is_answer = isinstance(entry, ModelReply) and not entry.calls
    return is_answer or isinstance(entry, UserMessage) or bool(getattr(entry, "action", None))


def _create_notice_buttons(notice: Notice, context: ChatContext) -> list[QWidget]:
    async def switch_to_guided() -> None:
        await context.conversation.services.set_dialect("guided")
        context.retry_requested.emit(notice)

    retry = make_button("Retry", lambda: context.retry_requested.emit(None), icon="refresh")
    context.disable_when_busy(retry)
    if notice.action == "setup":
        return [make_button("Set up a model", context.setup_requested.emit, kind="primary"), retry]
    if notice.action == "guided":
        return [context.disable_when_busy(make_button("Switch to guided and retry", switch_to_guided))]
    return [retry]


def _create_critique(critique: Critique, context: ChatContext) -> QWidget:
    icon, color = ("circle-check", "success") if critique.approved else ("refresh", "muted")
    verdict = "approved" if critique.approved else "asks for changes"
    line = SummaryLine(icon, f"Reflection {critique.round}", f"{critique.model} {verdict}", color=color)

    def create_body() -> QWidget:
        view = MarkdownView(context.links, color="muted")
        view.set_text(critique.text or "Nothing to fix.")
        show = partial(show_requests, context.conversation, critique, view)
        return make_frame(make_column(view, make_row(make_button("What was sent", show, kind="flat"), None)))

    return Collapsible(line, create_body)
