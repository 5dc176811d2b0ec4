"""The live view of the code that the model is writing."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame

from deskmate.agent.transcript.events import CodeStarted
from deskmate.ui import theme
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import ElidedLabel, format_caption, make_column

_REFRESH_MS = 33


class CodePreview(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.title = ElidedLabel(role="caption")
        self.text_view = CodeEditor(name="Code in progress", max_lines=12)
        self._code = ""
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._update_text)
        self.setLayout(make_column(self.title, self.text_view, margin=theme.S))

    def start_block(self, block: CodeStarted) -> None:
        title = f"{block.tool} {block.path}".strip() or "Candidate, not yet proposed"
        self.title.setText(format_caption(title, 200))
        self.text_view.language, self._code = block.language, ""
        self._update_text()

    def add_code(self, text: str) -> None:
        self._code += text
        if not self._timer.isActive():
            self._timer.start()

    def _update_text(self) -> None:
        self.text_view.set_text(self._code, streaming=True)
