"""The database and the project of a headless command."""

from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

from deskmate.changes.revision_store import RevisionStore
from deskmate.commands.terminal import confirm, is_interactive, print_status
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.storage.database import Database, sanitize_text
from deskmate.storage.relocation import GRANTS_NOTE, is_project_missing, reattach_project
from deskmate.storage.sessions import SessionInfo


@contextmanager
def open_database() -> Generator[Database]:
    """Open the database, and print its notices to standard error."""

    def print_notices() -> None:
        for notice in db.take_notices():
            print_status(notice)

    with closing(Database()) as db:
        db.on_recovery = print_notices
        print_notices()
        try:
            yield db
        finally:
            print_notices()


def resolve_project(db: Database, session: SessionInfo, directory: Path | None, yes: bool) -> Project:
    """Return the project of `session`. If it has moved to `directory` (`--project`), reattach it."""
    is_missing = is_project_missing(session.project)
    if directory is None and is_missing:
        raise DeskmateError(
            f"The project of session {session.id} is no longer at {session.project}. "
            "Pass its new directory with --project."
        )
    project = Project(directory or session.project)
    if sanitize_text(str(project.root)) == session.project:
        return project
    if not is_missing:
        raise DeskmateError(
            f"Session {session.id} belongs to the project {session.project}, not to {project.root}. "
            "Nothing was changed."
        )
    # Reattaching cannot be repeated for another directory, so a mistyped one must fail first.
    changes = RevisionStore(db).load(session.revision)[0].changes.values()
    sources = [change.source for change in changes if change.before]
    if sources and not any((project.root / source).exists() for source in sources):
        raise DeskmateError(
            f"{project.root} has none of the files that session {session.id} changes, such as {sources[0]}. "
            "Nothing was changed."
        )
    subject = f"the sessions, undo history and settings of {session.project} to {project.root}"
    if is_interactive() and not yes and not confirm(f"Reattach {subject}?"):
        raise DeskmateError("The project was not reattached. Nothing was changed.")
    reattach_project(db, session.project, project.root)
    print_status(f"Reattached {subject}. {GRANTS_NOTE}")
    return project
