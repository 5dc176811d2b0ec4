"""The approval rule of verification, and the test session that it guards."""

import asyncio
from collections.abc import Sequence

from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.transcript.events import VerificationDecision, VerificationRequested
from deskmate.errors import DeskmateError
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.testing.results import FileTexts
from deskmate.execution.testing.session import TestSession

MAX_CANDIDATES = 1000
SUITE_TIMEOUT_SECONDS = 60
ALWAYS_APPROVED_KEY = "auto_checks"


class UnavailableError(DeskmateError):
    """Code cannot be run. The message is the reason, as a clause of the evidence."""


class VerificationSandbox:
    def __init__(self, conversation: ConversationState, is_approved: bool) -> None:
        self._conversation = conversation
        self._decision: VerificationDecision | None = "turn" if is_approved else None
        self._session: TestSession | None = None
        self._candidate_hashes: set[int] = set()

    async def open_session(
        self, test_command: str | None, commands: Sequence[str], candidate: FileTexts, example: str = ""
    ) -> TestSession:
        """Request approval on first use, unless there is nothing to show. Raises `UnavailableError`."""
        if await asyncio.to_thread(find_sandbox_problem):
            raise UnavailableError("there is no sandbox")
        if self._decision is None:
            self._decision = await self._request_approval(commands, example)
        if self._decision == "declined":
            raise UnavailableError("the test run was declined")
        self._candidate_hashes.add(hash(frozenset(candidate.items())))
        if len(self._candidate_hashes) > MAX_CANDIDATES:
            raise DeskmateError(f"The turn was ended at its limit of {MAX_CANDIDATES:,} tested candidates.")
        if not self._session or self._session.command != test_command:
            await self.aclose()
            self._session = TestSession(self._conversation.runs.runner, test_command)
        return self._session

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.aclose()

    async def _request_approval(self, commands: Sequence[str], example: str) -> VerificationDecision:
        conversation = self._conversation
        settings = conversation.project_settings
        if conversation.runs.auto_approve or await asyncio.to_thread(settings.get, ALWAYS_APPROVED_KEY):
            return "turn"
        if not (commands or example) and conversation.is_unattended:
            return "turn"  # only a compiler is run
        if not (commands or example):
            raise UnavailableError("the project has no tests")
        future: asyncio.Future[VerificationDecision] = asyncio.get_running_loop().create_future()
        conversation.transcript.emit(
            VerificationRequested(tuple(commands), example, MAX_CANDIDATES, SUITE_TIMEOUT_SECONDS, future)
        )
        if (decision := await future) == "always":
            await asyncio.to_thread(settings.set, ALWAYS_APPROVED_KEY, True)
        return decision
