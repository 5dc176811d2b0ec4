"""One card for each model in the manager's list."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QWidget

from deskmate.formatting import format_size
from deskmate.llm.memory import FIT_LABELS, classify_fit
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.setup.suggestions import Suggestion
from deskmate.ui import theme
from deskmate.ui.widgets import ElidedLabel, make_column, make_label, make_row


class ModelCard(QFrame):
    def __init__(self, name: str, badges: list[str], description: str, *controls: QWidget) -> None:
        super().__init__()
        self.name = name
        self.setProperty("role", "card")
        self.setAccessibleName(name)
        title = make_row(ElidedLabel(name, "strong"), *(make_label(badge, "badge") for badge in badges), None)
        self._details = make_row(ElidedLabel(description, "caption", Qt.TextElideMode.ElideRight), None)
        layout = make_row(make_column(title, self._details, spacing=2), *controls)
        layout.setContentsMargins(theme.M, theme.S, theme.S, theme.S)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def show_fit(self, size: int, memory: int | None) -> None:
        """`memory` is None for another computer, whose memory is unknown."""
        if memory and size:
            verdict = classify_fit(size, memory)
            text = ElidedLabel(f"·  {FIT_LABELS[verdict]}", "caption", Qt.TextElideMode.ElideRight)
            text.setProperty("fit", verdict)
            self._details.insertWidget(1, text)


def make_installed_card(model: ModelInfo, memory: int | None, *controls: QWidget) -> ModelCard:
    details = [format_size(model.size)] if model.size else []
    if model.can_chat and model.parameters:
        details.append(f"{model.parameters / 1e9:.1f}B parameters")
    card = ModelCard(model.name, model.abilities, "  ·  ".join(details), *controls)
    card.show_fit(model.size, memory)
    return card


def make_suggested_card(
    suggestion: Suggestion, memory: int | None, is_best: bool, button: QWidget
) -> ModelCard:
    card = ModelCard(suggestion.name, ["recommended"] if is_best else [], suggestion.about, button)
    card.show_fit(suggestion.download, memory)
    return card
