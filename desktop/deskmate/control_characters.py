"""Escape the characters that could hide or reorder what the user is asked to approve."""

import re

# Controls, bidirectional overrides, zero-width and filler characters, rare spaces, surrogates and tags.
# A selector or joiner that follows a non-ASCII character belongs to an emoji or a script, and stays.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2000-\u200b"
    "\u200e\u200f\u2028-\u202f\u205f-\u206f\u2800\u3164\ud800-\udfff\ufdd0-\ufdef\ufe00-\ufe0d\ufeff\uffa0"
    "\ufff9-\ufffc\U000e0000-\U000e0fff]"
    "|(?<![^\x00-\x7f\u200c\u200d])[\u200c\u200d]|(?<![^\x00-\x7f\u200c\u200d\ufe0e\ufe0f])[\ufe0e\ufe0f]"
)


def escape_controls(text: str) -> str:
    """Replace invisible and reordering characters with ⟨U+XXXX⟩. Tabs and newlines are kept."""
    if text.isascii() and text.isprintable():  # much faster than the pattern, and true of most lines
        return text
    return _INVISIBLE.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def unescape_controls(text: str) -> str:
    """Reverse `escape_controls`, for copying."""
    return re.sub("⟨U\\+(E?[0-9A-F]{4})⟩", lambda match: chr(int(match[1], 16)), text)
