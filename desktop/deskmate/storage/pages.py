"""Find the leaf pages that a corrupt interior page disconnected from their table.

The layout is that of https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import mmap
from collections.abc import Mapping
from pathlib import Path

_INTERIOR_TABLE, _LEAF_TABLE = 5, 13
_PAGE_TYPES = (2, _INTERIOR_TABLE, 10, _LEAF_TABLE)
_FILE_HEADER_BYTES = 100


def find_orphan_leaves(path: Path, root_pages: Mapping[str, int], page_size: int) -> dict[str, list[int]]:
    """Map the corrupt table to its unreachable leaf page numbers. Empty if several tables are corrupt."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def read_integer(offset: int, byte_count: int) -> int:
            return int.from_bytes(data[offset : offset + byte_count])

        reachable, corrupt_tables = set[int](), set[str]()
        stack = [*root_pages.items(), ("sqlite_schema", 1)]
        while stack:
            table, page_number = stack.pop()
            if page_number in reachable:
                continue
            reachable.add(page_number)
            start = (page_number - 1) * page_size
            header = start or _FILE_HEADER_BYTES
            if (page_type := read_integer(header, 1)) not in _PAGE_TYPES:
                corrupt_tables.add(table)
            elif page_type == _INTERIOR_TABLE:
                cell_count = read_integer(header + 3, 2)
                cells = [start + read_integer(header + 12 + 2 * index, 2) for index in range(cell_count)]
                stack += [(table, read_integer(offset, 4)) for offset in (header + 8, *cells)]
        # With `secure_delete`, a free page is zeroed and so never looks like a leaf.
        leaves = (index + 1 for index, byte in enumerate(data[::page_size]) if byte == _LEAF_TABLE)
        orphans = [page_number for page_number in leaves if page_number not in reachable]
    return {corrupt_tables.pop(): orphans} if len(corrupt_tables) == 1 else {}
