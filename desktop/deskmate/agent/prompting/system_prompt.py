"""The project facts in the system message."""

from deskmate.changes.workspace import Workspace
from deskmate.execution.environment import describe_system
from deskmate.search.project_summary import summarize_project
from deskmate.storage.settings import Settings


def load_project_facts(workspace: Workspace, session_settings: Settings) -> str:
    """Blocks. A change invalidates the prompt cache, so the text is rebuilt only if AGENTS.md changed."""
    summary, cached = summarize_project(workspace), session_settings.get("briefing")
    if cached and cached["instructions"] == summary.instructions:
        return str(cached["text"])
    text = f"System: {describe_system()}\n{summary.as_text()}"
    session_settings.set("briefing", {"instructions": summary.instructions, "text": text})
    return text
