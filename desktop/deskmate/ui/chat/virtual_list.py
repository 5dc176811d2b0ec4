"""A virtualized list: only rows near the viewport have widgets."""

import time
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QScrollArea, QSizePolicy, QWidget

from deskmate.ui import theme
from deskmate.ui.chat.controls import discard_widget
from deskmate.ui.widgets import make_column

MAX_WIDTH = 860  # limits the line length for readability
_SLICE_SECONDS = 0.004
_LOAD_PAGES, _UNLOAD_PAGES = (1, 3)  # distances in viewport heights
_MAX_SYNC_ROWS = 5  # created without yielding to the event loop
_LAYOUT_DEPTH = 8


class _Content(QWidget):
    laid_out = Signal()

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.laid_out.emit()
        return handled


class _LayoutFlusher(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.UpdateRequest:
            _flush_layout()
        return False


class VirtualList(QScrollArea):
    """Scrolls to the end until the user scrolls up, then anchors the topmost visible row.

    The `live` layout, below the last row, holds widgets that are still in progress.
    """

    following_changed = Signal(bool)

    def __init__(self, create_row: Callable[[int], QWidget]) -> None:
        super().__init__()
        self._create_row = create_row
        self.rows: list[QWidget] = []
        self.first_index = self.row_count = 0  # `first_index` is the index of rows[0]
        self.following = True
        self._anchor: tuple[QWidget, int] | None = None
        self._is_adjusting = False
        self._column, self.live = make_column(spacing=0), make_column(spacing=0)
        self._content = _Content()
        layout = make_column(self._column, self.live, None, spacing=0)
        layout.setContentsMargins(theme.M, theme.XS, 2, theme.M)
        self._content.setLayout(layout)
        self._content.setMaximumWidth(theme.scale_length(MAX_WIDTH))
        self._content.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setWidget(self._content)
        self._content.setAutoFillBackground(False)
        self.setWidgetResizable(True)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # Toggling the scroll bar would rewrap every row.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._update_rows)
        self._bar = self.verticalScrollBar()
        self._bar.valueChanged.connect(self._handle_scroll)
        self._bar.sliderReleased.connect(self._timer.start)
        self._bar.rangeChanged.connect(self._restore_position)
        self._content.laid_out.connect(self._restore_position)
        self._layout_flusher = _LayoutFlusher(self)

    @property
    def end_index(self) -> int:
        return self.first_index + len(self.rows)

    def reset_rows(self, row_count: int, index: int | None = None) -> None:
        """Discard all widgets, set `row_count`, and scroll to row `index`, or to the end if None."""
        self._anchor, self._is_adjusting = None, True
        while self.rows:
            self._remove_row(0)
        self.row_count, self.first_index = row_count, row_count if index is None else index
        self._set_following(index is None)
        if index is not None:
            self._insert_row(len(self.rows), self._create_row(index))
            self._anchor = self.rows[0], theme.S
        self._is_adjusting = False
        self._timer.start()

    def append_row(self, row: QWidget | None = None) -> None:
        """Increment the row count. `row` is the new row's widget, if it is moving from `live`."""
        while row and self.following and 0 < self.row_count - self.end_index <= _MAX_SYNC_ROWS:
            self._insert_row(len(self.rows), self._create_row(self.end_index))
        self.row_count += 1
        if row and self.end_index == self.row_count - 1:
            self.live.removeWidget(row)
            self._insert_row(len(self.rows), row)
        elif row:
            discard_widget(row)
        self._timer.start()

    def scroll_to_end(self) -> None:
        if self.row_count - self.end_index > _MAX_SYNC_ROWS:
            self.reset_rows(self.row_count)
        self._set_following(True)
        self._restore_position()

    def hold_position(self) -> None:
        """Keep the scroll position while a visible row grows."""
        self._set_following(False)
        self._save_anchor()

    def scroll_to_point(self, global_point: QPoint) -> None:
        point = self._content.mapFromGlobal(global_point)
        self.ensureVisible(0, point.y(), 0, theme.S)

    def showEvent(self, event: QShowEvent) -> None:
        self.window().installEventFilter(self._layout_flusher)
        self._timer.start()

    def _set_following(self, following: bool) -> None:
        if following != self.following:
            self.following = following
            self.following_changed.emit(following)

    def _handle_scroll(self) -> None:
        if not self._is_adjusting:
            self._set_following(self._is_at_end())
            self._save_anchor()
            self._timer.start()

    def _is_at_end(self) -> bool:
        return self._bar.value() == self._bar.maximum() and self.end_index == self.row_count

    def _save_anchor(self) -> None:
        top, first_row = self._bar.value(), self.rows[0] if self.rows else None
        row = next((row for row in reversed(self.rows) if row.y() <= top), first_row)
        self._anchor = (row, row.y() - top) if row else None

    def _restore_position(self) -> None:
        was_adjusting, self._is_adjusting = self._is_adjusting, True
        if self.following:
            self._bar.setValue(self._bar.maximum())
        elif self._anchor:
            self._bar.setValue(self._anchor[0].y() - self._anchor[1])
        self._bar.setEnabled(self._bar.maximum() > 0)
        self._is_adjusting = was_adjusting
        if not was_adjusting:
            self._timer.start()

    def _update_rows(self) -> None:
        if self._bar.isSliderDown() or not self.isVisible():
            return
        self._is_adjusting = True
        try:
            self._apply_layout()
            deadline = time.perf_counter() + _SLICE_SECONDS
            while (changed := self._update_one_row()) and time.perf_counter() < deadline:
                pass
        finally:
            self._is_adjusting = False
        if changed:
            self._timer.start()
        elif self._is_at_end():
            self._set_following(True)

    def _update_one_row(self) -> bool:
        """Create or remove one row if necessary, and return whether the rows changed."""
        page, above = self.viewport().height(), self._bar.value()
        below = self._bar.maximum() - above
        if self.end_index < self.row_count and (self.following or below < _LOAD_PAGES * page):
            self._insert_row(len(self.rows), self._create_row(self.end_index))
        elif self.first_index > 0 and above < _LOAD_PAGES * page:
            self.first_index -= 1
            self._insert_row(0, self._create_row(self.first_index))
        elif len(self.rows) > 1 and self.rows[1].y() < above - _UNLOAD_PAGES * page:
            self._remove_row(0)
            self.first_index += 1
        elif len(self.rows) > 1 and self.rows[-1].y() > above + (_UNLOAD_PAGES + 1) * page:
            self._remove_row(-1)
        else:
            return False
        self._apply_layout()
        return True

    def _insert_row(self, index: int, row: QWidget) -> None:
        self.rows.insert(index, row)
        self._column.insertWidget(index, row)
        row.show()

    def _remove_row(self, index: int) -> None:
        row = self.rows.pop(index)
        if self._anchor and self._anchor[0] is row:
            self._anchor = None
        self._column.removeWidget(row)
        discard_widget(row)

    def _apply_layout(self) -> None:
        _flush_layout()
        self._restore_position()


def _flush_layout() -> None:
    """Layout requests propagate one level per event loop iteration; painting in between would flicker."""
    for _ in range(_LAYOUT_DEPTH):
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)


def find_virtual_list(widget: QWidget) -> VirtualList | None:
    parent = widget.parentWidget()
    return parent if parent is None or isinstance(parent, VirtualList) else find_virtual_list(parent)
