"""Check that a value which a model copied from a message is there verbatim."""

import re
import unicodedata

# Scripts that are written without spaces (Thai, Lao, CJK) have a word boundary at every character.
_WORD = r"[^\W\u0e00-\u0eff\u2e80-\uffff]"
_VALUE_START = rf"(?<!{_WORD})(?<![-+#@])(?<!{_WORD}[./])(?<!\d[,:])"
_VALUE_END = rf"(?!{_WORD}|[-+%#]|[./@]{_WORD}|(?<=\d)[,:]\d)"


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores only letter case, whitespace and Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def find_quote(value: str, text: str) -> str:
    """Return `value` as `text` spells it, or "" if it is absent or only a fragment, as 12 is of 12k."""
    body = r"\s+".join(map(re.escape, value.split()))
    start = _VALUE_START if re.match(_WORD, value.strip()) else ""
    end = _VALUE_END if re.search(rf"(?:{_WORD}|[-+])\s*$", value) else ""
    pattern = start + body + end
    match = body and (re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE))
    return match[0] if match else ""


def find_enclosing_token(value: str, text: str) -> str:
    """Return the token of `text` that `value` is a fragment of, or "" if `value` is whole or absent."""
    if not value or find_quote(value, text):
        return ""
    return next((token.strip(".,;:!?\"'()") for token in text.split() if value in token), "")
