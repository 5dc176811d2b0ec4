"""The button beside the prompt that selects the session's mode."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton

from deskmate.agent.transcript.entries import Mode
from deskmate.ui import theme
from deskmate.ui.widgets import escape_tooltip
from deskmate.ui.widgets.menus import show_menu

NEXT_MODE_KEYS = "Ctrl+."
# The icon, the description and the prompt's placeholder.
MODES: dict[Mode, tuple[str, str, str]] = {
    "edit": ("edit", "propose changes and runs", "Ask anything. @ adds a file, / a command."),
    "ask": ("chat", "change and run nothing", "Ask a question. Nothing changes or runs."),
    "plan": ("plan", "approve a plan first", "Describe a change. You approve its plan first."),
}


class ModeButton(QPushButton):
    mode_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.mode: Mode = "edit"
        self.setProperty("kind", "flat")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(self._show_modes)
        self._update_label()

    @property
    def placeholder(self) -> str:
        return MODES[self.mode][2]

    def set_mode(self, mode: Mode) -> None:
        if mode != self.mode:
            self.mode = mode
            self._update_label()
            self.mode_changed.emit()

    def select_next_mode(self) -> None:
        modes = [*MODES]
        self.set_mode(modes[(modes.index(self.mode) + 1) % len(modes)])

    def _update_label(self) -> None:
        icon, description, _ = MODES[self.mode]
        self.setText(f"{self.mode.capitalize()} \N{BLACK DOWN-POINTING SMALL TRIANGLE}")
        self.setIcon(theme.get_icon(icon, "muted" if self.mode == "edit" else "accent"))
        self.setAccessibleName(f"Mode: {self.mode}")
        self.setToolTip(
            escape_tooltip(f"{self.mode.capitalize()} mode: {description}. {NEXT_MODE_KEYS} switches.")
        )

    def _show_modes(self) -> None:
        entries = (
            (f"{mode.capitalize()}: {description}", icon, partial(self.set_mode, mode))
            for mode, (icon, description, _) in MODES.items()
        )
        show_menu(self, self.mapToGlobal(self.rect().bottomLeft()), *entries)
