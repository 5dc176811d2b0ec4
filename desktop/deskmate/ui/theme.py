"""Colours, spacing, fonts, icons and the stylesheet."""

import json
from functools import cache
from string import Template
from typing import NamedTuple

from PySide6.QtCore import QObject, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QIconEngine, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from deskmate.directories import RESOURCES

# The spacing scale, in pixels.
XS, S, M, L, XL = 4, 8, 12, 16, 24
FONT_SIZES = range(7, 25)


class Colors(NamedTuple):
    """Semantic colours, as "#rrggbb". A `_tint` is a background for the colour of that name."""

    background: str
    panel: str
    raised: str
    code: str
    hover: str
    selected: str
    border: str
    border_strong: str
    text: str
    muted: str
    faint: str
    accent: str
    accent_hover: str
    accent_tint: str
    on_accent: str
    success: str
    success_tint: str
    warning: str
    warning_tint: str
    danger: str
    danger_tint: str
    # Backgrounds in diffs and of search matches.
    added: str
    added_word: str
    removed: str
    removed_word: str
    match: str
    # Tokens of source code.
    keyword: str
    string: str
    number: str
    comment: str
    function: str
    type: str
    tag: str


class _Theme(QObject):
    changed = Signal()
    mode = "system"
    scheme = "light"
    font_size = 0


_theme = _Theme()
# Emitted after a colour or font size change. Connect a QObject's method, which Qt disconnects on deletion.
changed = _theme.changed


def apply_theme(mode: str = "system", font_size: int | None = None) -> None:
    """Style the whole application. `mode` is system, light or dark; no `font_size` means the system's."""
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    if not _theme.font_size:
        app.styleHints().colorSchemeChanged.connect(lambda: apply_theme(_theme.mode, _theme.font_size))
    system = "dark" if app.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
    scheme = system if mode == "system" else mode
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.GeneralFont)
    size = font_size or max(font.pointSize(), 10)
    _theme.mode = mode
    if (scheme, size) == (_theme.scheme, _theme.font_size):
        return
    _theme.scheme, _theme.font_size = scheme, size
    font.setPointSize(size)
    app.setFont(font)
    app.setPalette(_create_palette())
    app.setStyleSheet(_render_stylesheet())
    changed.emit()


def get_colors() -> Colors:
    return _load_colors(_theme.scheme)


def is_dark() -> bool:
    return _theme.scheme == "dark"


def get_font_size() -> int:
    """Return the body font size in points."""
    return _theme.font_size or QApplication.font().pointSize()


def scale_length(pixels: int) -> int:
    """Scale `pixels`, a length at 10 points, up to the current font size."""
    return pixels * max(get_font_size(), 10) // 10


def get_icon_size(base_size: int = 16) -> int:
    """Scale `base_size` with the font size, in steps that keep lines sharp."""
    return base_size * max(round(get_font_size() / 3), 4) // 4


def get_mono_font() -> QFont:
    """Return the code font. The stylesheet applies it to widgets whose `mono` property is True."""
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSize(get_font_size())
    return font


@cache
def get_icon(name: str, color: str = "muted") -> QIcon:
    """Return an icon of resources/icons/icons.json, painted in the current theme's `color` field."""
    return QIcon(_LineIcon(_load_outlines()[name], color))


class _LineIcon(QIconEngine):
    def __init__(self, outline: str, color: str) -> None:
        super().__init__()
        self._outline, self._color = outline, color

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        color = getattr(get_colors(), "faint" if mode == QIcon.Mode.Disabled else self._color)
        side = min(rect.width(), rect.height())
        square = QRectF(0, 0, side, side)
        square.moveCenter(QRectF(rect).center())
        _create_renderer(self._outline, color).render(painter, square)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size)
        if not pixmap.isNull():
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                self.paint(painter, pixmap.rect(), mode, state)
        return pixmap

    def clone(self) -> QIconEngine:
        return _LineIcon(self._outline, self._color)


@cache
def _create_renderer(outline: str, color: str) -> QSvgRenderer:
    return QSvgRenderer(
        f'<svg viewBox="0 0 16 16"><path d="{outline}" fill="none" stroke="{color}" stroke-width="1.2"'
        ' stroke-linecap="round" stroke-linejoin="round"/></svg>'.encode()
    )


@cache
def _load_outlines() -> dict[str, str]:
    return dict(json.loads((RESOURCES / "icons" / "icons.json").read_bytes()))


@cache
def _load_colors(scheme: str) -> Colors:
    return Colors(**json.loads((RESOURCES / "themes" / f"{scheme}.json").read_bytes()))


def _create_palette() -> QPalette:
    colors, role = get_colors(), QPalette.ColorRole
    palette = QPalette(QColor(colors.panel), QColor(colors.background))
    for color, roles in (
        (colors.text, (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)),
        (colors.background, (role.Window, role.Base)),
        (colors.panel, (role.AlternateBase, role.ToolTipBase)),
        (colors.selected, (role.Highlight,)),
        (colors.accent, (role.Link, role.LinkVisited, role.Accent)),
        (colors.faint, (role.PlaceholderText,)),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(colors.faint))
    return palette


def _render_stylesheet() -> str:
    # base.qss comes first, so that the other stylesheets can override it.
    sheets = sorted((RESOURCES / "themes").glob("*.qss"), key=lambda path: (path.stem != "base", path.stem))
    size = get_font_size()
    return Template("\n".join(sheet.read_text("utf-8") for sheet in sheets)).safe_substitute(
        get_colors()._asdict(),
        icons=(RESOURCES / "icons").as_posix(),
        scheme=_theme.scheme,
        mono=get_mono_font().family(),
        icon=get_icon_size(),
        icon_and_gap=get_icon_size() * 5 // 4,
        tick=f"{get_icon_size(14)}px",
        size=f"{size}pt",
        small=f"{size - 1}pt",
        large=f"{size + 2}pt",
        huge=f"{size + 8}pt",
    )
