"""The bar and banners above the text: the file's details, the target of a save, and conflicts."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from deskmate.control_characters import escape_controls
from deskmate.formatting import format_size
from deskmate.project.root import MAX_FILE_BYTES
from deskmate.ui import theme
from deskmate.ui.editor.file_tab import Conflict, FileTab, Resolution
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import (
    Banner,
    ElidedLabel,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_label,
    make_row,
)
lazy from deskmate.ui.editor.document import Document

# The message, and the captions of the buttons that keep and that give up the unsaved text.
_CONFLICTS: dict[Conflict, tuple[str, str, str]] = {
    "lines": (
        "Lines that you edited have also changed {location}.",
        "Keep mine",
        "Use theirs",
    ),
    "format": ("This file has changed {location}, and is no longer editable.", "Keep mine", "Discard mine"),
    "withdrawn": (
        "The proposal that you edited is no longer pending.",
        "Move edits to file",
        "Discard edits",
    ),
}


class FileHeader(QWidget):
    save_requested = Signal()
    review_requested = Signal()
    switch_requested = Signal()  # between the file and its proposal
    encoding_requested = Signal()

    def __init__(self, *tools: QWidget) -> None:
        super().__init__()
        self._tab: FileTab | None = None
        self._title, self.details = ElidedLabel(role="muted"), make_label(role="caption")
        self.save_button = make_button("Save file", self.save_requested.emit, kind="flat", icon="check")
        self.encoding_button = make_button("", self.encoding_requested.emit, kind="flat")
        self.encoding_button.setToolTip("Set this file's encoding")
        self.encoding_button.setAccessibleName("File encoding")
        self._pagers = {
            -1: make_icon_button("chevron-left", "Earlier lines", lambda: self._step_part(-1)),
            1: make_icon_button("chevron-right", "Later lines", lambda: self._step_part(1)),
        }
        status = self.save_button, self.encoding_button, self.details
        bar = make_row(self._title, None, *status, *self._pagers.values(), *tools, spacing=theme.XS)
        bar.setContentsMargins(theme.M, theme.XS, theme.S, theme.XS)
        self._switch_button = make_button("Edit file", self.switch_requested.emit)
        self.target_banner = Banner(
            "", "info", self._switch_button, make_button("Review", self.review_requested.emit)
        )
        self._keep_button = make_button("Keep mine", lambda: self._resolve_conflict("edited"))
        self._yield_button = make_button("Use theirs", lambda: self._resolve_conflict("saved"))
        self.notice_banner = Banner("", "warning", self._keep_button, self._yield_button)
        self.their_lines: CodeEditor | None = None  # created at the first conflict
        self._banner_column = make_column(
            self.target_banner, self.notice_banner, margin=theme.XS, spacing=theme.XS
        )
        self._banners = make_frame(self._banner_column)
        self.setLayout(make_column(make_frame(bar, "bar"), self._banners, spacing=0))

    def show_tab(self, tab: FileTab) -> None:
        self._tab, document = tab, tab.document
        self._title.setText(escape_controls(tab.path))
        self.save_button.setText("Save proposal" if tab.is_proposal else "Save file")
        self.save_button.setVisible(tab.is_dirty)
        self.details.setText(
            _format_details(document, tab.part_index) if document else "Opening…" * (not tab.is_loaded)
        )
        encoding = (document.encoding if document else None) or ""
        self.encoding_button.setText(encoding + " (guessed)" * bool(document and document.is_guessed))
        self.encoding_button.setVisible(bool(encoding))
        part_count = len(document.parts) if document else 0
        for step, pager in self._pagers.items():
            pager.setVisible(part_count > 1)
            pager.setEnabled(0 <= tab.part_index + step < part_count)
        target, notice = _describe_target(tab), _describe_notice(tab)
        self.target_banner.set_message(target, "info" if tab.is_proposal else "warning")
        self._switch_button.setText("Edit file" if tab.is_proposal else "Edit proposal")
        has_file = (tab.context.project.root / tab.path).is_file() if target else False
        self._switch_button.setVisible(has_file and bool(tab.context.pending.get(tab.path)))
        self.notice_banner.set_message(notice, "warning" if tab.source else "info")
        for index, button in enumerate((self._keep_button, self._yield_button), 1):
            button.setText(_CONFLICTS[tab.conflict or "lines"][index])
            button.setVisible(bool(tab.conflict))
        if tab.conflicting_text and not self.their_lines:
            self.their_lines = CodeEditor(name="Their lines", max_lines=5)
            column = make_column(make_label("Theirs", "caption"), self.their_lines, margin=theme.S, spacing=0)
            self._their_frame = make_frame(column, "card")
            self._banner_column.addWidget(self._their_frame)
        if self.their_lines:
            self.their_lines.set_text(tab.conflicting_text)
            self._their_frame.setVisible(bool(tab.conflicting_text))
        self._banners.setVisible(bool(target or notice))

    async def _step_part(self, step: int) -> None:
        if self._tab:
            await self._tab.show_part(self._tab.part_index + step)

    async def _resolve_conflict(self, resolution: Resolution) -> None:
        if tab := self._tab:
            await tab.resolve_conflict(
                "discard" if resolution == "saved" and tab.conflict != "lines" else resolution
            )
            tab.editor.setFocus()


def _describe_target(tab: FileTab) -> str:
    pending = tab.context.pending
    if tab.path not in pending or not tab.is_loaded:
        return ""
    if pending[tab.path] is None:
        return "This is the file on disk. A pending change deletes or moves it."
    return (
        "This is the proposal. Saving does not accept it."
        if tab.is_proposal
        else "This is the file on disk, without its proposal."
    )


def _describe_notice(tab: FileTab) -> str:
    if tab.conflict:
        return _CONFLICTS[tab.conflict][0].format(
            location="in the proposal" if tab.is_proposal else "on disk"
        )
    if tab.source and tab.source.is_stale:
        return (
            "Saving overwrites the file."
            if tab.source.state
            else "This file is not on disk. Saving creates it."
        )
    reason = tab.document and tab.document.read_only_reason
    return f"This file is read-only: {reason}." if reason else ""


def _format_details(document: Document, part: int) -> str:
    size = format_size(document.size)
    if document.image:
        return f"{document.image.width()} \N{MULTIPLICATION SIGN} {document.image.height()}, {size}"
    extent = size if document.is_complete else f"the first {format_size(MAX_FILE_BYTES)} of {size}"
    return f"Part {part + 1} of {len(document.parts)}, {extent}" if len(document.parts) > 1 else extent
