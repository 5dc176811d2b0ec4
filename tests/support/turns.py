"""Helpers for tests that run turns without a window."""

from deskmate.agent.transcript.entries import Notice, ToolResult
from deskmate.agent.transcript.events import (
    PermissionRequested,
    RunDecision,
    RunRequested,
    VerificationRequested,
)


def get_entries(conversation, entry_type):
    return [entry for entry in conversation.entries if isinstance(entry, entry_type)]


def get_results(conversation):
    return get_entries(conversation, ToolResult)


def get_notices(conversation):
    return [notice.text for notice in get_entries(conversation, Notice)]


def record_events(conversation, run_decision=None, grant=False, verification="declined"):
    """Collect the events, and answer every approval in the same way."""
    events = []

    def listener(event):
        events.append(event)
        if isinstance(event, RunRequested):
            event.decision.set_result(run_decision or RunDecision(False))
        if isinstance(event, VerificationRequested):
            event.decision.set_result(verification)
        if isinstance(event, PermissionRequested):
            event.granted.set_result(grant)

    conversation.subscribe(listener)
    return events


def get_prompt_text(request):
    """Join the message contents of a chat request."""
    return "\n".join(message["content"] for message in request["messages"])
