"""Backups of the editor's unsaved text, which outlive the window and the process."""

from dataclasses import asdict, dataclass

from deskmate.storage.settings import Settings

_PREFIX = "unsaved:"


@dataclass(frozen=True)
class UnsavedText:
    """`text` is an edited copy of `base`. The field names are stored keys."""

    path: str
    base: str
    text: str
    encoding: str
    has_bom: bool
    is_notebook: bool
    mode: int
    is_proposal: bool


class UnsavedTexts:
    def __init__(self, project_settings: Settings) -> None:
        self._settings = project_settings

    def list_paths(self) -> list[str]:
        return self._settings.list_members(_PREFIX, "path")

    def contains(self, path: str) -> bool:
        return self._settings.contains(_PREFIX + path)

    def load(self, path: str) -> UnsavedText | None:
        fields = self._settings.get(_PREFIX + path)
        return UnsavedText(**fields) if fields else None

    def save(self, unsaved: UnsavedText) -> None:
        self._settings.set(_PREFIX + unsaved.path, asdict(unsaved))

    def delete(self, path: str) -> None:
        self._settings.delete(_PREFIX + path)
