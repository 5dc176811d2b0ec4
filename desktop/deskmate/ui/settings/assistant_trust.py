"""Show a project's assistant file and ask for trust before it is executed."""

import asyncio

from PySide6.QtWidgets import QWidget

from deskmate.agent.api.assistant import Assistant
from deskmate.agent.session.services import ProjectServices
from deskmate.assistants.registry import UntrustedAssistantError, find_assistant
from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import make_column, make_frame, make_label, set_size
from deskmate.ui.widgets.dialogs import QuestionDialog, open_dialog


async def load_assistant(parent: QWidget, services: ProjectServices, name: str) -> Assistant:
    """Raises Untrusted if the user declines."""
    while True:  # the file may change while the user reads it
        try:
            return await asyncio.to_thread(find_assistant, name, services.project, services.db)
        except UntrustedAssistantError as untrusted:
            if not await open_dialog(_create_dialog(parent, untrusted)):
                raise
            await asyncio.to_thread(untrusted.trust)


def _create_dialog(parent: QWidget, untrusted: UntrustedAssistantError) -> QuestionDialog:
    text = f"{escape_controls(untrusted.question)} You are asked again whenever it changes."
    warning = make_label(text, wrap=True)
    code = CodeEditor(untrusted.source, "python", name="The assistant's code", max_lines=0)
    content = make_frame(make_column(warning, make_frame(make_column(code, margin=theme.S), "card")))
    title = "This assistant comes with the project"
    question = QuestionDialog(parent, title, content, "Trust and Run", "danger")
    set_size(question, 680, 520)
    return question
