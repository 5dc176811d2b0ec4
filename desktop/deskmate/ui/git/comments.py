"""The model's comments on the diff, each with a link to its line."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QSizePolicy, QWidget

from deskmate.agent.session.git_assistance import DiffReview, ReviewComment
from deskmate.changes.uncommitted import UncommittedFile
from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.widgets import (
    escape_tooltip,
    format_caption,
    make_button,
    make_column,
    make_icon_button,
    make_label,
    make_row,
)

_MAX_HEIGHT = 200


class ReviewComments(QScrollArea):
    line_requested = Signal(str, int)
    open_location = Signal(str, int)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Review comments")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._review: DiffReview | None = None
        self._reviewed_files: Mapping[str, UncommittedFile] = {}
        self._outdated_paths: set[str] = set()
        self.hide()

    def show_review(self, review: DiffReview | None, files: Mapping[str, UncommittedFile]) -> None:
        """`files` are the versions that the model read."""
        self._review, self._reviewed_files, self._outdated_paths = review, files, set()
        self._rebuild_rows()

    def mark_outdated(self, files: Mapping[str, UncommittedFile]) -> None:
        """Label the comments on each file that differs in `files`, because its lines may have moved."""
        paths = {comment.path for comment in self._review.comments} if self._review else set()
        outdated = {
            path
            for path in paths
            if path not in files or files[path].change.after != self._reviewed_files[path].change.after
        }
        if outdated != self._outdated_paths:
            self._outdated_paths = outdated
            self._rebuild_rows()

    def sizeHint(self) -> QSize:
        content = self.widget()
        height = content.heightForWidth(self.viewport().width()) if content else 0
        return QSize(0, min(height, theme.scale_length(_MAX_HEIGHT)))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.updateGeometry()

    def _rebuild_rows(self) -> None:
        self.setVisible(self._review is not None)
        if self._review is None:
            return
        summary = make_label(self._review.format_summary(), "muted", wrap=True)
        dismiss = make_icon_button("close", "Dismiss the review", lambda: self.show_review(None, {}))
        header = make_row(summary, dismiss)
        header.setStretchFactor(summary, 1)
        layout = make_column(header, *map(self._create_row, self._review.comments), spacing=theme.XS)
        layout.setContentsMargins(theme.M, theme.XS, theme.XS, theme.S)
        content = QWidget()
        content.setLayout(layout)
        self.setWidget(content)
        self.updateGeometry()

    def _create_row(self, comment: ReviewComment) -> QLayout:
        path, line, text = comment
        location = f"{format_caption(path.rpartition('/')[2], 24)}:{line}"
        link = make_button(location, partial(self.line_requested.emit, path, line))
        link.setToolTip(escape_tooltip(f"Show {path}:{line} in the diff"))
        is_outdated = path in self._outdated_paths
        text = escape_controls(text) + " (The file has changed since.)" * is_outdated
        label = make_label(text, "muted" if is_outdated else "", wrap=True, selectable=True)
        edit = make_icon_button("edit", f"Open {location}", partial(self.open_location.emit, path, line))
        row = make_row(link, label, edit)
        row.setStretchFactor(label, 1)
        return row
