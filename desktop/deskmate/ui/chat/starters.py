"""The starter prompts of an empty session."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QPushButton, QScrollArea, QSizePolicy, QWidget

from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.ui import theme
from deskmate.ui.widgets import (
    IconLabel,
    format_caption,
    make_column,
    make_frame,
    make_label,
    make_row,
    make_slot,
)

# A starter with this suffix is inserted into the prompt instead of being sent.
INCOMPLETE_SUFFIX = "…"
_DEFAULT_HINT = "Ask about the project, or for a change. Nothing reaches your files until you accept it."


class _StarterButton(QPushButton):
    """A button with word wrap."""

    def __init__(self, text: str, choose: Callable[[str], None]) -> None:
        super().__init__()
        self.setProperty("kind", "starter")
        self.setAccessibleName(text)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        icon = IconLabel("edit" if text.endswith(INCOMPLETE_SUFFIX) else "chat")
        self._box = make_row(icon, make_label(format_caption(text), wrap=True))
        self._box.setContentsMargins(theme.M, theme.S, theme.M, theme.S)
        self.setLayout(self._box)
        self.clicked.connect(make_slot(partial(choose, text)))

    def sizeHint(self) -> QSize:
        return self._box.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self._box.minimumSize()


def create_starters(assistant: AssistantDefinition, choose: Callable[[str], None]) -> QWidget:
    title = make_label("What shall we work on?", "heading", wrap=True)
    description = _DEFAULT_HINT if assistant.name == "code" else assistant.description
    hint = make_label(description, "muted", wrap=True)
    for text in (title, hint):
        text.setAlignment(Qt.AlignmentFlag.AlignHCenter)
    buttons = make_column(*(_StarterButton(text, choose) for text in assistant.starters), margin=theme.S)
    logo = make_row(None, IconLabel("logo", "accent", 36), None)
    content = make_frame(make_column(None, logo, title, hint, buttons, None))
    content.setMaximumWidth(theme.scale_length(380))
    page = QScrollArea(widgetResizable=True)
    page.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    page.setWidget(make_frame(make_row(content, margin=theme.M)))
    return page
