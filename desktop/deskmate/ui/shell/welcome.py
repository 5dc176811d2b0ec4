"""The start window, which opens a project directory."""

import asyncio

from deskmate.storage.database import Database
from deskmate.ui import theme
from deskmate.ui.shell.base_window import BaseWindow
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.labels import IconLabel, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row, set_size
from deskmate.ui.widgets.row_list import RowList

VISIBLE_ROWS = 5


class WelcomeWindow(BaseWindow):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self.setWindowTitle("Deskmate")
        set_size(self, 760, 600)
        self.recent = RowList("Recent folders", stacked=True)
        self.recent.set_rows(self.list_recent_rows())
        self.recent.chosen.connect(self.directory_requested)
        self.open_button = make_button(
            "Open Folder…", self.choose_project, kind="primary", icon="folder-open"
        )
        tagline = "Work on your files with a model of your own. Nothing changes until you accept it."
        logo = IconLabel("logo", "accent", 40)
        title = make_row(logo, make_label("Deskmate", "title"), None, spacing=theme.M)
        drop_hint = make_label("or drop one on this window", "muted")
        actions = make_row(self.open_button, drop_hint, None, spacing=theme.M)
        page = make_column(title, make_label(tagline, "muted", wrap=True), actions, spacing=theme.L)
        if self.recent.rows:
            page.addSpacing(theme.S)
            heading = make_label("Recent", "caption"), make_frame(role="divider")
            page.addLayout(make_column(*heading, self.recent))
        self._content = make_frame(page)
        self.setCentralWidget(make_frame(make_column(None, make_row(self._content), None, margin=theme.XL)))
        theme.changed.connect(self._update_sizes)
        self._update_sizes()
        (self.recent if self.recent.rows else self.open_button).setFocus()
        asyncio.get_running_loop().call_soon(self.show_notices)

    def _update_sizes(self) -> None:
        self._content.setMaximumWidth(theme.scale_length(440))
        self.recent.setMaximumHeight(min(self.recent.count(), VISIBLE_ROWS) * self.recent.get_row_height())
