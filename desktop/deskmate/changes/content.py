"""Convert between a file's bytes and its editable text: decoded, or the cell source of a notebook."""

from collections.abc import Callable
from dataclasses import replace

from deskmate.changes.diff.notebook import EMPTY_NOTEBOOK, is_notebook_path, parse_notebook
from deskmate.changes.matching.encoding import decode_lossless
from deskmate.changes.matching.result import EditResult
from deskmate.project.text import DecodedText, decode_text, normalize_newlines

# Takes the file's bytes, or None for a new file.
type Rewrite = Callable[[bytes | None], EditResult]


def decode_file(path: str, data: bytes, configured_encoding: str | None) -> DecodedText:
    if is_notebook_path(path) and (notebook := parse_notebook(data)):
        return DecodedText(notebook.text, is_cell_source=True)
    return decode_text(data, configured_encoding)


def rewrite_file(
    path: str, data: bytes | None, configured_encoding: str | None, rewrite: Rewrite
) -> EditResult:
    """Apply `rewrite` to the text that `decode_file` returns, and convert the result to the file's format."""
    if is_notebook_path(path) and (notebook := parse_notebook(data or EMPTY_NOTEBOOK)):
        result, text = _rewrite_text(notebook.text, rewrite)
        if not (replacement := parse_notebook(text.encode())):
            return replace(result, data=notebook.replace_text(normalize_newlines(text)))
        if not data:
            return replace(result, data=text.encode())
        repair = "Only the cell sources were taken from the JSON; outputs and metadata are unchanged."
        return EditResult(notebook.replace_text(replacement.text), (*result.repairs, repair))
    if data is None or not configured_encoding:
        return rewrite(data)
    file = decode_lossless(data, configured_encoding)
    result, text = _rewrite_text(file.text, rewrite)
    return replace(result, data=file.encode(text))


def _rewrite_text(text: str, rewrite: Rewrite) -> tuple[EditResult, str]:
    # The BOM overrides any encoding declaration in `text`.
    result = rewrite(text.encode("utf-8-sig") if text else None)
    return result, result.data.decode("utf-8-sig")
