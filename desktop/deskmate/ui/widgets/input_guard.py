"""Keep keystrokes from acting on content that appeared after the user chose to press them."""

import time

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QTextEdit, QWidget

from deskmate.ui.widgets.banners import show_toast
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.tasks import Handler

REACTION_SECONDS = 0.5


class InputGuard:
    """Active for `REACTION_SECONDS` after each `restart`."""

    _started_at = float("-inf")

    def restart(self) -> None:
        self._started_at = time.monotonic()

    def cancel(self) -> None:
        self._started_at = float("-inf")

    @property
    def is_active(self) -> bool:
        return time.monotonic() - self._started_at < REACTION_SECONDS


def is_typing(window: QWidget) -> bool:
    """Whether a field, or an editor that holds text, has the focus in `window`."""
    focused = window.focusWidget()
    if isinstance(focused, QPlainTextEdit | QTextEdit):
        return not focused.document().isEmpty()
    return isinstance(focused, QLineEdit)


def open_unless_typing(window: QWidget, text: str, button_text: str, open_dialog: Handler) -> None:
    """Call `open_dialog`, or offer it in a toast if the dialog would receive the user's typing."""
    if is_typing(window):
        show_toast(text, "danger", make_button(button_text, open_dialog))
    else:
        open_dialog()
