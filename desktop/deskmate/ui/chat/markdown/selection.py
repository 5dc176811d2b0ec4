"""A text selection that spans the block widgets of one message."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QClipboard, QContextMenuEvent, QKeyEvent, QKeySequence, QMouseEvent, QTextCursor
from PySide6.QtWidgets import QApplication, QTextEdit, QWidget

from deskmate.ui.chat.controls import copy_text
from deskmate.ui.chat.virtual_list import find_virtual_list
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets.menus import show_menu

View = QTextEdit | CodeEditor
_LEFT = Qt.MouseButton.LeftButton


class MessageSelection(QObject):
    """Qt handles a selection within one block. This event filter handles a drag across blocks."""

    def __init__(self, message: QWidget, get_views: Callable[[], Sequence[View]]) -> None:
        super().__init__(message)
        self._message, self._get_views = message, get_views
        self._anchor: tuple[View, int] | None = None
        self._spans_blocks = False

    def add_view(self, view: View) -> None:
        view.installEventFilter(self)
        view.viewport().installEventFilter(self)

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, map(_get_selected_text, self._get_views())))

    def copy(self) -> None:
        if text := self.text:
            copy_text(text)

    def select_all(self) -> None:
        for view in self._get_views():
            view.selectAll()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            keys = QKeySequence.StandardKey
            for key, command in (keys.Copy, self.copy), (keys.SelectAll, self.select_all):
                if event.matches(key):
                    command()
                    return True
        elif isinstance(event, QContextMenuEvent):
            self._show_menu(event.globalPos())
            return True
        elif isinstance(event, QMouseEvent) and isinstance(view := watched.parent(), View):
            return self._handle_mouse(view, event)
        return False

    def _show_menu(self, point: QPoint) -> None:
        view = self._find_view(point)
        entries = [("Copy", "copy", self.copy), ("Select All", "check-all", self.select_all)]
        if link := view.anchorAt(view.viewport().mapFromGlobal(point)):
            entries.append(("Copy Link", "globe", lambda: copy_text(link)))
        show_menu(self._message, point, *entries)

    def _handle_mouse(self, view: View, event: QMouseEvent) -> bool:
        point, kind, types = event.globalPosition().toPoint(), event.type(), QEvent.Type
        if kind == types.MouseButtonPress and event.button() == _LEFT:
            has_shift = Qt.KeyboardModifier.ShiftModifier in event.modifiers()
            self._spans_blocks = has_shift and self._is_anchored()
            if self._spans_blocks:
                self._extend_selection(view, point)
                return True
            self._anchor = view, _get_position(view, point)
            self._extend_selection(view, point)
        elif kind == types.MouseMove and event.buttons() & _LEFT and self._is_anchored():
            target = self._find_view(point)
            self._spans_blocks |= target is not view
            if self._spans_blocks:
                self._extend_selection(target, point)
                if scroller := find_virtual_list(self._message):
                    scroller.scroll_to_point(point)
                return True
        elif kind == types.MouseButtonRelease and event.button() == _LEFT and self._spans_blocks:
            if (clipboard := QApplication.clipboard()).supportsSelection():
                clipboard.setText(self.text, QClipboard.Mode.Selection)
            return True  # otherwise a link at the start of the drag would open
        return False

    def _is_anchored(self) -> bool:
        return self._anchor is not None and self._anchor[0] in self._get_views()

    def _find_view(self, point: QPoint) -> View:
        views = self._get_views()
        return next((view for view in views if view.mapFromGlobal(point).y() < view.height()), views[-1])

    def _extend_selection(self, view: View, point: QPoint) -> None:
        assert self._anchor is not None
        views = self._get_views()
        anchor = views.index(self._anchor[0]), self._anchor[1]
        start, end = sorted([anchor, (views.index(view), _get_position(view, point))])
        for index, block in enumerate(views):
            cursor = block.textCursor()
            cursor.clearSelection()
            if start[0] <= index <= end[0]:
                cursor.setPosition(start[1] if index == start[0] else 0)
                last = end[1] if index == end[0] else block.document().characterCount() - 1
                cursor.setPosition(last, QTextCursor.MoveMode.KeepAnchor)
            scroll_value = block.verticalScrollBar().value()
            block.setTextCursor(cursor)
            block.verticalScrollBar().setValue(scroll_value)


def _get_position(view: View, global_point: QPoint) -> int:
    point = view.viewport().mapFromGlobal(global_point)
    if point.y() < 0:
        return 0
    is_below = point.y() >= view.viewport().height()
    return view.document().characterCount() - 1 if is_below else view.cursorForPosition(point).position()


def _get_selected_text(view: View) -> str:
    if isinstance(view, CodeEditor):
        return view.get_selected_text()
    return view.textCursor().selection().toPlainText().strip("\n")
