"""The menus and shortcuts of a project window."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from deskmate.ui.shell.project_controller import ProjectController
from deskmate.ui.widgets import Handler, add_action


def fill_menu_bar(controller: ProjectController) -> None:
    window, sessions = controller.window, controller.sessions
    add, export = partial(add_action, window), sessions.export_session

    def bind_session(job: Callable[..., Coroutine[Any, Any, None]], *arguments: str) -> Handler:
        return lambda: job(sessions.current_id, *arguments)

    def focus_page(page: QWidget) -> Handler:
        return lambda: window.show_page(page, focus=True)

    def maximize_pane() -> None:
        window.pane.toggle_maximized()
        window.show_page(window.pane.currentWidget(), focus=True)

    def filter_files() -> None:
        window.show_page(window.files)
        window.files.filter.setFocus()

    _fill_menu(
        window.menus["Project"],
        controller.explorer.operations.menu_actions,
        window.opening_actions,
        [
            add("Settings…", controller.open_settings, "Ctrl+,", icon="settings"),
            add("Host and Models…", controller.models.open_manager, icon="model"),
            add("MCP Servers…", controller.open_servers, icon="plug"),
            add("Reattach a Moved Project…", controller.reattach_banner.choose_project, icon="folder"),
        ],
        window.closing_actions,
    )
    _fill_menu(
        window.menus["Session"],
        [
            add("New Session", controller.new_session, QKeySequence.StandardKey.New, icon="add"),
            add("Choose Model…", controller.models.pick_model, "Ctrl+Shift+M", icon="model"),
        ],
        [
            add("Rename Session…", bind_session(sessions.rename_session), "F2", icon="edit"),
            add("Fork Session", bind_session(sessions.fork_session), icon="branch"),
            add("Export Session as Markdown…", bind_session(export, "markdown"), icon="export"),
            add("Export Session as JSON…", bind_session(export, "json"), icon="export"),
        ],
        [add("Delete Session…", bind_session(sessions.delete_session), icon="trash")],
    )
    _fill_menu(
        window.menus["Go"],
        [window.palette_action, add("Go to File…", window.quick_open, "Ctrl+P", icon="search")],
        [
            add("Go to Prompt", controller.chat.focus_prompt, "Ctrl+L", icon="chat"),
            add("Go to Files", focus_page(window.files), "Ctrl+Shift+E", icon="files"),
            add("Filter Files", filter_files, "Ctrl+Shift+L", icon="filter"),
            add("Search Sessions", focus_page(sessions), "Ctrl+Shift+H", icon="search"),
        ],
        controller.explorer.search_actions,
        [
            add("Go to Review", focus_page(controller.review), "Ctrl+1", icon="diff"),
            add("Go to Open File", focus_page(window.viewer), "Ctrl+2", icon="file"),
            add("Go to History", focus_page(controller.history), "Ctrl+3", icon="history"),
            add("Go to Next Pane", lambda: _focus_next_pane(controller), "F6"),
        ],
    )
    toggle_sidebar = add("Toggle Sidebar", window.toggle_sidebar, "Ctrl+B", icon="sidebar")
    toggle_pane = add("Toggle Side Pane", window.toggle_pane, "Ctrl+J", icon="pane")
    maximize = add("Maximize or Restore Side Pane", maximize_pane, "Ctrl+Shift+J", icon="maximize")
    _fill_menu(window.menus["View"], [toggle_sidebar, toggle_pane, maximize], window.zoom_actions)


def _fill_menu(menu: QMenu, *groups: list[QAction]) -> None:
    for group in groups:
        menu.addSeparator()
        menu.addActions(group)


def _focus_next_pane(controller: ProjectController) -> None:
    window, focused = controller.window, QApplication.focusWidget()
    if focused and controller.chat.isAncestorOf(focused):
        tabs = window.pane if window.pane.isVisible() else window.sidebar
    elif focused and window.pane.isAncestorOf(focused) and window.sidebar.isVisible():
        tabs = window.sidebar
    else:
        controller.chat.focus_prompt()
        return
    window.show_page(tabs.currentWidget(), focus=True)
