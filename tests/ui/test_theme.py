import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from deskmate.ui import theme


def get_contrast(first, second):
    """The ratio that WCAG defines."""

    def get_luminance(color):
        linear = (
            c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in QColor(color).getRgbF()[:3]
        )
        return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    return max(get_luminance(first), get_luminance(second)) / min(get_luminance(first), get_luminance(second))


@pytest.mark.parametrize("mode", ["light", "dark"])
async def test_text_is_readable_and_the_stylesheet_is_complete(qapp, mode):
    theme.apply_theme(mode)
    colors = theme.get_colors()._asdict()
    foregrounds = (
        "text",
        "muted",
        "accent",
        "success",
        "warning",
        "danger",
        "keyword",
        "string",
        "number",
        "comment",
    )
    for foreground in foregrounds:
        for background in ("background", "panel", "code"):
            assert get_contrast(colors[foreground], colors[background]) >= 4.5, (foreground, background)
    assert re.findall(r"\$\w+", qapp.styleSheet()) == []


async def test_the_system_theme_is_followed_unless_one_is_chosen(qapp, monkeypatch):
    hints = qapp.styleHints()
    monkeypatch.setattr(hints, "colorScheme", lambda: Qt.ColorScheme.Dark)
    hints.colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert not theme.is_dark()
    theme.apply_theme("system")
    assert theme.is_dark()
    monkeypatch.setattr(hints, "colorScheme", lambda: Qt.ColorScheme.Light)
    hints.colorSchemeChanged.emit(Qt.ColorScheme.Light)
    assert not theme.is_dark()


async def test_an_icon_changes_colour_with_the_theme():
    icon = theme.get_icon("minus", "text")
    for mode in ("dark", "light"):
        theme.apply_theme(mode)
        assert icon.pixmap(64).toImage().pixelColor(32, 32).name() == theme.get_colors().text
