"""Execute the user's review decisions for one conversation."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from PySide6.QtWidgets import QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.changes.decision import Decision, Selection
from deskmate.changes.errors import NothingToReverseError
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.ui.review.diff.canvas import escape_path
from deskmate.ui.review.diff.view import Request
from deskmate.ui.review.undo import reverse_sets
from deskmate.ui.widgets import spawn_task
from deskmate.ui.widgets.dialogs import ask_text

_MAX_DECISIONS = 100


class ReviewController:
    def __init__(self, conversation: Conversation, parent: QWidget) -> None:
        self.conversation = conversation
        self.decisions: list[Decision] = []
        self._parent = parent

    async def execute_request(self, request: Request) -> None:
        change, workspace = request.section.change, self.conversation.workspace
        selection = {change.path: None if request.hunk is None else [request.hunk]}
        match request.command:
            case "accept":
                await self.accept(request.revision, selection)
            case "reject":
                await self.reject(request.revision, selection)
            case "comment":
                subject = "this change" if request.hunk is not None else escape_path(change.path)
                await self.reject_with_comment(request.revision, selection, subject)
            case "keep_disk" | "use_proposal" if change.conflict:
                keep_disk = request.command == "keep_disk"
                await self._record_decision(asyncio.to_thread(workspace.resolve_conflict, change, keep_disk))
                winner = "what is on disk" if keep_disk else "the proposal"
                notice = f"Settled the conflict in {change.path} in favour of {winner}."
                await self.conversation.add_notice(notice)

    async def accept(self, revision: Revision, selection: Selection | None = None) -> None:
        await self._record_decision(self.conversation.accept(revision, selection))

    async def reject(self, revision: Revision, selection: Selection | None = None) -> None:
        await self._record_decision(self.conversation.reject(revision, selection))

    async def reject_with_comment(
        self, revision: Revision, selection: Selection | None, subject: str = "all changes"
    ) -> None:
        title, hint = f"Reject {subject} with a comment", "What should the model do instead?"
        comment = await ask_text(self._parent, title, "Reject and Send", hint=hint)
        if comment is not None:
            self.decisions.clear()  # neither a sent message nor earlier decisions can be undone
            # Not awaited: it lasts for the model's next turn, during which the review stays usable.
            spawn_task(self.conversation.reject(revision, selection, comment))

    async def undo_decision(self) -> None:
        """Undo the last decision and make its changes pending again."""
        decision, conversation = self.decisions[-1], self.conversation
        if (set_id := decision.accepted_set) is not None:
            try:
                if not await reverse_sets(self._parent, conversation.services.history, [set_id], undo=True):
                    return
            except NothingToReverseError:
                self.decisions.pop()
                raise
        self.decisions.pop()
        is_pending = await asyncio.to_thread(conversation.workspace.reopen, decision)
        if not is_pending and decision.accepted_set is None:
            self.decisions.clear()
            raise DeskmateError("There are newer changes, so that decision can no longer be taken back.")
        await asyncio.to_thread(conversation.workspace.refresh)
        outcome = "It is pending again." if is_pending else "It is undone on disk."
        await conversation.add_notice(f"Took back: {decision.summary} {outcome}")

    async def rebase_onto_branch(self) -> None:
        await asyncio.to_thread(self.conversation.workspace.rebase_onto_branch)

    async def _record_decision(self, coroutine: Coroutine[Any, Any, Decision]) -> None:
        self.decisions = [*self.decisions[-_MAX_DECISIONS:], await coroutine]
