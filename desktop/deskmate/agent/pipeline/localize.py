"""Stage 1: the files and symbols that a request refers to. No model request is made."""

import asyncio
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from deskmate.agent.runtime.turn import Turn
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.execution.testing.frames import parse_stack_frames
from deskmate.search.results import Hit
from deskmate.syntax.languages import get_file_role, get_language
from deskmate.syntax.source_file import SourceFile, SourceLocation

_WORD = re.compile(r"[\w$./-]*[\w$]")
# Spelled as code: in backticks, called, assigned, qualified, or with an underscore or inner capital.
_CODE_NAME = re.compile(
    r"`[\w.]*?(\w+)(?:\(\))?`|([\w$]+)(?=\(|=\w)|\w\w\.(\w+)|(\w*(?:_[^\W_]|[a-z][A-Z])\w*)|\b([A-Z]{3,})\b"
)
_STRING = re.compile(r"""(?<!\w)(["'])[^"'\n]*\1(?!\w)""")
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_MAX_CONSTANTS = 3
FULL_MATCH_SCORE = 1.0  # the search score of code that has all terms of the query
_MAX_FILES = 10
_MAX_LOOKUPS = 40


@dataclass
class Localization:
    request: str
    paths: Sequence[str]  # all files of the project
    named_paths: list[str]  # in the request, or else attached to it
    new_paths: list[str]  # in the request, but not in the project
    sources: list[SourceFile] = field(default_factory=list)
    named: list[SourceLocation] = field(default_factory=list)  # symbols whose name is in the request
    matches: dict[SourceLocation, float] = field(default_factory=dict)  # search results with their scores
    frames: list[tuple[SourceFile, int]] = field(default_factory=list)  # file and row, innermost first
    selection: SourceLocation | None = None

    @cached_property
    def code_names(self) -> list[str]:
        text = _STRING.sub("", remove_paths(self.request))
        return list(dict.fromkeys("".join(groups) for groups in _CODE_NAME.findall(text)))

    @cached_property
    def new_names(self) -> list[str]:
        """The code names that occur in none of the files found."""
        code = [source for source in self.sources if not source.is_prose]
        return [name for name in self.code_names if not any(contains_word(each.text, name) for each in code)]

    @property
    def called_names(self) -> list[str]:
        return [name for name in self.code_names if f"{name}(" in self.request]

    @property
    def new_functions(self) -> list[str]:
        return [name for name in self.called_names if name in self.new_names]

    @property
    def named_class(self) -> SourceLocation | None:
        return next((each for each in self.named if each.symbol.kind == "class"), None)

    @property
    def new_members(self) -> list[str]:
        """The names that the request calls, and that neither the named class nor its file defines."""
        if not (owner := self.named_class):
            return []
        defined = {each.name for each in owner.source.locations if each.symbol.parent in (None, owner.name)}
        return [name for name in self.called_names if name not in defined]

    @property
    def is_located(self) -> bool:
        """Whether the request names existing code, or matches some fully."""
        return (
            bool(self.named or self.named_paths) or max(self.matches.values(), default=0) >= FULL_MATCH_SCORE
        )

    @property
    def ranked(self) -> list[SourceLocation]:
        frames = (source.find_location(row) for source, row in self.frames)
        explicit = (each for each in self.named if each.name in self.code_names)
        locations = [*filter(None, [self.selection]), *frames, *explicit, *self.matches, *self.named]
        return list(dict.fromkeys(locations))


def compile_word_pattern(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$]){re.escape(word)}(?![\w$])")


def contains_word(text: str, word: str) -> bool:
    return word in text and bool(compile_word_pattern(word).search(text))


def read_sources(workspace: Workspace, paths: Iterable[str]) -> list[SourceFile]:
    """Blocking. Files that are absent, withheld or not text are skipped."""
    sources = []
    for path in dict.fromkeys(paths):
        try:
            sources.append(SourceFile(path, workspace.read_text(path)))
        except DeskmateError:
            continue
    return sources


