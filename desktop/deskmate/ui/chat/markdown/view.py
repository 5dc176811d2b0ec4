"""Display streaming Markdown as a column of prose and code blocks."""

import math
import time
from collections.abc import Awaitable, Callable

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QCursor, QResizeEvent
from PySide6.QtWidgets import QFrame, QTextBrowser, QToolTip, QWidget

from deskmate.execution.spec import CodeRun, resolve_language
from deskmate.ui import theme
from deskmate.ui.chat.controls import clear_layout, create_copy_button
from deskmate.ui.chat.markdown.links import LinkHandler, encode_url
from deskmate.ui.chat.markdown.renderer import parse_link, render_html
from deskmate.ui.chat.markdown.segmenter import Code, Prose, Segmenter
from deskmate.ui.chat.markdown.selection import MessageSelection, View
from deskmate.ui.editor.widget.code_editor import FRAME_MS, CodeEditor
from deskmate.ui.widgets import (
    ElidedLabel,
    escape_tooltip,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_row,
    spawn_task,
)

_CHUNK_CHARS = 2_000  # passed to the segmenter at a time
_PAGE_BLOCKS = 50  # displayed before "Show more"
_GROUP_BLOCKS = 30  # per widget; in a flat column, each new line would lay out all blocks
_BACKLOG_CHARS, _BACKLOG_BLOCKS = 8_000, 10  # always rendered, so a stream never pauses
_FRAME_SECONDS = 0.004

type RunCode = Callable[[CodeRun], object]
type ProposeCode = Callable[[str, str], Awaitable[None]]  # takes the block's language label and code


class RichText(QTextBrowser):
    """Trusted HTML, with a height that fits the content. Links open only through `links`."""

    def __init__(self, links: LinkHandler, html: str = "", color: str = "text") -> None:
        super().__init__()
        self._links, self._html, self._color = links, html, color
        self.setProperty("kind", "flat")
        self.setAccessibleName("Text")
        self.setOpenLinks(False)
        self.setMinimumWidth(1)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(theme.XL)
        self.anchorClicked.connect(self._open_url)
        self.highlighted.connect(self._show_url)
        theme.changed.connect(self._apply_theme)
        self._apply_theme()

    def set_html(self, html: str) -> None:
        self._html = html
        self.setHtml(f"<body>{html}</body>")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if "<a " in html else Qt.FocusPolicy.ClickFocus)
        self._fit_height()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        if self.isVisible():
            size, bar = self.document().size(), self.horizontalScrollBar()
            self.setFixedHeight(math.ceil(size.height()) + (bar.sizeHint().height() if bar.maximum() else 0))

    def _open_url(self, url: QUrl) -> None:
        spawn_task(self._links.open_url(url, self))

    def _show_url(self, url: QUrl) -> None:
        address = encode_url(url)
        is_external = address and not parse_link(address)
        QToolTip.showText(QCursor.pos(), escape_tooltip(address) if is_external else "")

    def _apply_theme(self) -> None:
        colors, size, mono = theme.get_colors(), theme.get_font_size(), theme.get_mono_font().family()
        self.document().setDefaultStyleSheet(f"""
            body {{ color: {getattr(colors, self._color)}; }}
            p, li {{ line-height: 125%; }}
            p, ul, ol, pre, table {{ margin-top: 0; margin-bottom: {theme.S}px; }}
            table.fields {{ margin-bottom: 0; }}
            li ul, li ol {{ margin-bottom: 0; }}
            h1, h2, h3, h4, h5, h6 {{ margin: {theme.M}px 0 {theme.S}px; font-weight: 600; }}
            h1, h2 {{ font-size: large; }}
            h3, h4, h5, h6 {{ font-size: medium; }}
            a {{ color: {colors.accent}; text-decoration: none; }}
            code, pre {{ font-family: "{mono}"; font-size: {size - 0.5}pt; white-space: pre-wrap; }}
            code {{ background: {colors.panel}; color: {colors.type}; }}
            a code {{ color: {colors.accent}; }}
            pre code {{ background: transparent; color: {colors.text}; }}
            hr {{ background: {colors.border}; }}
            .muted {{ color: {colors.muted}; }}
            table.data {{ border-collapse: collapse; margin-top: {theme.XS}px; }}
            table.data td, table.data th {{ border: 1px solid {colors.border}; }}
            th {{ background: {colors.panel}; font-weight: 600; text-align: left; }}
            td.quote {{ border-left: 3px solid {colors.border}; padding-left: 10px; color: {colors.muted}; }}
        """)
        self.set_html(self._html)


