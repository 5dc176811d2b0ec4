"""Find an existing path that differs from a new one only in whitespace, case or Unicode normalization."""

import os
import unicodedata
from collections import defaultdict

from deskmate.changes.paths.overlay import States, is_directory
from deskmate.project.root import Project


class SimilarPaths:
    """Searches the project with `states` applied. Each directory is listed once."""

    def __init__(self, project: Project, states: States) -> None:
        self._project, self._states = project, states
        self._listings: dict[str, dict[str, set[str]]] = {}
        self._pending_names: dict[str, set[str]] = defaultdict(set)
        for path in (path for path, state in states.items() if state):
            while path:
                path, _, name = path.rpartition("/")
                self._pending_names[path].add(name)

    def find(self, path: str) -> str | None:
        """Return the near-duplicate of `path`, or else of its deepest new directory, with a final slash."""
        similar_path, own_prefix, candidates = None, "", [""]
        for name in path.split("/"):
            own_path = own_prefix + name
            candidates = [match for parent in candidates for match in self._find_children(parent, name)]
            others = [match for match in candidates if match != own_path and self._exists(match)]
            if others and (own_path == path or not os.path.lexists(self._project.root / own_path)):
                similar_path = others[0] + "/" * is_directory(self._project, self._states, others[0])
            own_prefix = f"{own_path}/"
        return similar_path

    def _find_children(self, directory: str, name: str) -> list[str]:
        if directory not in self._listings:
            try:
                names = os.listdir(self._project.root / directory)
            except OSError:
                names = []
            self._listings[directory] = defaultdict(set)
            for child in (*names, *self._pending_names[directory]):
                self._listings[directory][_normalize_name(child)].add(child)
        matches = sorted(self._listings[directory][_normalize_name(name)])
        return [f"{directory}/{match}" if directory else match for match in matches]

    def _exists(self, path: str) -> bool:
        is_file = self._states[path] if path in self._states else os.path.isfile(self._project.root / path)
        return bool(is_file) or is_directory(self._project, self._states, path)


def describe_similar_path(similar_path: str) -> str:
    return f"Near-duplicate of {similar_path} (only whitespace, case or Unicode form differs)."


def _normalize_name(name: str) -> str:
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())
    return "".join(c for c in folded if not c.isspace() and unicodedata.category(c) != "Cf")
