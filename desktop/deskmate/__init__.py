"""Deskmate: a local-first assistant for your own Ollama. These names are the API for writing assistants."""

# The imports are lazy because every command starts by importing this package.
lazy from deskmate.agent.api.assistant import Assistant
lazy from deskmate.agent.api.chat import Approval
lazy from deskmate.agent.api.guides import guide_coding, guide_computing, guide_prefix
lazy from deskmate.agent.api.hand_over import hand_over
lazy from deskmate.agent.session.context import Context
lazy from deskmate.agent.tools.definition import Result, tool
lazy from deskmate.agent.tools.files import FILE_TOOLS
lazy from deskmate.agent.tools.run_code import run_code
lazy from deskmate.agent.transcript.cards import ImageCard, RecordCard, TableCard
lazy from deskmate.errors import DeskmateError

__all__ = [
    "FILE_TOOLS",
    "Approval",
    "Assistant",
    "Context",
    "DeskmateError",
    "ImageCard",
    "RecordCard",
    "Result",
    "TableCard",
    "guide_coding",
    "guide_computing",
    "guide_prefix",
    "hand_over",
    "run_code",
    "tool",
]
