"""The message input: prompt editor, attachments, and the Send and Stop buttons."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QMimeData, QObject, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QFrame, QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.agent.session.slash_commands import parse_command
from deskmate.agent.transcript.entries import UserMessage
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.project.root import Project
from deskmate.project.secrets import contains_secret
from deskmate.project.text import decode_text
from deskmate.ui import theme
from deskmate.ui.chat.composer.draft import (
    MAX_INLINE_CHARS,
    MAX_PASTE_BYTES,
    PASTE_TOO_LONG,
    Draft,
    format_mention,
    load_prompt_history,
    merge_drafts,
)
from deskmate.ui.chat.composer.mode_button import ModeButton
from deskmate.ui.chat.composer.open_file_chip import OpenFileChip
from deskmate.ui.chat.composer.prompt_editor import PromptEditor
from deskmate.ui.chat.controls import clear_layout
from deskmate.ui.chat.image_view import IMAGE_SUFFIXES, ImageView, encode_image, read_image
from deskmate.ui.widgets import (
    ElidedLabel,
    Handler,
    IconLabel,
    escape_tooltip,
    format_caption,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_row,
    make_slot,
    restyle_widget,
    show_toast,
    spawn_task,
)

_REFLECT_HINT = "A critic checks each answer, and the model revises it. Slower."
_AUTO_RUN_HINT = "Sandboxed runs start without asking. Click to be asked again."
_NO_VISION = "This model cannot see images. Choose one with vision."


def create_chip(icon: QWidget, text: str, *buttons: QWidget) -> QWidget:
    layout = make_row(icon, ElidedLabel(text, "muted"), None, *buttons)
    layout.setContentsMargins(theme.S, 0, 0, 0)
    return make_frame(layout, "chip")


class Composer(QFrame):
    submitted = Signal(Draft)
    changed = Signal()

    def __init__(self, services: ProjectServices, is_file: Callable[[str], bool], stop: Handler) -> None:
        super().__init__()
        self._services = services
        self._attached = Draft()  # the draft without its text
        self._stashed = Draft()  # the draft from before `start_editing`
        self.setObjectName("composer")
        self.editor = PromptEditor(partial(load_prompt_history, services), is_file)
        self.editor.submitted.connect(self.submit)
        self.editor.attached.connect(self.attach_data)
        self.editor.pasted_long.connect(self.attach_text)
        self.editor.textChanged.connect(self._notify_changed)
        self.editor.installEventFilter(self)

        self.reflect_button = make_button("Reflect", kind="flat", icon="refresh")
        self.reflect_button.setCheckable(True)
        self.reflect_button.setChecked(services.project_settings.get("reflect", False))
        self.reflect_button.toggled.connect(make_slot(self._save_reflection))
        self.reflect_button.setToolTip(escape_tooltip(_REFLECT_HINT))
        self.auto_button = make_button("Auto-run", kind="flat", icon="bolt")
        self.auto_button.setToolTip(escape_tooltip(_AUTO_RUN_HINT))
        self.auto_button.hide()
        self.stop_button = make_button("Stop", stop, kind="danger", icon="stop")
        self.stop_button.setToolTip("Stop (Esc)")
        self.send_button = make_icon_button("send", "Send (Enter)", self.submit)
        self.send_button.setIcon(theme.get_icon("send", "on_accent"))
        self.send_button.setProperty("kind", "primary")
        at_button = make_icon_button("at", "Add a file or symbol", self._start_mention)
        self.mode_button = ModeButton()
        self.mode_button.mode_changed.connect(self._update_placeholder)
        options = at_button, self.mode_button, self.reflect_button, self.auto_button
        self.open_file_chip = OpenFileChip(services.project, self.editor.setFocus)
        self._chips = make_column(spacing=theme.XS)
        toolbar = make_row(*options, None, self.stop_button, self.send_button, spacing=theme.XS)
        self.setLayout(make_column(self.open_file_chip, self._chips, self.editor, toolbar, margin=theme.S))
        self.set_busy(False)

    @property
    def draft(self) -> Draft:
        return replace(self._attached, text=self.editor.text)

    @property
    def unsent(self) -> Draft:
        return merge_drafts(self._get_hidden_draft(), self.draft)

    def set_draft(self, draft: Draft) -> None:
        self.editor.set_text(draft.text)
        self._set_attached(draft)

    def restore_drafts(self, *drafts: Draft) -> None:
        """Prepend unsent `drafts` to the current draft."""
        is_only_draft = len(drafts) == 1 and not self.unsent
        draft, self._stashed = drafts[0] if is_only_draft else merge_drafts(*drafts, self.unsent), Draft()
        self.set_draft(draft)

    def start_editing(self, message: UserMessage) -> None:
        """Edit an earlier `message`. The current draft is restored afterwards."""
        self.stop_editing()
        self._stashed = self.unsent
        text, pastes = ("", (message.text,)) if len(message.text) > MAX_INLINE_CHARS else (message.text, ())
        self.set_draft(Draft(text, pastes, message.images, message))
        self.editor.setFocus()

    def stop_editing(self) -> None:
        """Stop editing an earlier message. Modified text remains as a new draft."""
        if original := self._attached.replaces:
            self._reset_draft(Draft() if self.draft.message == original.text else self.draft)

    def submit(self) -> None:
        if draft := self.draft:
            if draft.images and not self._has_vision():
                show_toast(_NO_VISION, "warning")
                return
            self._reset_draft(Draft())
            open_file, mode = self.open_file_chip.attachment, self.mode_button.mode
            draft = replace(draft, open_file=open_file, mode=mode)
            name, arguments = parse_command(draft.message)
            if arguments or name in ("", "explain"):  # the text would become a bare command's arguments
                draft = self.open_file_chip.add_unsaved_text(draft)
            self.submitted.emit(draft)

    def set_busy(self, busy: bool) -> None:
        self.stop_button.setVisible(busy)
        self._update_placeholder()
        self._notify_changed()

    def attach_data(self, data: QMimeData) -> None:
        paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        if paths:
            spawn_task(self._attach_files(paths), self)
        else:
            spawn_task(self._attach_image(partial(QImage, QImage(data.imageData()))), self)

    def attach_text(self, text: str) -> None:
        self._attach(Draft(pastes=(text,)))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            restyle_widget(self, focused=event.type() == QEvent.Type.FocusIn)
        return False

    def _update_placeholder(self) -> None:
        is_idle = self.stop_button.isHidden()
        self.editor.setPlaceholderText(
            self.mode_button.placeholder if is_idle else "Type to queue a message."
        )
        self.editor.viewport().update()  # Qt repaints only when a placeholder appears or disappears

    def _get_hidden_draft(self) -> Draft:
        return merge_drafts(self._stashed, *map(Draft, self.editor.hidden_drafts))

    def _reset_draft(self, kept: Draft) -> None:
        draft, self._stashed = merge_drafts(self._get_hidden_draft(), kept), Draft()
        self.set_draft(draft)

    async def _save_reflection(self) -> None:
        await asyncio.to_thread(
            self._services.project_settings.set, "reflect", self.reflect_button.isChecked()
        )

    def _start_mention(self) -> None:
        self.editor.setFocus()
        self.editor.insert_word("@", suffix="")

    def _has_vision(self) -> bool:
        return self._services.model is not None and "vision" in self._services.model.info.capabilities

    async def _attach_files(self, paths: list[Path]) -> None:
        errors = []
        for path in paths:
            try:
                await self._attach_file(path)
            except DeskmateError as error:
                errors.append(f"{path.name}: {error}")
        if errors:
            raise DeskmateError("\n".join(errors[:5]))

    async def _attach_file(self, path: Path) -> None:
        project, resolved = self._services.project, path.resolve()
        if resolved.suffix.lower() in IMAGE_SUFFIXES:
            await self._attach_image(partial(read_image, resolved))
        elif resolved.is_relative_to(project.root):
            relative = resolved.relative_to(project.root).as_posix()
            self.editor.insert_word(f"`{relative}/`" if resolved.is_dir() else format_mention(relative))
        elif project.is_secret(path.name) or project.is_secret(resolved.as_posix().lstrip("/")):
            raise DeskmateError("This file may hold secrets. Paste the part that the model needs.")
        elif state := await asyncio.to_thread(Project(resolved.parent).read, resolved.name):
            if len(state.data) > MAX_PASTE_BYTES:
                raise DeskmateError(PASTE_TOO_LONG)
            if await asyncio.to_thread(contains_secret, state.data):
                raise DeskmateError("This file holds a key or token. Paste the part that the model needs.")
            text = await asyncio.to_thread(decode_text, state.data)
            self.attach_text(f"{path.name}:\n{text.lf_text}")
        else:
            raise DeskmateError("There is no such file.")

    async def _attach_image(self, read: Callable[[], QImage]) -> None:
        if not self._has_vision():
            raise DeskmateError(_NO_VISION)
        self._attach(Draft(images=(await asyncio.to_thread(lambda: encode_image(read())),)))

    def _attach(self, addition: Draft) -> None:
        self._set_attached(replace(merge_drafts(self._attached, addition), replaces=self._attached.replaces))

    def _detach(self, field: str, index: int) -> None:
        items = getattr(self._attached, field)
        self.editor.setFocus()
        self._set_attached(replace(self._attached, **{field: items[:index] + items[index + 1 :]}))

    def _set_attached(self, draft: Draft) -> None:
        self._attached = draft
        clear_layout(self._chips)
        if draft.replaces:
            text = "Editing: sends as a new branch"
            self._add_chip(IconLabel("edit"), text, "Stop editing (Esc)", self.stop_editing)
        for index, paste in enumerate(draft.pastes):
            text = f"{format_count(len(paste), 'character')} · {format_caption(paste, 40)}"
            self._add_chip(
                IconLabel("file-text"), text, "Remove text", partial(self._detach, "pastes", index)
            )
        for index, image in enumerate(draft.images):
            thumbnail = ImageView(image, max_height=theme.XL)
            thumbnail.setFixedWidth(2 * theme.XL)
            self._add_chip(
                thumbnail, f"Image {index + 1}", "Remove image", partial(self._detach, "images", index)
            )
        self._notify_changed()

    def _add_chip(self, icon: QWidget, text: str, button_name: str, on_close: Handler) -> None:
        self._chips.addWidget(create_chip(icon, text, make_icon_button("close", button_name, on_close)))

    def _notify_changed(self) -> None:
        self.send_button.setEnabled(bool(self.draft))
        self.changed.emit()
