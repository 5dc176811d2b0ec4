"""Widgets for tool results and state changes."""

import asyncio
import csv
import io
import json
import re
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QSizePolicy, QTableView, QWidget

from deskmate.agent.transcript.cards import FileCard, ImageCard, PlanCard, RecordCard, SearchCard, TableCard
from deskmate.agent.transcript.entries import StateChange, ToolResult
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.chat.cards.collapsible import Collapsible, SummaryLine
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import create_copy_button
from deskmate.ui.chat.image_view import ImageView
from deskmate.ui.chat.markdown.renderer import format_link
from deskmate.ui.chat.markdown.view import RichText
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import (
    TASK_ICONS,
    ElidedLabel,
    IconLabel,
    format_caption,
    make_button,
    make_column,
    make_frame,
    make_label,
    make_row,
    spawn_task,
)
from deskmate.ui.widgets.state_text import describe_changes, summarize_value

_FILE_ICONS = {
    "listed": "folder",
    "read": "eye",
    "created": "file-add",
    "edited": "edit",
    "deleted": "file-remove",
    "moved": "move",
}
_VISIBLE_ROWS = 10
_MAX_JSON_CHARS = 20_000
_MAX_ITEMS = 60  # fields, tasks or search hits
type _Index = QModelIndex | QPersistentModelIndex


def _create_card(icon: str, title: str, body: QWidget, *tools: QWidget) -> QWidget:
    label = ElidedLabel(format_caption(title), "strong")
    heading = make_row(IconLabel(icon), label, None, make_row(*tools, spacing=2))
    layout = make_column(heading, body, spacing=theme.XS)
    layout.setContentsMargins(theme.M, theme.S, theme.S, theme.S)
    return make_frame(layout, "card")


def create_tool_card(result: ToolResult, context: ChatContext, menu: QWidget, follows_state: bool) -> QWidget:
    """`follows_state` is set if a state card above already shows what the call changed."""
    match card := result.card:
        case TableCard():
            return _create_table_card(card, menu)
        case RecordCard():
            return _create_record_card(card, context, menu)
        case ImageCard(title, data):
            return _create_card("image", title, ImageView(data, format_caption(title)), menu)
        case PlanCard():
            line = _create_plan_card(card)
        case FileCard():
            line = _create_file_card(card, result, context)
        case SearchCard():
            line = _create_search_card(card, context)
        case _:
            line = _create_call_card(result, "" if follows_state and result.ok else _summarize_result(result))
    layout = make_row(line, menu, spacing=0)
    layout.setAlignment(menu, Qt.AlignmentFlag.AlignTop)
    return make_frame(layout)


def _summarize_result(result: ToolResult) -> str:
    """Return the result's text, with a small JSON value as plain fields."""
    if result.ok and len(result.text) < _MAX_JSON_CHARS:
        with suppress(ValueError, RecursionError):
            if (value := json.loads(result.text)) and isinstance(value, dict | list):
                return summarize_value(value)
    return result.error or result.text


def _create_call_card(result: ToolResult, summary: str) -> QWidget:
    """Create the fallback for a failed call or one without a card. It expands to arguments and result."""
    icon, color = ("tool", "muted") if result.ok else ("warning", "warning")
    name = format_caption(result.call.name, 30) + ("" if result.ok else " failed")
    line = SummaryLine(icon, name, summary, color=color)

    def create_details() -> QWidget:
        arguments_json = json.dumps(result.call.arguments, indent=2, ensure_ascii=False, default=str)
        arguments = CodeEditor(arguments_json, "json", name="Arguments", max_lines=12)
        text = CodeEditor(result.text, name="Result", max_lines=12)
        return make_frame(make_column(arguments, make_frame(role="divider"), text, margin=theme.S), "code")

    return Collapsible(line, create_details)


def _create_file_card(card: FileCard, result: ToolResult, context: ChatContext) -> QWidget:
    subject = f"{card.moved_from} → {card.path}" if card.moved_from else card.path
    subject = "the project folder" if subject in ("", ".") else subject
    extras = [make_label(f"+{card.added:,}", "success")] if card.added else []
    extras += [make_label(f"\N{MINUS SIGN}{card.removed:,}", "danger")] if card.removed else []
    first, last = card.lines or (1, 1)
    if card.lines:
        extent = f"line {first}" if first == last else f"lines {first}\N{EN DASH}{last}"
        extras.append(make_label(extent, "caption"))
    line = SummaryLine(_FILE_ICONS[card.action], card.action.capitalize(), subject, *extras)
    if card.action == "listed":
        return Collapsible(line, lambda: CodeEditor(result.text, name="Files", max_lines=12))
    if card.action == "read":
        line.clicked.connect(lambda: context.open_location.emit(card.path, first))
    else:
        line.icon_label.set_icon(_FILE_ICONS[card.action], "accent")
        line.setToolTip("Show in the review")
        line.clicked.connect(lambda: context.open_review.emit(card.path))
    if not card.warning:
        return line
    warning = make_label(format_caption(card.warning), "warning", wrap=True)
    warning.setIndent(theme.XL)
    return make_frame(make_column(line, warning, spacing=0))


