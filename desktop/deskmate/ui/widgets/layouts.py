"""Layout, size and style helpers."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QVBoxLayout, QWidget

from deskmate.ui import theme

# None adds a stretch.
type LayoutItem = QWidget | QLayout | None


def make_row(*items: LayoutItem, margin: int = 0, spacing: int = theme.S) -> QBoxLayout:
    return _fill_layout(QHBoxLayout(), items, margin, spacing)


def make_column(*items: LayoutItem, margin: int = 0, spacing: int = theme.S) -> QBoxLayout:
    return _fill_layout(QVBoxLayout(), items, margin, spacing)


def _fill_layout(layout: QBoxLayout, items: tuple[LayoutItem, ...], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def make_frame(layout: QLayout | None = None, role: str = "") -> QFrame:
    """Roles: panel, bar, card, divider, edge."""
    widget = QFrame()
    widget.setProperty("role", role)
    if layout is not None:
        widget.setLayout(layout)
    return widget


def set_size(window: QWidget, width: int, height: int) -> None:
    """Resize `window`, scaled by the font size and bounded by the screen."""
    max_size = window.screen().availableSize() - QSize(0, 2 * theme.XL)  # leaves room for the title bar
    window.resize(QSize(theme.scale_length(width), theme.scale_length(height)).boundedTo(max_size))


def restyle_widget(widget: QWidget, **properties: object) -> None:
    """Change properties that the stylesheet selects on, such as role, kind or tone."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    widget.style().unpolish(widget)
    widget.style().polish(widget)
