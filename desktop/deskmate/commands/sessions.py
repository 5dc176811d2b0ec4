"""`deskmate sessions`: list, export, or apply a session's pending changes."""

import argparse
import json
import time
from pathlib import Path

from deskmate.agent.transcript.entries import Notice
from deskmate.agent.transcript.export import export_session
from deskmate.agent.transcript.serialization import serialize_entry
from deskmate.changes.history import History
from deskmate.changes.patch import format_patch
from deskmate.changes.revision_store import RevisionStore
from deskmate.changes.workspace import Workspace
from deskmate.commands.storage import open_database, resolve_project
from deskmate.commands.terminal import confirm, is_interactive, print_output, print_patch, print_status
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions


def main(arguments: argparse.Namespace) -> int:
    if (arguments.action == "list") != (arguments.session is None):
        arguments.usage_error("export and apply take a session's id, and list takes none")
    with open_database() as db:
        if arguments.action == "list":
            _list_sessions(db, arguments)
        elif arguments.action == "export":
            form = "json" if arguments.json else "markdown"
            print_output(export_session(db, arguments.session, form).removesuffix("\n"))
        else:
            _apply_session(db, arguments.session, arguments.project, arguments.yes)
    return 0


def _list_sessions(db: Database, arguments: argparse.Namespace) -> None:
    root, sessions = Project(arguments.project or ".").root, Sessions(db)
    matches = sessions.search(root, arguments.search) if arguments.search else sessions.list(root)
    for info in matches:
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
        if arguments.json:
            fields = {"session": info.id, "title": info.title, "assistant": info.assistant}
            print_output(json.dumps(fields | {"updated": updated, "pending": info.revision is not None}))
        else:
            print_output(f"{info.id}  {updated}  {info.title}{'  (changes pending)' * bool(info.revision)}")
    if not matches:
        print_status(f"No sessions found for {root}.")


def _apply_session(db: Database, session_id: str, directory: Path | None, yes: bool) -> None:
    sessions = Sessions(db)
    project = resolve_project(db, sessions.get(session_id), directory, yes)
    with sessions.acquire_lock(session_id):
        revision_id = sessions.get(session_id).revision
        History(project, db).recover()
        workspace, info = Workspace(project, db, session_id), sessions.get(session_id)
        if not (revision := workspace.revision):
            RevisionStore(db).load(revision_id)  # raises if the changes were lost to corruption
            return print_status("This session has no pending changes.")
        print_patch(format_patch(revision.changes.values()))
        if is_interactive() and not yes and not confirm("Apply these changes?"):
            return print_status("Nothing was changed.")
        summary = workspace.accept(revision, label=info.title).summary
        sessions.append(session_id, info.head, serialize_entry(Notice(summary, for_model=summary)), "")
        return print_status(summary)
