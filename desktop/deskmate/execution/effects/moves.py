"""Find where the content of a deleted file may have gone, so that no move is proposed by half."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from deskmate.execution.file_tree import FileStats, force_read
from deskmate.execution.mirror.ignored import is_cache


def find_destinations(
    deleted: Mapping[str, bytes], written: FileStats, earlier: FileStats, locate: Callable[[str], Path]
) -> dict[str, list[str]]:
    """Map each path in `deleted` to the files that may now hold its content.

    `written` holds the regular files that this run wrote, the preferred destinations first, and `earlier`
    the private files of earlier runs. An identical file is the destination. Without one, any written
    file may be an archive or a conversion.
    """
    deleted_contents = set(deleted.values())
    sizes, copies = set(map(len, deleted_contents)), defaultdict(list)
    for path, entry in (written | earlier).items():
        may_match = entry[1] in sizes and (entry[1] or path in written)
        if may_match and (data := force_read(locate(path))) in deleted_contents:
            copies[data].append(path)
    copied = {path for paths in copies.values() for path in paths}
    archives = [p for p, entry in written.items() if entry[1] and p not in copied and not is_cache(p)]
    earlier_by_stem = defaultdict(list)
    for path in earlier:
        if not is_cache(path):
            earlier_by_stem[_get_name(path).rpartition(".")[0]].append(path)  # `notes.txt.gz`
    destinations = {}
    for path, data in deleted.items():
        if identical := copies.get(data):
            index = next((i for i, copy in enumerate(identical) if _get_name(copy) == _get_name(path)), 0)
            # Two identical files that were both moved each get their own destination.
            destinations[path] = [identical.pop(index) if len(identical) > 1 else identical[0]]
        elif data:
            converted = earlier_by_stem.get(_get_name(path))
            destinations[path] = archives + converted if converted else archives
    return destinations


def _get_name(path: str) -> str:
    return path.rpartition("/")[2]
