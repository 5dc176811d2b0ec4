"""Escape text for the Qt APIs that interpret it."""

lazy import html

from deskmate.control_characters import escape_controls


def escape_tooltip(text: str) -> str:
    """Escape `text` for `setToolTip`, which interprets HTML."""
    return f'<qt><p style="white-space:pre-wrap">{html.escape(text)}</p></qt>'


def escape_mnemonics(text: str) -> str:
    """Escape `text` for a button, tab or menu, where "&" marks a mnemonic."""
    return text.replace("&", "&&")


def format_caption(text: str, limit: int = 300) -> str:
    """Collapse `text` to one line of at most `limit` characters, with control characters escaped."""
    return escape_controls(" ".join(text[:limit].split())) + "…" * (len(text) > limit)
