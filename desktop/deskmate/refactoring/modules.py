"""Resolve Python and JavaScript import specifiers. A Python module is identified by its stem: `pkg/a`."""

import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath

_SCRIPT_SUFFIXES = (".js", ".ts", ".tsx", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".json")


def get_stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def _list_ancestors(path: str) -> list[str]:
    return [str(parent) if parent.name else "" for parent in PurePosixPath(path).parents]


class ModuleResolver:
    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)
        python_paths = [path for path in self.paths if path.endswith(".py")]
        self._packages = {
            posixpath.dirname(p) for p in python_paths if posixpath.basename(p) == "__init__.py"
        }
        self._directories = {directory for path in python_paths for directory in _list_ancestors(path)}
        parents = {posixpath.dirname(package) for package in self._packages}
        roots = (parent for parent in parents if self._packages.isdisjoint(_list_ancestors(f"{parent}/_")))
        self._roots = ["", "src", *sorted(roots)]

    def find_python_file(self, stem: str) -> str | None:
        candidates = (posixpath.join(stem, "__init__.py"), f"{stem}.py")
        return next((path for path in candidates if path in self.paths), None)

    def resolve_python(self, specifier: str, importer: str) -> str | None:
        """Return the stem that `specifier`, such as `..pkg.a`, names in the file `importer`."""
        name = specifier.lstrip(".")
        ancestors, level, relative_path = (
            _list_ancestors(importer),
            len(specifier) - len(name),
            name.replace(".", "/"),
        )
        if level:
            return (
                posixpath.join(ancestors[level - 1], relative_path).rstrip("/")
                if level <= len(ancestors)
                else None
            )
        stems = [posixpath.join(root, relative_path) for root in self._list_roots(importer)]
        regular = (stem for stem in stems if self.find_python_file(stem))
        return next(regular, None) or next((stem for stem in stems if stem in self._directories), None)

    def resolve_python_file(self, specifier: str, importer: str) -> str | None:
        stem = self.resolve_python(specifier, importer)
        return None if stem is None else self.find_python_file(stem)

    def format_python(self, stem: str, importer: str, *, prefer_relative: bool) -> str:
        """Return a specifier for `stem` in the file `importer`."""
        root = max((root for root in self._roots if stem.startswith(f"{root}/")), key=len, default="")
        for level, package in enumerate(_list_ancestors(importer), 1) if prefer_relative else ():
            if len(package) > len(root) and f"{stem}/".startswith(f"{package}/"):
                return "." * level + stem[len(package) + 1 :].replace("/", ".")
        directory = posixpath.dirname(importer)
        if directory == posixpath.dirname(stem) and directory not in self._packages:
            root = directory  # a script's own directory is on sys.path
        return stem.removeprefix(f"{root}/").replace("/", ".")

    def resolve_script(self, specifier: str, importer: str) -> str | None:
        """Return the path that the relative `specifier` names in the JavaScript or TypeScript `importer`."""
        if not specifier.startswith("."):
            return None
        base = posixpath.normpath(posixpath.join(posixpath.dirname(importer), specifier))
        stems = [base, posixpath.normpath(f"{base}/index"), get_stem(base)]  # `./a.js` may name `a.ts`
        candidates = [base, *(stem + suffix for stem in stems for suffix in _SCRIPT_SUFFIXES)]
        return next((path for path in candidates if path in self.paths), None)

    def _list_roots(self, importer: str) -> list[str]:
        return [*(path for path in _list_ancestors(importer) if path not in self._packages), *self._roots]
