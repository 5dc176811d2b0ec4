"""Render Markdown prose as HTML that references no resources, with source locations as links."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from html import escape
from typing import Any
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PATH = r"(?P<path>[\w./@+-]{1,250}\w)"
_LINE = r"(?::|#L)(?P<line>\d{1,9})(?:[-\u2013:]L?\d+)?"
_IN_TEXT = re.compile(
    rf"(?P<url>https?://[^\s<>]*[^\s<>.,;:!?)\]'\"])|(?<![\w./@+:-])(?=[\w/@+-]*[.:#]\w){_PATH}(?:{_LINE})?"
)
_IN_CODE = re.compile(rf"(?P<path>[^:#\n]{{1,250}})(?:{_LINE})?")
_FILE_NAME = re.compile(r"\S*\.(?!(?:com|org|net|io|local)$)[A-Za-z]\w{0,9}")
_MAX_DELIMITERS, _MAX_COLUMNS = 300, 50  # per line
_CHECKBOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


def count_delimiters(markdown: str) -> int:
    return sum(map(markdown.count, "\n[*_`|>"))


def render_html(markdown: str, is_file: Callable[[str], bool], *, is_document: bool = False) -> str:
    """A single line break is kept in a message, and is a space if `is_document`."""
    # A looping model repeats one delimiter, which can take seconds to render as Markdown.
    lines = markdown.split("\n")
    if any(count_delimiters(line) > _MAX_DELIMITERS or line.count("|") > _MAX_COLUMNS for line in lines):
        return f'<p style="white-space:pre-wrap">{escape(markdown.rstrip())}</p>'
    return str(_get_parser(is_document).render(markdown, {"is_file": is_file}))


def format_link(path: str, line: int, label: str) -> str:
    """Return an HTML link to `line` of `path`. `label` is HTML."""
    return f'<a href="{quote(path, errors="replace")}#L{line}">{label}</a>'


def parse_link(address: str) -> tuple[str, int] | None:
    """Return the path and line in `address`, or None if it is not a file link."""
    address = unquote(address)
    if match := re.fullmatch(rf"(?P<path>.+?){_LINE}", address):
        path, line = match["path"], int(match["line"])
    else:
        path, line = address.partition("#")[0], 1
    return None if not path or re.match(r"[A-Za-z][\w+.-]+:|//", path) else (path, line)


@cache
def _get_parser(is_document: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": not is_document})
    parser.enable(["table", "strikethrough"]).disable("image")
    parser.add_render_rule("text", _render_text)
    parser.add_render_rule("code_inline", _render_code)
    parser.add_render_rule("link_open", _render_link_open)
    parser.add_render_rule("link_close", _render_link_close)
    parser.add_render_rule("table_open", lambda *_: '<table class="data" cellspacing="0" cellpadding="5">')
    parser.add_render_rule("blockquote_open", _render_quote)
    parser.add_render_rule("blockquote_close", _render_quote)
    return parser


def _render_quote(_: object, tokens: Sequence[Token], index: int, __: object, env: dict[str, Any]) -> str:
    # Qt draws borders only on table cells, and each nested table doubles the layout time.
    opens = tokens[index].nesting > 0
    if tokens[index].level > 2:
        return "<blockquote>" if opens else "</blockquote>"
    return '<table><tr><td class="quote">' if opens else "</td></tr></table>"


def _render_link_open(_: object, tokens: Sequence[Token], index: int, __: object, env: dict[str, Any]) -> str:
    env["in_link"] = True
    return f'<a href="{escape(str(tokens[index].attrs["href"]))}">'


def _render_link_close(_: object, __: object, ___: int, ____: object, env: dict[str, Any]) -> str:
    env["in_link"] = False
    return "</a>"


def _is_location(match: re.Match[str], env: dict[str, Any]) -> bool:
    return bool(match["line"] and _FILE_NAME.fullmatch(match["path"])) or env["is_file"](match["path"])


def _render_text(_: object, tokens: Sequence[Token], index: int, __: object, env: dict[str, Any]) -> str:
    text = tokens[index].content
    if index == 0 and text[:4] in _CHECKBOXES:
        text = _CHECKBOXES[text[:4]] + text[4:]
    if env.get("in_link"):
        return escape(text)
    html, position = "", 0
    for match in _IN_TEXT.finditer(text):
        label = escape(match[0])
        if match["url"]:
            label = f'<a href="{label}">{label}</a>'
        elif _is_location(match, env):
            label = format_link(match["path"], int(match["line"] or 1), label)
        html += escape(text[position : match.start()]) + label
        position = match.end()
    return html + escape(text[position:])


def _render_code(_: object, tokens: Sequence[Token], index: int, __: object, env: dict[str, Any]) -> str:
    text = tokens[index].content
    html = f"<code>{escape(text)}</code>"
    match = _IN_CODE.fullmatch(text)
    if match and not env.get("in_link") and _is_location(match, env):
        return format_link(match["path"], int(match["line"] or 1), html)
    return html
