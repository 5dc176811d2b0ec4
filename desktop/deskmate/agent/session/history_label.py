"""Select the request that names an accepted set in the history."""

from collections.abc import Collection

from deskmate.agent.transcript.entries import UserMessage
from deskmate.agent.transcript.tree import Transcript
from deskmate.changes.revision_store import RevisionStore
from deskmate.errors import DeskmateError
from deskmate.storage.database import Database

_MAX_CHARS = 200


def find_history_label(transcript: Transcript, db: Database, paths: Collection[str]) -> str:
    """Return the last request that was sent while none of `paths` was pending. This blocks.

    Later messages only refine or discuss the changes, as do a rejection comment and a plan's approval.
    """
    store, label = RevisionStore(db), ""
    for entry in reversed(transcript.entries):
        if isinstance(entry, UserMessage) and not (entry.is_comment or entry.plan):
            label = entry.text[:_MAX_CHARS]
            try:
                pending, _ = store.load(transcript.get_revision_id(entry.id))
            except DeskmateError:  # a damaged earlier revision must not prevent the accept
                break
            if pending.changes.keys().isdisjoint(paths):
                break
    return label
