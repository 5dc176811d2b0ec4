"""Add a header comment to files."""

import re
from collections.abc import Mapping

from deskmate.refactoring.text_edits import FileTexts, RefactoringError
from deskmate.syntax.languages import get_language

_TEMPLATE_LANGUAGES = {
    "# {}": "python ruby shell perl r elixir julia yaml toml make",
    "// {}": "javascript typescript java go rust c c++ c# kotlin swift scala dart php",
    "-- {}": "sql lua haskell",
    "/* {} */": "css",
    "<!-- {} -->": "html vue markdown xml",
}
_TEMPLATES = {name: template for template, names in _TEMPLATE_LANGUAGES.items() for name in names.split()}
_COMMENT_MARKS = re.compile(r"(?m)^[ \t]*(?:#+|//+|--|/\*+|<!--|\*(?!/)) ?|[ \t]*(?:\*/|-->)[ \t]*$")
# A shebang, an encoding declaration, an opening tag or front matter is only valid at the start of a file.
_PROLOGUE = re.compile(
    r"(?:#!(?!\[).*\n)?(?:(?:#.*\n)?[ \t]*#.*coding[:=].*\n|(?i:<\?php|<\?xml|<!doctype).*\n)?"
)
_FRONT_MATTER = re.compile(r"(?:---\n(?:.*\n)*?---\n)?")


def add_header(texts: Mapping[str, str], header: str) -> FileTexts:
    """Comment marks in `header` are replaced with those of each language."""
    lines = _COMMENT_MARKS.sub("", header).strip().splitlines()
    if not lines or any("*/" in line or "-->" in line or "?>" in line for line in lines):
        raise RefactoringError("The header must have some text, and no `*/`, `-->` or `?>` inside it.")
    changed = {}
    for path, original in texts.items():
        text, language = original.removesuffix("\n") + "\n", get_language(path)
        prologue = (_FRONT_MATTER if language == "markdown" else _PROLOGUE).match(text)
        assert prologue
        start, body = prologue[0], original[prologue.end() :]
        top = _COMMENT_MARKS.sub("", "\n".join(text.split("\n")[: start.count("\n") + len(lines) + 20]))
        is_present = "\n" + "\n".join(lines) + "\n" in f"\n{top}\n"
        if language in _TEMPLATES and not is_present and (language != "php" or start.endswith("<?php\n")):
            comment = "".join(_TEMPLATES[language].format(line).rstrip() + "\n" for line in lines)
            changed[path] = start + comment + "\n" * (body[:1] not in ("", "\n")) + body
    return changed
