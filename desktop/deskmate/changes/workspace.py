"""A session's pending changes: the overlay that tools operate on, and the user's decisions about it."""

import os
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from deskmate.changes.content import Rewrite, decode_file, rewrite_file
from deskmate.changes.decision import Choice, Decision, Selection, Verdict, create_decision, resolve_selection
from deskmate.changes.diff.merge import merge_states
from deskmate.changes.disk import UMASK, check_branch, get_switched_branch, read_disk_state
from deskmate.changes.draft import Draft
from deskmate.changes.errors import ConflictError
from deskmate.changes.history import History
from deskmate.changes.journal import Journal
from deskmate.changes.matching.edit import compute_edit
from deskmate.changes.matching.result import EditResult
from deskmate.changes.matching.rewrite import compute_write, replace_file_text
from deskmate.changes.paths import overlay
from deskmate.changes.paths.directories import USE_TREE_HINT, DirectoryContents, list_directory_contents
from deskmate.changes.rebase import rebase_change
from deskmate.changes.revision import FileChange, Revision, collect_states
from deskmate.changes.revision_store import RevisionOrigin, RevisionStore
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.project.encodings import load_encodings, save_encoding
from deskmate.project.paths import is_within, remap_path
from deskmate.project.root import MAX_FILE_BYTES, DirectoryEntry, FileState, Project, SecretFileError
from deskmate.project.text import DecodedText, NotTextError, decode_text
from deskmate.storage.accepted_sets import AcceptedSets
from deskmate.storage.contents import CorruptContentError
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions


