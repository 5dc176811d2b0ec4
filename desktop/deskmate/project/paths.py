"""Project-relative paths as plain strings, which is several times faster than pathlib."""


def get_parents(path: str) -> list[str]:
    """Return the parent directories of `path`, nearest first, excluding the project root."""
    parents = []
    while path := path.rpartition("/")[0]:
        parents.append(path)
    return parents


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or below it; "" is the project root."""
    return not directory or f"{path}/".startswith(f"{directory}/")


def remap_path(path: str, source: str, target: str) -> str:
    """Return what `path` becomes when the file or directory `source` moves to `target`."""
    return target + path.removeprefix(source) if is_within(path, source) else path
