"""Add the file operations and the project search to a window."""

from collections.abc import Callable

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.ui.explorer.file_actions import FileActions
from deskmate.ui.explorer.search_page import SearchPage
from deskmate.ui.shell.disk_sync import DiskSync
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.widgets import add_action


class ExplorerFeatures:
    def __init__(
        self,
        window: PaneWindow,
        services: ProjectServices,
        disk: DiskSync,
        get_conversation: Callable[[], Conversation | None],
        show_review: Callable[[], None],
    ) -> None:
        self.operations = FileActions(services, window.files)
        self.operations.moved.connect(window.viewer.follow_move)
        self.operations.disk_changed.connect(disk.reload_all)
        self.search = search = SearchPage(window.project, get_conversation)
        search.opened.connect(window.viewer.open)
        search.replaced.connect(show_review)
        self.operations.disk_changed.connect(search.refresh_results)
        search.show_requested.connect(lambda: window.show_page(search))
        window.files.search_requested.connect(search.search_directory)
        self.search_actions = [
            add_action(window, "Search in Project", search.start_search, "Ctrl+Shift+F", icon="search"),
            add_action(window, "Next Search Result", lambda: search.panel.results.open_next_match(1), "F4"),
            add_action(
                window, "Previous Search Result", lambda: search.panel.results.open_next_match(-1), "Shift+F4"
            ),
        ]
        window.addActions(self.operations.menu_actions)  # their shortcuts work while the sidebar is hidden
