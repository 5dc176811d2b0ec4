"""Display data for tool results. Cards are never sent to the model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FileCard:
    action: Literal["listed", "read", "created", "edited", "deleted", "moved"]
    path: str
    moved_from: str | None = None
    lines: tuple[int, int] | None = None  # the line range of a partial read
    added: int = 0
    removed: int = 0
    warning: str = ""  # a syntax error, or omitted content
    kind: Literal["file"] = "file"


@dataclass(frozen=True)
class SearchMatch:
    path: str
    line: int
    label: str


@dataclass(frozen=True)
class SearchCard:
    query: str
    places: tuple[SearchMatch, ...]
    partial: bool = False
    kind: Literal["search"] = "search"


@dataclass(frozen=True)
class RunCard:
    language: str
    code: str  # as it ran, with the user's edits
    status: Literal["ran", "declined", "stopped", "failed"]  # "failed": it could not start
    interpreter: str = ""
    isolated: bool = False
    network: bool = False
    direct: bool = False
    exit_code: int | None = None
    output: str = ""  # with ANSI colours
    changed: tuple[str, ...] = ()
    images: tuple[str, ...] = ()  # paths in the session's `images` directory
    outputs: tuple[str, ...] = ()  # ignored files that the user may keep
    notes: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()  # one message per effect that will not reach the project
    kind: Literal["run"] = "run"


@dataclass(frozen=True)
class TableCard:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[object, ...], ...]
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class RecordCard:
    title: str
    fields: dict[str, object]
    kind: Literal["record"] = "record"


@dataclass(frozen=True)
class ImageCard:
    title: str
    data: str  # the image file, in base64
    kind: Literal["image"] = "image"


@dataclass(frozen=True)
class PlanTask:
    title: str
    status: Literal["todo", "doing", "done"] = "todo"


@dataclass(frozen=True)
class PlanCard:
    tasks: tuple[PlanTask, ...]
    kind: Literal["plan"] = "plan"


Card = FileCard | SearchCard | RunCard | TableCard | RecordCard | ImageCard | PlanCard