class Workspace:
    """All methods are blocking and thread-safe. A method that raises changes nothing."""

    def __init__(self, project: Project, db: Database, session_id: str) -> None:
        self.project = project
        self.revision = Revision()
        self.switched_branch: str | None = None  # the current branch, if it differs from the revision's
        self._db = db
        self._session = session_id
        self._store = RevisionStore(db)
        self._history = History(project, db)
        self._read_disk = partial(read_disk_state, project)
        self._lock = threading.RLock()
        self._subscribers: list[Callable[[], None]] = []
        self._labels: dict[str, tuple[FileState, str]] = {}  # by path: the result and label of `set_texts`
        if stored := Sessions(db).get_revision(session_id):
            try:
                self.restore(stored)
            except CorruptContentError as error:
                db.notices.append(str(error))

    def subscribe(self, callback: Callable[[], None]) -> None:
        self._subscribers.append(callback)

    def unsubscribe(self, callback: Callable[[], None]) -> None:
        self._subscribers.remove(callback)

    def read(self, path: str) -> FileState | None:
        self.project.check_readable(path)
        real = self.project.resolve(path)
        if real not in self.revision.states:
            state = self.project.read(real)
        else:
            with self._open_draft(real) as draft:
                state = draft.get_state(real)
        self.project.check_content(real, state)
        return state

    def read_text(self, path: str) -> str:
        return self.read_content(path).lf_text

    def read_content(self, path: str) -> DecodedText:
        """Return the decoded file, or the cell source of a notebook."""
        data, real = self._require_file(path, self.read(path)).data, self.project.resolve(path)
        try:
            return decode_file(real, data, self._get_encoding(real))
        except NotTextError as error:
            raise NotTextError(f"{path}: {error}") from None

    def files(self) -> list[str]:
        return overlay.list_files(self.project, self.revision.states)

    def list_children(self, directory: str = "") -> list[DirectoryEntry]:
        return overlay.list_children(self.project, self.revision.states, directory)

    def edit(self, path: str, old: str, new: str) -> FileChange:
        self.read(path)  # raises for a secret, which the error of a failed match would quote

        def rewrite(real: str, state: FileState | None) -> EditResult:
            state = self._require_file(real, state)
            return self._rewrite(real, state, lambda data: compute_edit(real, data or b"", old, new))

        return self._rewrite_file(path, rewrite)

    def set_text(self, path: str, text: str) -> FileChange:
        """Propose exactly `text`, without repairs, in the file's encoding and line endings."""
        self.project.check_readable(path)
        return self._rewrite_file(path, partial(self._rewrite, rewrite=partial(_replace_text, text)))

    def write(self, path: str, content: str, based_on: FileState | None = None) -> FileChange:
        """`based_on` is the older state that `content` derives from. Changes made since then are merged."""
        if path.endswith("/"):
            raise DeskmateError(f"{path} names a folder. Write a file in it, and the folder is made too.")

        def rewrite(real: str, state: FileState | None) -> EditResult:
            base = based_on if based_on and state else state
            result = self._rewrite(real, base, lambda data: compute_write(real, data, content))
            if not (based_on and state):
                return result
            merged = merge_states(based_on, state, replace(based_on, data=result.data))
            if not (merged.is_clean and merged.theirs) or (merged.theirs == state and based_on != state):
                raise DeskmateError(f"The user has changed {real} since you read it. Read it again.")
            return replace(result, data=merged.theirs.data)

        return self._rewrite_file(path, rewrite)

    def delete(self, path: str) -> FileChange:
        real = self._resolve_movable(path)
        with self._open_draft(real) as draft:
            before = self._require_file(real, draft.get_state(real))
            draft.set_state(real, None)
        return FileChange(real, before, None)

    def move(self, path: str, new_path: str) -> FileChange:
        self.project.check_readable(path)
        if new_path.endswith("/"):
            new_path += os.path.basename(path)
        source, target = self._resolve_movable(path), self._resolve_movable(new_path)
        with self._open_draft(source, target) as draft:
            state = self._move_file(draft, source, target)
        return _copy_warnings(draft, FileChange(target, state, state, source))

    def is_directory(self, path: str) -> bool:
        """Return False for an invalid `path` too."""
        try:
            return overlay.is_directory(self.project, self.revision.states, self.project.resolve(path))
        except DeskmateError:
            return False

    def delete_directory(self, path: str) -> DirectoryContents:
        """Propose the deletion of each file below `path`."""
        with self._lock:
            contents = self._list_movable_files(self._resolve_movable(path))
            with self._open_draft(*contents.files) as draft:
                for file in contents.files:
                    draft.set_state(file, None)
        return contents

    def move_directory(self, path: str, new_path: str) -> tuple[str, DirectoryContents]:
        """Propose the move of each file below `path`. Return the resolved target too."""
        source = self._resolve_movable(path)
        is_parent = new_path.endswith("/") and self.is_directory(new_path)
        target = self._resolve_movable(new_path + os.path.basename(source) * is_parent)
        with self._lock:
            contents = self._list_movable_files(source)
            if is_within(target, source):
                raise DeskmateError(f"{source} cannot be moved into itself.")
            if self.is_directory(target) and any(not each.ignored for each in self.list_children(target)):
                raise DeskmateError(
                    f"{target or '.'} already exists. Give the full new path of the directory."
                )
            with self._open_draft(*contents.files) as draft:
                for file in contents.files:
                    self._move_file(draft, file, self._resolve_movable(remap_path(file, source, target)))
        return target, contents

    def follow_move(self, source: str, target: str) -> None:
        """Keep the pending changes attached to the file or directory `source`, which moved on disk."""
        with self._open_draft() as draft:
            draft.follow_move(source, target)
            self._rebase(draft, *draft.changes)

    def set_texts(self, rewrites: Mapping[str, Callable[[str], str]], label: str) -> dict[str, str]:
        """Propose `rewrites[path](current_text)` for each path. Return the reason for each skipped path.

        `label` names the changes in the history. Secret files are skipped: the model reads pending changes.
        """
        skipped, labels = {}, {}
        with self._open_draft(*rewrites) as draft:
            for path, rewrite in rewrites.items():
                try:
                    self.project.check_readable(path)
                    before = self._require_file(path, draft.get_state(path))
                    self.project.check_content(path, before)
                    text = rewrite(decode_file(path, before.data, self._get_encoding(path)).lf_text)
                    after = replace(
                        before, data=self._rewrite(path, before, partial(_replace_text, text)).data
                    )
                    _check_size(path, after)
                    draft.set_state(path, after)
                    labels[path] = after, label
                except SecretFileError:
                    skipped[path] = "It may hold secrets."
                except DeskmateError as error:
                    skipped[path] = str(error)
        self._labels = labels
        return skipped

    def apply_states(self, states: Mapping[str, FileState | None]) -> dict[str, str]:
        """Apply a run's file effects verbatim. Return the reason for each rejected path."""
        refused, applied = {}, []
        with self._open_draft() as draft:
            for path, state in states.items():
                try:
                    if self._resolve_movable(path) != path:
                        raise DeskmateError(f"{path} leads through a symbolic link.")
                    _check_size(path, state)
                    self._rebase(draft, path)
                    draft.set_state(path, state)
                    applied.append(path)
                except DeskmateError as error:
                    refused[path] = str(error)
            draft.pair_identical(applied)
        return refused

    def restore(self, revision_id: str | None) -> None:
        """Restore an earlier revision, without the changes accepted since."""
        with self._notify_on_change():
            revision, origin = self._store.load(revision_id)
            draft = self._create_rebased_draft(self._history.exclude_accepted(revision, origin))
            is_intact = origin.session == self._session and draft.changes == revision.changes
            self.revision = (
                self._set_session_revision(revision) if is_intact else self._save(draft, revision.branch)
            )

    def refresh(self) -> None:
        """Merge external changes. After a git branch switch, this waits for `rebase_onto_branch`."""
        with self._lock, self._open_draft(*self.revision.changes):
            pass

    def rebase_onto_branch(self) -> None:
        """Rebase the changes onto the current git branch."""
        with self._notify_on_change():
            draft = self._create_draft()
            draft.rebase(draft.changes)
            self.revision = self._save(draft, self.project.get_branch())

    def accept(self, revision: Revision, selection: Selection | None = None, label: str = "") -> Decision:
        """Write the selected parts of `revision`, which the user reviewed. Later changes stay pending."""
        chosen, journal = resolve_selection(revision, selection), Journal(self.project, self._db)
        with self._notify_on_change(), journal.lock_project():
            check_branch(self.project, revision.branch)
            with self._open_draft(*collect_states(choice.change for choice in chosen)) as draft:
                changes = [rebase_change(choice.get_selected_change(), draft.read_disk) for choice in chosen]
            conflicts = [c.path for c in (*changes, *(choice.change for choice in chosen)) if c.conflict]
            if conflicts:
                raise ConflictError(sorted(set(conflicts)), "Resolve the conflict in the review.")
            draft.mark_written(changes)
            labels = [self._labels.get(choice.change.path, (None, label)) for choice in chosen]
            if labels and all(state == c.change.after for (state, _), c in zip(labels, chosen, strict=True)):
                label = labels[0][1]

            def commit(directories: dict[str, int]) -> Decision:
                accepted_set = self._history.record(changes, label, self._session, directories)
                new_revision = self._save(draft, self.revision.branch or revision.branch)
                return create_decision("accepted", chosen, self.revision, new_revision, accepted_set)

            result = journal.write(changes, commit)
            self.revision = result.new_revision
            for change in changes:
                if change.moved_from and change.encoding:
                    save_encoding(self.project.root, change.path, change.encoding)
        return result

    def reject(self, revision: Revision, selection: Selection | None = None) -> Decision:
        """Discard the selected parts of `revision`. Independent later changes stay pending."""

        def drop(draft: Draft, choice: Choice) -> None:
            if choice.hunks is None:
                draft.remove_change(choice.change)
            else:
                draft.amend(choice.change, choice.get_remaining_state())

        return self._apply_decision("rejected", resolve_selection(revision, selection), drop)

    def revise(self, change: FileChange, data: bytes) -> Decision:
        """Replace the proposed content with the user's `data`. This also resolves a conflict."""
        shown = self._require_file(change.path, change.after)
        edited = replace(shown, data=data)

        def apply_edit(draft: Draft, _: Choice) -> None:
            draft.resolve_conflict(change, keep_disk=False)
            draft.set_state(change.path, merge_states(shown, draft.get_state(change.path), edited).theirs)

        return self._apply_decision("edited", [Choice(change)], apply_edit)

    def reopen(self, decision: Decision) -> bool:
        """Make the changes of `decision` pending again, unless there is a newer revision.

        For an accept, undo its set in the history first.
        """
        with self._notify_on_change():
            if self.revision.states != decision.new_revision.states:
                return False
            draft = self._create_rebased_draft(decision.old_revision)
            self.revision = self._save(draft, decision.old_revision.branch)
            return True

    def resolve_conflict(self, change: FileChange, keep_disk: bool) -> Decision:
        """Resolve the conflicting lines in favour of one side. The result stays pending."""
        return self._apply_decision(
            "settled", [Choice(change)], lambda draft, _: draft.resolve_conflict(change, keep_disk)
        )

    def _apply_decision(
        self, verdict: Verdict, chosen: list[Choice], apply: Callable[[Draft, Choice], None]
    ) -> Decision:
        with self._lock:
            old_revision = self.revision
            with self._open_draft(*(choice.change.path for choice in chosen)) as draft:
                for choice in chosen:
                    apply(draft, choice)
            return create_decision(verdict, chosen, old_revision, self.revision)

    def _list_movable_files(self, directory: str) -> DirectoryContents:
        contents = list_directory_contents(self.project, self.revision.states, directory)
        try:
            for path in contents.files:
                self.project.check_readable(path)
        except SecretFileError as error:
            raise DeskmateError(f"{error.path} may hold secrets. {USE_TREE_HINT}") from None
        return contents

    def _move_file(self, draft: Draft, source: str, target: str) -> FileState:
        if self.project.is_secret(source) and not self.project.is_secret(target):
            raise DeskmateError(f"{source} may hold secrets, and would lose its protection as {target}.")
        state = self._require_file(source, draft.get_state(source))
        if draft.get_state(target):
            raise DeskmateError(f"{target} already exists, and a move never overwrites. Choose another name.")
        overlay.check_creatable(self.project, {**self.revision.states, source: None}, target)
        draft.move(source, target)
        return state

    def _rewrite_file(self, path: str, rewrite: Callable[[str, FileState | None], EditResult]) -> FileChange:
        real = self._resolve_writable(path)
        with self._open_draft(real) as draft:
            before = draft.get_state(real)
            if before is None:
                overlay.check_creatable(self.project, self.revision.states, real)
            result = rewrite(real, before)
            after = FileState(result.data, before.mode if before else 0o644 & ~UMASK)
            _check_size(real, after)
            draft.set_state(real, after)
        return _copy_warnings(draft, FileChange(real, before, after, repairs=result.repairs))

    def _rewrite(self, path: str, state: FileState | None, rewrite: Rewrite) -> EditResult:
        encoding = self._get_encoding(path)
        result = rewrite_file(path, state.data if state else None, encoding, rewrite)
        change = self.revision.changes.get(path)
        if change and change.before and change.after and change.after.data.isascii() and not encoding:
            # An earlier edit may have removed the only non-ASCII bytes. The file must not become UTF-8.
            with suppress(NotTextError):
                if (original := decode_text(change.before.data)).is_guessed:
                    return replace(result, data=original.encode(decode_text(result.data).text))
        return result

    def _get_encoding(self, path: str) -> str | None:
        change = self.revision.changes.get(path)
        return load_encodings(self.project.root).get(change.source if change else path)

    def _resolve_writable(self, path: str) -> str:
        real = self.project.resolve(path, write=True)
        overlay.check_not_secret(self.project, path)
        return real

    def _resolve_movable(self, path: str) -> str:
        real = self._resolve_writable(path)
        overlay.check_not_link(self.project, path)
        return real

    def _require_file(self, path: str, state: FileState | None) -> FileState:
        if state:
            return state
        if overlay.is_directory(self.project, self.revision.states, path):
            raise DeskmateError(f"{path or '.'} is a folder, and this works on one file at a time.")
        change = self._create_draft().find_change(path)
        if change and change.moved_from == path:
            raise DeskmateError(f"{path} does not exist any more: it was moved to {change.path}.")
        raise DeskmateError(f"{path} does not exist.")

    def _create_draft(self) -> Draft:
        return Draft(self.revision.changes.values(), self._read_disk)

    def _create_rebased_draft(self, revision: Revision) -> Draft:
        draft = Draft(revision.changes.values(), self._read_disk)
        if not get_switched_branch(self.project, revision.branch):
            draft.rebase(draft.changes)
        return draft

    def _rebase(self, draft: Draft, *paths: str) -> None:
        if not self.switched_branch:
            draft.rebase(paths)

    @contextmanager
    def _open_draft(self, *paths: str) -> Generator[Draft]:
        """Yield a draft with `paths` rebased onto the disk, and save it as the revision if it differs."""
        with self._notify_on_change():
            self.switched_branch = get_switched_branch(self.project, self.revision.branch)
            draft = self._create_draft()
            self._rebase(draft, *paths)
            yield draft
            draft.annotate(self.project, paths)
            if draft.changes != self.revision.changes:
                self.revision = self._save(draft, self.revision.branch or self.project.get_branch())

    @contextmanager
    def _notify_on_change(self) -> Generator[None]:
        with self._lock:
            before = self.revision.id, self.switched_branch
            try:
                yield
            finally:
                self.switched_branch = get_switched_branch(self.project, self.revision.branch)
                if (self.revision.id, self.switched_branch) != before:
                    for callback in list(self._subscribers):
                        callback()

    def _save(self, draft: Draft, branch: str | None) -> Revision:
        draft.annotate(self.project, draft.changes)
        with self._db.write():
            origin = RevisionOrigin(self._session, AcceptedSets(self._db, self.project.root).get_last_id())
            return self._set_session_revision(self._store.save(draft.changes.values(), branch, origin))

    def _set_session_revision(self, revision: Revision) -> Revision:
        Sessions(self._db).set_revision(self._session, revision.id)
        return revision


def _copy_warnings(draft: Draft, step: FileChange) -> FileChange:
    change = draft.changes.get(step.path, step)
    similar_path = change.similar_path if step.kind != "modified" else None
    return replace(step, syntax_error=change.syntax_error, similar_path=similar_path)


def _replace_text(text: str, data: bytes | None) -> EditResult:
    return EditResult(replace_file_text(data, text))


def _check_size(path: str, state: FileState | None) -> None:
    if state and len(state.data) > MAX_FILE_BYTES:
        raise DeskmateError(f"{path} would be larger than the limit of {format_size(MAX_FILE_BYTES)}.")
