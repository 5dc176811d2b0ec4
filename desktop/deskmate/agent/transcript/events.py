"""The events that a conversation emits, always on the event loop's thread."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from deskmate.agent.transcript.entries import Entry
from deskmate.changes.revision import Revision
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan
from deskmate.llm.deltas import ToolCall


@dataclass(frozen=True)
class EntryAdded:
    entry: Entry


@dataclass(frozen=True)
class BranchChanged:
    """The conversation's entries are now those of another branch."""


@dataclass(frozen=True)
class TurnStarted:
    """A task has started: a message, a run that the user started, or checks."""


@dataclass(frozen=True)
class TurnEnded:
    outcome: Literal["done", "stopped", "failed"]
    text: str = ""  # the final answer, or the error message


@dataclass(frozen=True)
class StepStarted:
    """The previous step of the turn has finished."""

    text: str  # such as "Running the test suite"


@dataclass(frozen=True)
class WaitStarted:
    """No output is expected for a while, within the current step."""

    reason: str  # such as "Loading the model" or "Reading 1,200 tokens"
    seconds: float | None = None  # the estimated duration


@dataclass(frozen=True)
class TextReceived:
    text: str


@dataclass(frozen=True)
class ThinkingReceived:
    text: str


@dataclass(frozen=True)
class CodeStarted:
    """The model starts a candidate, or the text `argument` of a call of `tool`. It may never complete."""

    language: str
    tool: str = ""
    path: str = ""
    argument: str = ""


@dataclass(frozen=True)
class CodeReceived:
    """A delta of the latest `CodeStarted`."""

    text: str


@dataclass(frozen=True)
class RunDecision:
    approved: bool
    code: str | None = None  # the user's edit of the code
    options: RunOptions = field(default_factory=RunOptions)
    reason: str = ""  # why it was declined


@dataclass(frozen=True)
class RunRequested:
    """The turn waits for `decision`, which is cancelled on Stop. The call's ToolResult always follows."""

    call: ToolCall
    run: CodeRun
    plan: RunPlan
    decision: asyncio.Future[RunDecision]


@dataclass(frozen=True)
class RunStarted:
    call: ToolCall
    run: CodeRun
    plan: RunPlan
    options: RunOptions


@dataclass(frozen=True)
class RunOutput:
    call: ToolCall
    text: str


@dataclass(frozen=True)
class PermissionRequested:
    """The turn waits for `granted`, which is cancelled on Stop. The call's ToolResult always follows."""

    call: ToolCall
    subject: Literal["secret", "tool", "server"]  # a file, an assistant's own tool, an MCP server's
    question: str
    granted: asyncio.Future[bool]


type VerificationDecision = Literal["turn", "always", "declined"]


@dataclass(frozen=True)
class VerificationRequested:
    """The turn waits for `decision`, which is cancelled on Stop. It covers all candidates of the turn."""

    commands: tuple[str, ...]
    example: str  # the code of the first example, if that is the first run
    max_candidates: int
    timeout_seconds: int  # of the suite at its baseline
    decision: asyncio.Future[VerificationDecision]

    @property
    def code(self) -> str:
        return "\n".join(filter(None, (*self.commands, self.example)))

    @property
    def description(self) -> str:
        return (
            f"Runs this, the project's compiler and any examples on up to {self.max_candidates:,} candidate "
            "changes, in the sandbox. No network; file effects are discarded. "
            f"A suite that takes over {self.timeout_seconds} s is limited to the relevant tests."
        )


@dataclass(frozen=True)
class RevisionChanged:
    revision: Revision


Event = (
    EntryAdded
    | BranchChanged
    | TurnStarted
    | TurnEnded
    | StepStarted
    | WaitStarted
    | TextReceived
    | ThinkingReceived
    | CodeStarted
    | CodeReceived
    | RunRequested
    | RunStarted
    | RunOutput
    | PermissionRequested
    | VerificationRequested
    | RevisionChanged
)
