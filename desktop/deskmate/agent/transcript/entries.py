"""The records that a session stores. Both the chat view and the prompt are built from them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from deskmate.agent.transcript.cards import Card
from deskmate.llm.deltas import ToolCall, Usage

Mode = Literal["ask", "plan", "edit"]


@dataclass(frozen=True)
class Attachment:
    path: str
    start: int | None = None
    end: int | None = None


@dataclass(frozen=True)
class Frame:
    """One open sub-conversation."""

    id: str
    name: str  # its key among the frames of the assistant that opened it
    title: str
    memory: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PlanStep:
    """The other fields hold what the guided pipeline derived from `text`, and are empty once it is edited."""

    text: str
    action: str = ""  # a value of the pipeline's `Action`
    path: str = ""
    symbol: str = ""


@dataclass(frozen=True, kw_only=True)
class _BaseEntry:
    id: int = 0  # assigned when the entry is stored
    frame: str = ""  # the id of the enclosing frame


@dataclass(frozen=True)
class UserMessage(_BaseEntry):
    text: str
    attachments: tuple[Attachment, ...] = ()
    images: tuple[str, ...] = ()  # base64
    context: str = ""  # added to the prompt: attached text, the state, the date
    mode: Mode = "edit"
    expansion: str = ""  # of a slash command in `text`
    action: str = ""  # the pipeline's `Action` that the slash command selects
    plan: tuple[PlanStep, ...] = ()  # the approved steps that `text` lists
    is_comment: bool = False  # sent with a rejection, so it continues the previous request
    kind: Literal["user"] = "user"

    @property
    def request(self) -> str:
        """The text that the model receives."""
        return self.expansion or self.text


@dataclass(frozen=True)
class ModelReply(_BaseEntry):
    """One step. It replaces the text that was streamed; a reply without calls is an answer."""

    text: str
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    model: str = ""
    usage: Usage | None = None  # summed over the step's requests
    complete: bool = True  # False: stopped or truncated, so excluded from the prompt
    context_tokens: int = 0  # the context size used by the step's last request
    kind: Literal["reply"] = "reply"


@dataclass(frozen=True)
class ToolResult(_BaseEntry):
    call: ToolCall
    text: str  # sent to the model
    ok: bool = True
    card: Card | None = None
    by_user: bool = False  # a run started by the user or a check, not by a tool call
    kind: Literal["result"] = "result"
    error: str = field(default="", compare=False)  # a failed call's message, without its prefix in `text`


@dataclass(frozen=True)
class Notice(_BaseEntry):
    """An application message: `text` for the user and `for_model` for the model. Either may be empty."""

    text: str
    level: Literal["info", "warning", "error"] = "info"
    action: Literal["retry", "setup", "guided"] | None = None  # the next step to offer
    for_model: str = ""
    kind: Literal["notice"] = "notice"


@dataclass(frozen=True)
class Critique(_BaseEntry):
    """A round of reflection. Unless it approves, the answer before it was a draft."""

    round: int
    text: str
    approved: bool
    model: str
    kind: Literal["critique"] = "critique"


@dataclass(frozen=True)
class Compaction(_BaseEntry):
    """Later prompts omit earlier content. `text` describes the omission to the user."""

    text: str
    outputs_from: int  # tool output of entries before this id is dropped
    entries_from: int = 0  # entries before this id are replaced by the summary
    summary: str = ""
    kind: Literal["compaction"] = "compaction"


@dataclass(frozen=True)
class StateChange(_BaseEntry):
    before: Any
    state: Any
    for_model: str = ""
    kind: Literal["state"] = "state"


@dataclass(frozen=True)
class FrameChange(_BaseEntry):
    """The open frames after this entry, outermost first."""

    frames: tuple[Frame, ...]
    for_model: str = ""
    kind: Literal["frames"] = "frames"


@dataclass(frozen=True)
class Evidence(_BaseEntry):
    """The result of verifying `revision`. It is stale once the pending changes differ from that."""

    summary: str
    passed: bool
    tested: bool
    revision: str | None
    failure: str = ""
    fixed_tests: tuple[str, ...] = ()
    broken_tests: tuple[str, ...] = ()
    still_failing_tests: tuple[str, ...] = ()
    changed_tests: tuple[str, ...] = ()  # paths
    diagnostics: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()  # set if they did not run, so that the user can start them
    kind: Literal["evidence"] = "evidence"

    @property
    def text(self) -> str:
        return f"{self.summary[:1].upper()}{self.summary[1:]}."


@dataclass(frozen=True)
class DraftOffer(_BaseEntry):
    """Changes that failed verification, and are not pending. The entry's own revision holds them."""

    patch: str
    summary: str
    failure: str
    tested: bool
    base_revision: str | None
    kind: Literal["draft"] = "draft"


@dataclass(frozen=True)
class PlanProposal(_BaseEntry):
    """The outcome of a turn in plan mode. A later message with a `plan` approves it."""

    steps: tuple[PlanStep, ...]
    kind: Literal["plan"] = "plan"


STOP_MESSAGE = "Stopped."
FIX_TESTS_REQUEST = "Run the tests, and fix the code that fails them."  # the expansion of a bare `/fix`

Entry = (
    UserMessage
    | ModelReply
    | ToolResult
    | Notice
    | Critique
    | Compaction
    | StateChange
    | FrameChange
    | Evidence
    | DraftOffer
    | PlanProposal
)
