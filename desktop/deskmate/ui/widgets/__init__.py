"""The base widgets and helpers. All of them display their text as plain text."""

from deskmate.ui.widgets.banners import TONE_ICONS, Banner, Toast, show_toast
from deskmate.ui.widgets.buttons import add_action, make_button, make_icon_button
from deskmate.ui.widgets.labels import TASK_ICONS, ElidedLabel, EmptyState, IconLabel, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row, restyle_widget, set_size
from deskmate.ui.widgets.tasks import Handler, RestartableTask, cancel_tasks, make_slot, spawn_task
from deskmate.ui.widgets.text import escape_mnemonics, escape_tooltip, format_caption

__all__ = [
    "TASK_ICONS", "TONE_ICONS", "Banner", "ElidedLabel", "EmptyState", "Handler", "IconLabel",
    "RestartableTask", "Toast", "add_action", "cancel_tasks", "escape_mnemonics", "escape_tooltip",
    "format_caption", "make_button", "make_column", "make_frame", "make_icon_button", "make_label",
    "make_row", "make_slot", "restyle_widget", "set_size", "show_toast", "spawn_task",
]  # fmt: skip
