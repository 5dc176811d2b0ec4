"""Immutable contents, addressed by hash and kept while they are referenced."""

import hashlib
import zlib
from collections.abc import Sequence

from deskmate.storage.database import Database, StorageError

_ROOTS = """
    SELECT revision FROM session UNION SELECT revision FROM message
    UNION SELECT revision FROM accepted UNION SELECT written FROM accepted
"""


class CorruptContentError(StorageError):
    """A stored content is missing or cannot be decompressed."""


def hash_content(data: bytes, refs: Sequence[str] = ()) -> str:
    digest = hashlib.sha256(" ".join(refs).encode() + b"\n")
    digest.update(data)
    return digest.hexdigest()[:32]


def has_content(db: Database, name: str) -> bool:
    return bool(db.read("SELECT 1 FROM content WHERE id = ?", name))


def save_content(db: Database, data: bytes, refs: Sequence[str] = ()) -> str:
    """Call this in the transaction that also stores the id, or `purge_unused` may delete the content."""
    name = hash_content(data, refs)
    with db.write():
        if not has_content(db, name):
            row = (name, " ".join(refs), zlib.compress(data, level=1))
            db.execute("INSERT INTO content (id, refs, data) VALUES (?, ?, ?)", row)
    return name


def load_content(db: Database, name: str) -> tuple[bytes, list[str]]:
    try:
        [row] = db.read("SELECT data, refs FROM content WHERE id = ?", name)
        return zlib.decompress(row["data"]), row["refs"].split()
    except (ValueError, TypeError, zlib.error) as error:
        if isinstance(error, zlib.error):
            db.recover(force=True)
        raise CorruptContentError(
            "Some saved changes are missing or damaged, so they cannot be loaded."
        ) from None


def purge_unused(db: Database) -> None:
    """Delete the contents that are unreachable from any session, message or accepted set."""
    with db.write():
        unused = dict(map(tuple, db.read("SELECT id, refs FROM content")))
        reachable = {row[0] for row in db.read(_ROOTS)}
        while reachable:
            reachable.update(unused.pop(reachable.pop(), "").split())
        for name in unused:
            db.execute("DELETE FROM content WHERE id = ?", (name,))