async def localize(turn: Turn, request: str) -> Localization:
    paths = await asyncio.to_thread(turn.workspace.files)
    frames = await asyncio.to_thread(parse_stack_frames, request, paths)
    named_paths, new_paths = await asyncio.to_thread(match_paths, request, paths)
    for path in [path for path in new_paths if (turn.project.root / path).is_file()]:
        # An ignored or secret file: the tool asks the user for permission where it is needed.
        if not (result := await turn.call("read_file", path=path, start=1, end=1)).ok:
            raise DeskmateError(result.text)
        new_paths.remove(path)
        named_paths.append(path)
    localization = Localization(request, paths, named_paths, new_paths)
    attached_paths = [attachment.path for attachment in turn.attachments]
    scope = [path for path in named_paths if get_file_role(path) != "docs"][:_MAX_FILES]
    hits: list[Hit] = []
    directories = [turn.project.resolve(path) for path in attached_paths if turn.workspace.is_directory(path)]
    for path in scope or directories or [""]:
        hits += (await turn.index.search(request, turn.workspace, path=path, limit=12)).hits
    for word in [] if scope else list(dict.fromkeys(re.findall(r"[\w$]{2,}", request)))[:_MAX_LOOKUPS]:
        hits += [hit for hit in await turn.index.complete_symbol(word) if hit.name == word][:2]
    hits = [hit for hit in hits if hit.path in scope or not hit.path.endswith(".pyi")]  # stubs have no bodies
    candidates = [*named_paths, *attached_paths, *(path for path, _ in frames), *(hit.path for hit in hits)]

    def resolve() -> None:
        localization.sources = read_sources(turn.workspace, list(dict.fromkeys(candidates))[: 2 * _MAX_FILES])
        by_path = {source.path: source for source in localization.sources}
        localization.frames = [
            (by_path[path], line - 1)
            for path, line in reversed(frames)
            if path in by_path and line <= len(by_path[path].lines)
        ]
        _rank_symbols(localization, [hit for hit in hits if hit.path in by_path], scope)
        for attachment in turn.attachments:
            source, start = by_path.get(attachment.path), attachment.start
            if source and start and start <= len(source.lines):
                rows = range(start - 1, min(attachment.end or start, len(source.lines)))
                enclosing = source.find_location(rows.start)
                is_whole = enclosing.rows.start == rows.start and enclosing.rows.stop >= rows.stop
                localization.selection = enclosing if is_whole else source.get_range(rows)
        # The open file is attached to every request, so it yields to the files and symbols that are named.
        if not named_paths and not any(each.name in localization.code_names for each in localization.named):
            localization.named_paths = [path for path in attached_paths if path in by_path]

    await asyncio.to_thread(resolve)
    return localization


async def find_constants(turn: Turn, code: str) -> list[Hit]:
    """The definitions of the first constants in `code`. A model invents a value that it is not shown."""
    names = list(dict.fromkeys(_CONSTANT.findall(code)))[:_MAX_CONSTANTS]
    results = [await turn.index.find_symbol(name, turn.workspace) for name in names]
    return [result.hits[0] for result in results if result.exact]


def _rank_symbols(localization: Localization, hits: Sequence[Hit], scope: Sequence[str]) -> None:
    request, by_path = localization.request, {source.path: source for source in localization.sources}
    for hit in sorted(hits, key=lambda hit: -hit.score):
        source = by_path[hit.path]
        same = (each for each in source.locations if (each.symbol.start, each.name) == (hit.start, hit.name))
        if source.lines and hit.start <= len(source.lines):
            location = next(same, None) or source.get_range(range(hit.start - 1, hit.end))
            localization.matches.setdefault(location, hit.score)
    words = set(re.findall(r"[\w$]+", remove_paths(request)))
    named = {
        location: name
        for source in localization.sources
        if (source.path in scope if scope else get_file_role(source.path) == "source") and not source.is_prose
        for location in source.locations
        for name in words.intersection([location.name, get_exported_name(location)])
    }

    def get_score(location: SourceLocation) -> tuple[bool, bool, bool, bool, float]:
        is_explicit, parent = named[location] in localization.code_names, location.symbol.parent
        score = localization.matches.get(location, 0)
        return is_explicit, location.source.is_code, parent in words, parent is None, score

    best: dict[str, SourceLocation] = {}
    for location in sorted(named, key=get_score, reverse=True):
        best.setdefault(named[location], location)
    localization.named = list(best.values())


def get_exported_name(location: SourceLocation) -> str:
    """The name under which a CommonJS module exports the symbol, which may differ from its own."""
    is_script = location.source.language == "javascript" and location.is_function
    pattern = rf"exports\.([\w$]+) = {re.escape(location.name)}\b"
    return match[1] if is_script and (match := re.search(pattern, location.source.text)) else location.name


def remove_paths(text: str) -> str:
    return _WORD.sub(lambda word: "" if _is_path(word[0]) else word[0], text)


def _is_path(word: str) -> bool:
    return "." in word and bool(word[0] == "." or get_language(word))


def match_paths(request: str, paths: Sequence[str]) -> tuple[list[str], list[str]]:
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(posixpath.basename(path), []).append(path)
        if "/" not in path and get_file_role(path) == "docs":  # such as README, without its suffix
            by_name.setdefault(path.partition(".")[0].lower(), []).append(path)
    named_paths: list[str] = []
    new_paths: list[str] = []
    for word in dict.fromkeys(word.removeprefix("./") for word in _WORD.findall(request)):
        name = posixpath.basename(word)
        alike = by_name.get(name) or by_name.get(name.lower(), [])
        matches = [path for path in alike if "/" not in word or f"/{path}".endswith(f"/{word}")]
        if matches:
            named_paths += [word] if word in matches else matches
        elif _is_path(word) and f"{word}(" not in request and not word.startswith(("/", "..")):
            is_suffix = word[0] == "." and any(path.endswith(word) for path in paths)
            new_paths += [] if is_suffix else [word]
    return list(dict.fromkeys(named_paths)), new_paths
