"""What a turn may do in ask and plan mode. Whatever is not known to only read is refused."""

from typing import Any, cast

from deskmate.agent.tools.definition import Tool
from deskmate.agent.transcript.entries import Mode
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError

_READING_TOOLS = ("list_files", "read_file", "search_code", "find_symbol")
_READING_MEMBERS = (
    *("project", "revision", "switched_branch", "refresh"),
    *("read", "read_text", "read_content", "files", "list_children", "is_directory"),
)


class ModeError(DeskmateError):
    def __init__(self, subject: str, mode: Mode) -> None:
        super().__init__(f"{subject} is not allowed in {mode} mode, which changes and runs nothing.")


def check_tool(tool: Tool, mode: Mode) -> None:
    """An assistant's own `read_only` tool may run: the turn refuses its changes to files and the state."""
    if mode == "edit":
        return
    if not tool.read_only or (tool.is_builtin and tool.name not in _READING_TOOLS):
        raise ModeError(tool.name, mode)


def restrict_workspace(workspace: Workspace, mode: Mode) -> Workspace:
    return workspace if mode == "edit" else cast(Workspace, _ReadOnlyWorkspace(workspace, mode))


class _ReadOnlyWorkspace:
    def __init__(self, workspace: Workspace, mode: Mode) -> None:
        self._workspace, self._mode = workspace, mode

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._workspace, name)
        if name not in _READING_MEMBERS:
            raise ModeError("Changing a file", self._mode)
        return member
