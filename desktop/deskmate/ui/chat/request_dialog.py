"""The dialog that shows the exact model requests of one step."""

import asyncio
import json
from typing import Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript.entries import Entry
from deskmate.errors import DeskmateError
from deskmate.ui import theme
from deskmate.ui.chat.controls import create_copy_button
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import make_button, make_column, make_frame, make_label, make_row, set_size
from deskmate.ui.widgets.dialogs import open_dialog


async def show_requests(conversation: Conversation, entry: Entry, parent: QWidget) -> None:
    requests = await conversation.load_requests(entry)
    if not requests:
        raise DeskmateError("Nothing was sent to the model for this step.")
    texts = ((_format_request(body), _format_json(body)) for body in requests)
    await open_dialog(RequestDialog(await asyncio.to_thread(lambda: list(texts)), parent.window()))


class RequestDialog(QDialog):
    def __init__(self, texts: list[tuple[str, str]], parent: QWidget) -> None:
        super().__init__(parent)
        self._texts = texts
        self.setWindowTitle("What was sent")
        set_size(self, 760, 600)
        self.choice = QComboBox()
        self.choice.setAccessibleName("Request")
        self.choice.addItems([f"Request {number} of {len(texts)}" for number in range(1, len(texts) + 1)])
        self.choice.currentIndexChanged.connect(self._show_request)
        self.as_json = QCheckBox("Exact JSON")
        self.as_json.toggled.connect(self._show_request)
        self.view = CodeEditor(name="Request", max_lines=0)
        copy = create_copy_button("Copy", lambda: self.view.text)
        heading = make_row(make_label("What was sent", "heading"), None, self.choice, self.as_json, copy)
        body = make_frame(make_column(self.view, margin=theme.S), "code")
        buttons = make_row(None, make_button("Close", self.reject))
        self.setLayout(make_column(heading, body, buttons, margin=theme.L))
        self.choice.setVisible(len(texts) > 1)
        self._show_request()

    def _show_request(self) -> None:
        self.view.language = "json" if self.as_json.isChecked() else ""
        self.view.set_text(self._texts[self.choice.currentIndex()][self.as_json.isChecked()])


def _format_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, default=str)


def _format_request(body: dict[str, Any]) -> str:
    def format_fields(value: dict[str, Any], *excluded: str) -> list[str]:
        keys = (key for key in value if key not in excluded and value[key])
        return [f"{key}: {_format_json(value[key], None)}" for key in keys]

    sections = ["\n".join(format_fields(body, "messages", "tools"))]
    for message in body["messages"]:
        lines = f"━━ {message['role']} ━━", message.get("content"), *format_fields(message, "role", "content")
        sections.append("\n".join(filter(None, lines)))
    if body.get("tools"):
        sections.append("\n".join(["━━ tools ━━", *(_format_json(tool, None) for tool in body["tools"])]))
    return "\n\n".join(sections)
