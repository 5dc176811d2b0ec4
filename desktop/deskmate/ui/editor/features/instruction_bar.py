"""The field that takes an instruction for the selected lines."""

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtWidgets import QFrame, QLineEdit

from deskmate.ui import theme
from deskmate.ui.editor.file_viewer import FileViewer
from deskmate.ui.widgets import IconLabel, make_button, make_icon_button, make_row, make_slot
from deskmate.ui.widgets.row_list import is_escape_override


class InstructionBar(QFrame):
    submitted = Signal(str)

    def __init__(self, viewer: FileViewer) -> None:
        super().__init__()
        self._viewer, self._tab = viewer, viewer.tab
        self.field = QLineEdit()
        self.field.setAccessibleName("Instruction for the selection")
        self.field.returnPressed.connect(make_slot(self._submit))
        self.field.installEventFilter(self)
        self._send_button = make_button("Send", self._submit, kind="primary")
        buttons = make_button("Ask in chat", self._ask_in_chat), self._send_button
        close = make_icon_button("close", "Close the instruction", self.dismiss)
        self.setProperty("role", "bar")
        self.setLayout(
            make_row(
                IconLabel("sparkle", "accent"), self.field, *buttons, close, margin=theme.S, spacing=theme.XS
            )
        )
        self.hide()
        viewer.cursor_moved.connect(self._update_labels)
        viewer.tab_changed.connect(self._update_labels)

    def open(self) -> None:
        """Without an editable selection, or if the empty field has the focus, ask in the chat instead."""
        viewer = self._viewer
        if not (viewer.tab.source and viewer.get_selected_lines()[0]) or (
            self.field.hasFocus() and not self.field.text()
        ):
            self._ask_in_chat()
            return
        self._tab = viewer.tab
        self.show()
        self._update_labels()
        self.field.selectAll()
        self.field.setFocus()

    def dismiss(self) -> None:
        self._viewer.setFocus()
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if is_escape := is_escape_override(event):
            event.accept()
            self.dismiss()
        return is_escape

    def _update_labels(self) -> None:
        if self._viewer.tab is not self._tab or not self._tab.source:
            self.hide()
        elif not self.isHidden():
            first, last = self._tab.editor.get_selected_lines()
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            self.field.setPlaceholderText(f"How to change {lines}")
            self._send_button.setText("Save and send" if self._tab.is_dirty else "Send")

    def _submit(self) -> None:
        if text := self.field.text().strip():
            self.submitted.emit(text)
        else:
            self._ask_in_chat()

    def _ask_in_chat(self) -> None:
        self.hide()
        self._viewer.attach_to_chat()