def _create_search_card(card: SearchCard, context: ChatContext) -> QWidget:
    caption = format_count(len(card.places), "result") + (" so far" if card.partial else "")
    line = SummaryLine("search", "Searched", card.query, make_label(caption, "caption"))
    hits = [
        format_link(hit.path, hit.line, escape(format_caption(f"{hit.path}:{hit.line}")))
        + f' <span class="muted">{escape(format_caption(hit.label, 80))}</span>'
        for hit in card.places[:_MAX_ITEMS]
    ]
    html = f"<p>{'<br>'.join(hits) or 'Nothing found.'}</p>"
    return Collapsible(line, lambda: RichText(context.links, html))


def _create_plan_card(card: PlanCard) -> QWidget:
    """Create a collapsed card, because an unfinished plan is displayed above the chat."""

    def create_tasks() -> QWidget:
        lines = (
            make_row(IconLabel(*TASK_ICONS[task.status]), ElidedLabel(format_caption(task.title)), None)
            for task in card.tasks[:_MAX_ITEMS]
        )
        return make_frame(make_column(*lines, spacing=theme.XS))

    done_count = sum(task.status == "done" for task in card.tasks)
    return Collapsible(SummaryLine("plan", "Plan", f"{done_count} of {len(card.tasks)} done"), create_tasks)


def _format_value(value: object) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def _create_record_card(card: RecordCard, context: ChatContext, menu: QWidget) -> QWidget:
    fields = [(name, _format_value(value)) for name, value in card.fields.items()]
    rows = "".join(
        f'<tr><td class="muted">{escape(format_caption(name, 40))}&nbsp;&nbsp;&nbsp;</td>'
        f"<td>{escape(format_caption(text, 600))}</td></tr>"
        for name, text in fields[:_MAX_ITEMS]
    )
    if len(fields) > _MAX_ITEMS:
        rows += f'<tr><td class="muted" colspan="2">and {len(fields) - _MAX_ITEMS:,} more</td></tr>'
    copy = create_copy_button("Copy record", lambda: "\n".join(f"{name}: {text}" for name, text in fields))
    body = RichText(context.links, f'<table class="fields">{rows}</table>')
    return _create_card("list", card.title, body, copy, menu)


class _TableModel(QAbstractTableModel):
    def __init__(self, card: TableCard, parent: QWidget) -> None:
        super().__init__(parent)
        self._card = card

    def rowCount(self, parent: _Index | None = None) -> int:
        return len(self._card.rows)

    def columnCount(self, parent: _Index | None = None) -> int:
        return len(self._card.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return format_caption(self._card.columns[section], 40)
        return None

    def data(self, index: _Index, role: int = 0) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        cells = self._card.rows[index.row()]
        return format_caption(_format_value(cells[index.column()])) if index.column() < len(cells) else ""


def _create_table_card(card: TableCard, menu: QWidget) -> QWidget:
    view = QTableView(showGrid=False, wordWrap=False)
    view.setObjectName("cardTable")
    view.setTabKeyNavigation(False)
    view.setAccessibleName(format_caption(card.title))
    view.setModel(_TableModel(card, view))
    view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
    view.verticalHeader().hide()
    metrics, header = view.fontMetrics(), view.horizontalHeader()
    view.verticalHeader().setDefaultSectionSize(height := metrics.height() + theme.S)
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setStretchLastSection(True)
    # resizeColumnsToContents would query every cell of 1,000 rows several times.
    for index, name in enumerate(card.columns[:_MAX_ITEMS]):
        texts = (_format_value(cells[index]) for cells in card.rows[:_VISIBLE_ROWS] if index < len(cells))
        header.resizeSection(index, metrics.horizontalAdvance(max([name, *texts], key=len)[:40]) + theme.XL)
    view.setFixedHeight((min(len(card.rows), _VISIBLE_ROWS) + 1) * height + theme.M)
    caption = make_label(format_count(len(card.rows), "row"), "caption")
    copy = create_copy_button("Copy table", partial(_format_tsv, card))
    return _create_card("list", card.title, view, caption, copy, menu)


def _format_tsv(card: TableCard) -> str:
    """Format `card` for pasting into a spreadsheet, with formula-like text escaped."""

    def format_cell(value: object) -> str:
        is_formula = isinstance(value, str) and re.match(r"\s*(?:[=@]|[+-](?![\d.,]*$))", value)
        return f"'{value}" if is_formula else _format_value(value)

    text = io.StringIO()
    rows = (map(format_cell, cells) for cells in (card.columns, *card.rows))
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(rows)
    return text.getvalue()


def create_state_card(change: StateChange, context: ChatContext) -> QWidget:
    layout = make_column(spacing=theme.XS)
    layout.setContentsMargins(0, 0, theme.S, 0)
    body = make_frame(layout)

    async def load_lines() -> None:
        lines = await asyncio.to_thread(list, describe_changes(change.before, change.state))
        for line in lines[:_VISIBLE_ROWS]:
            text = make_label(format_caption(line.text), wrap=True, selectable=True)
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            detail = make_label(format_caption(line.detail, 30), "caption")
            layout.addLayout(row := make_row(IconLabel(*line.icon), text, detail))
            row.setStretchFactor(text, 1)
        if len(lines) > _VISIBLE_ROWS:
            layout.addWidget(make_label(f"and {len(lines) - _VISIBLE_ROWS:,} more", "muted"))

    spawn_task(load_lines(), body)
    undo = make_button("Undo", lambda: context.conversation.undo_state(change), kind="flat", icon="undo")
    return _create_card("state", "Updated", body, context.disable_when_busy(undo))