class CodeBlock(QFrame):
    """A fenced code block with a language label and Copy, Propose and Run buttons."""

    def __init__(self, label: str, run: RunCode | None, propose: ProposeCode | None) -> None:
        super().__init__()
        self.setObjectName("codeBlock")
        self.view = CodeEditor(language=label.lower())
        bar = make_row(ElidedLabel(label[:40] or "text", "caption"), None, spacing=0)
        self.run_button = self.propose_button = None
        if propose:
            self.propose_button = make_icon_button(
                "edit", "Propose as a change…", lambda: propose(label.lower(), self.view.text)
            )
            bar.addWidget(self.propose_button)
        if run and (language := resolve_language(label)):
            self.run_button = make_icon_button("play", "Run…", lambda: run(CodeRun(language, self.view.text)))
            bar.addWidget(self.run_button)
        bar.addWidget(create_copy_button("Copy code", lambda: self.view.text))
        layout = make_column(bar, self.view, spacing=0)
        layout.setContentsMargins(theme.M, 2, theme.XS, theme.S)
        self.setLayout(layout)

    def show_code(self, text: str, *, streaming: bool, complete: bool) -> None:
        self.view.set_text(text, streaming=streaming)
        for button in filter(None, (self.run_button, self.propose_button)):
            button.setEnabled(complete)


class MarkdownView(QWidget):
    """Renders only the changed blocks, once per frame and within `_FRAME_SECONDS`."""

    def __init__(
        self,
        links: LinkHandler,
        run: RunCode | None = None,
        color: str = "text",
        propose: ProposeCode | None = None,
        *,
        is_document: bool = False,
    ) -> None:
        super().__init__()
        self._links, self._run, self._color, self._propose = links, run, color, propose
        self._is_document = is_document
        self._column = make_column()
        self.more_button = make_button("Show more", self._show_more, kind="flat", icon="chevron-down")
        self.more_button.hide()
        self.setLayout(make_column(self._column, self.more_button))
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._render)
        self._blocks: list[RichText | CodeBlock] = []
        self._selection = MessageSelection(self, lambda: [_get_text_view(block) for block in self._blocks])
        self._clear()

    def _clear(self) -> None:
        clear_layout(self._column)
        self.text = ""
        self._chunks: list[str] = []
        self._blocks = []
        self._segmenter = Segmenter()
        self._parsed_chars = self._final_blocks = 0
        self._is_streaming = False
        self._block_limit = _PAGE_BLOCKS

    def append_text(self, text: str) -> None:
        self._chunks.append(text)
        self._is_streaming = True
        if not self._timer.isActive():
            self._timer.start(FRAME_MS)

    def set_text(self, text: str) -> None:
        """Display the final `text`, keeping the blocks of a prefix that was streamed."""
        parsed = self.text[: self._parsed_chars]
        if not (self._is_streaming and (text.startswith(parsed) or text == parsed.rstrip())):
            self._clear()
        self.text, self._chunks, self._is_streaming = text, [], False
        self._parsed_chars = min(self._parsed_chars, len(text))
        self._render()

    def _show_more(self) -> None:
        self._block_limit = len(self._blocks) + _PAGE_BLOCKS
        self._render()

    def _render(self) -> None:
        deadline = time.perf_counter() + _FRAME_SECONDS
        self.text = (self.text + "".join(self._chunks)).lstrip("\n")
        self._chunks.clear()
        segments = self._segmenter.segments
        while True:
            remaining = len(self.text) - self._parsed_chars
            is_behind = remaining > _BACKLOG_CHARS or len(segments) - self._final_blocks > _BACKLOG_BLOCKS
            if paused := is_behind and len(self._blocks) >= self._block_limit:
                break
            if self._final_blocks < len(segments) - 1:
                self._render_block(self._final_blocks, "", streaming=False)
                self._final_blocks += 1
            elif remaining:
                self._segmenter.feed(self.text[self._parsed_chars : self._parsed_chars + _CHUNK_CHARS])
                self._parsed_chars += min(remaining, _CHUNK_CHARS)
            elif self._is_streaming or not self._segmenter.finish():
                break
            if time.perf_counter() > deadline:
                self._timer.start(1)
                return
        if segments and not paused:
            self._segmenter.join_code()
            self._render_block(len(segments) - 1, self._segmenter.tail, streaming=self._is_streaming)
        self.more_button.setVisible(paused)

    def _render_block(self, index: int, tail: str, *, streaming: bool) -> None:
        segment = self._segmenter.segments[index]
        if index == len(self._blocks):
            self._blocks.append(
                CodeBlock(segment.language, self._run, self._propose)
                if isinstance(segment, Code)
                else RichText(self._links, color=self._color)
            )
            if index % _GROUP_BLOCKS == 0:
                self._group = make_column()
                self._column.addWidget(make_frame(self._group))
            self._group.addWidget(self._blocks[index])
            self._selection.add_view(_get_text_view(self._blocks[index]))
        match self._blocks[index], segment:
            case CodeBlock() as block, Code(closed=closed):
                block.show_code(segment.text + tail, streaming=streaming and not closed, complete=closed)
            case RichText() as block, Prose():
                block.set_html(
                    render_html(segment.text + tail, self._links.is_file, is_document=self._is_document)
                )


def _get_text_view(block: RichText | CodeBlock) -> View:
    return block.view if isinstance(block, CodeBlock) else block
