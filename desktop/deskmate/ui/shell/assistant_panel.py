"""The live view of the assistant's state and plan."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QFrame, QTreeWidget, QTreeWidgetItem, QWidget
from shiboken6 import isValid

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript.cards import PlanCard, PlanTask
from deskmate.agent.transcript.entries import StateChange, ToolResult
from deskmate.agent.transcript.events import BranchChanged, EntryAdded, Event, TurnEnded
from deskmate.ui import theme
from deskmate.ui.widgets import (
    TASK_ICONS,
    escape_tooltip,
    format_caption,
    make_column,
    make_frame,
    make_slot,
    spawn_task,
)
from deskmate.ui.widgets.state_text import format_name, is_checklist_item, summarize_value

_VISIBLE_ROWS = 7
_MAX_CHILDREN = 200
_PATH_ROLE = Qt.ItemDataRole.UserRole


class AssistantPanel(QFrame):
    """A tree that creates children on expansion and shows at most `_VISIBLE_ROWS` rows."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._conversation: Conversation | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._shown: tuple[tuple[PlanTask, ...], Any] | None = None  # the plan and the state
        self._expanded: dict[str, bool] = {}  # the user's expansion state, by path
        self._values: dict[str, Any] = {}
        self._checklist_items: dict[str, dict[str, Any]] = {}  # by path
        self.tree = QTreeWidget()
        self.tree.itemChanged.connect(self._handle_check)
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(True)
        self.tree.setAccessibleName("State and plan")
        self.tree.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for toggled in (self.tree.itemExpanded, self.tree.itemCollapsed):
            toggled.connect(self._handle_toggle)
            toggled.connect(make_slot(self._update_height))
        content = make_column(self.tree, margin=theme.XS)
        self.setLayout(make_column(content, make_frame(role="divider"), spacing=0))
        self.hide()

    def set_conversation(self, conversation: Conversation) -> None:
        self._unsubscribe()
        self._conversation, self._shown, self._expanded = conversation, None, {}
        self._unsubscribe = conversation.subscribe(self._handle_event)
        self._rebuild_tree()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._update_height()

    def _handle_event(self, event: Event) -> None:
        match event:
            case EntryAdded(StateChange() | ToolResult(card=PlanCard())) | BranchChanged() | TurnEnded():
                self._rebuild_tree()

    def _rebuild_tree(self) -> None:
        assert self._conversation is not None
        plan, state = self._conversation.plan, self._conversation.state
        if all(task.status == "done" for task in plan):
            plan = ()  # its card remains in the chat
        if (plan, state) == self._shown:
            return
        self._shown, self._values, self._checklist_items = (plan, state), {}, {}
        position = self.tree.verticalScrollBar().value()
        self.tree.clear()
        if plan:
            self._add_plan(plan)
        if state is not None:
            # A state with a single key, such as the to-do list, needs no extra root item.
            is_single = isinstance(state, dict) and len(state) == 1
            name, value = next(iter(state.items())) if is_single else ("State", state)
            text = _format_field(name[:1].upper() + name[1:], value)
            top = self._add_item(self.tree.invisibleRootItem(), "state", text, value, True)
            top.setIcon(0, theme.get_icon("state"))
        self.setVisible(self.tree.topLevelItemCount() > 0)
        self._update_height()
        self.tree.verticalScrollBar().setValue(position)

    def _add_plan(self, plan: tuple[PlanTask, ...]) -> None:
        caption = f"Plan: {sum(task.status == 'done' for task in plan)} of {len(plan)} done"
        top = self._add_item(self.tree.invisibleRootItem(), "plan", caption, None)
        top.setIcon(0, theme.get_icon("plan"))
        for index, task in enumerate(plan[:_MAX_CHILDREN]):
            item = self._add_item(top, f"plan/{index}", task.title, None)
            item.setIcon(0, theme.get_icon(*TASK_ICONS[task.status]))
            item.setData(0, Qt.ItemDataRole.AccessibleDescriptionRole, task.status)
        top.setExpanded(self._expanded.get("plan", True))

    def _add_item(
        self, parent: QTreeWidgetItem, path: str, text: str, value: Any, is_expanded: bool = False
    ) -> QTreeWidgetItem:
        item = QTreeWidgetItem(parent, [format_caption(text)])
        item.setToolTip(0, escape_tooltip(text[:1000]))
        item.setData(0, _PATH_ROLE, path)
        if is_checklist_item(value) and path != "state":
            item.setCheckState(0, Qt.CheckState.Checked if value["done"] else Qt.CheckState.Unchecked)
            self._checklist_items[path] = value
        elif value and isinstance(value, dict | list):
            self._values[path] = value
            item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            item.setExpanded(self._expanded.get(path, is_expanded))
        return item

    def _handle_toggle(self, item: QTreeWidgetItem) -> None:
        path = item.data(0, _PATH_ROLE)
        self._expanded[path] = item.isExpanded()
        if (value := self._values.pop(path, None)) is None:
            return
        for key in (list(value) if isinstance(value, dict) else range(len(value)))[:_MAX_CHILDREN]:
            part = value[key]
            text = _format_field(str(key), part) if isinstance(value, dict) else summarize_value(part)
            is_expanded = path == "state" and isinstance(part, list)
            self._add_item(item, f"{path}/{key}", text, part, is_expanded)
        if len(value) > _MAX_CHILDREN:
            QTreeWidgetItem(item, [f"and {len(value) - _MAX_CHILDREN:,} more"])

    def _handle_check(self, item: QTreeWidgetItem) -> None:
        value = self._checklist_items.get(item.data(0, _PATH_ROLE))
        if value and value["done"] != (item.checkState(0) == Qt.CheckState.Checked):
            spawn_task(self._save_check(value), self)

    async def _save_check(self, value: dict[str, Any]) -> None:
        conversation, shown = self._conversation, self._shown
        assert conversation and conversation.stored_state and shown
        try:
            conversation.turn_task.require_idle()
            await conversation.reload_state()
            conversation.stored_state.apply_change(shown[1], _toggle_item(shown[1], value))
            await conversation.commit_state("The user changed whether an item is done.")
        finally:
            if isValid(self):  # after an error, this resets the checkbox
                self._shown = None
                self._rebuild_tree()

    def _update_height(self) -> None:
        rows, item = 0, self.tree.topLevelItem(0)
        while item and rows < _VISIBLE_ROWS:
            rows, item = rows + 1, self.tree.itemBelow(item)
        self.tree.setFixedHeight(max(rows * self.tree.sizeHintForRow(0), 0))


def _format_field(key: str, value: Any) -> str:
    name = format_name(key)
    if isinstance(value, list) and value and all(map(is_checklist_item, value)):
        return f"{name}: {sum(item['done'] for item in value):,} of {len(value):,} done"
    if isinstance(value, list):
        return f"{name} ({len(value):,})"
    return name if isinstance(value, dict) else f"{name}: {summarize_value(value)}"


def _toggle_item(value: Any, item: dict[str, Any]) -> Any:
    """Return a copy of `value` in which the object `item` has the opposite `done`."""
    if value is item:
        return item | {"done": not item["done"]}
    if isinstance(value, dict):
        return {key: _toggle_item(part, item) for key, part in value.items()}
    return [_toggle_item(part, item) for part in value] if isinstance(value, list) else value
