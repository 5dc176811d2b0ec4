"""The dependencies of the built-in tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from deskmate.agent.tools.code_runs import CodeRuns
from deskmate.agent.tools.definition import Injectable
from deskmate.agent.tools.executor import ToolExecutor
from deskmate.agent.tools.read_tracker import ReadTracker
from deskmate.agent.tools.state_store import StateStore
from deskmate.agent.transcript.entries import Entry
from deskmate.changes.workspace import Workspace
from deskmate.llm.deltas import ToolCall
lazy from deskmate.search.project_index import ProjectIndex


@dataclass(frozen=True, kw_only=True)
class ToolContext(Injectable):
    call: ToolCall
    request: str  # the text of the user's message
    workspace: Workspace
    read_tracker: ReadTracker
    runs: CodeRuns
    state: StateStore | None
    executor: ToolExecutor
    get_index: Callable[[], ProjectIndex]
    is_native: bool
    prompt_entries: Sequence[Entry] | None  # None if the model gets no directory instructions
