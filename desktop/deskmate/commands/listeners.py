"""The event listeners of `deskmate run`: approvals, progress text and JSON lines."""

import json
import re

from deskmate.agent.transcript import entries, events
from deskmate.agent.transcript.cards import FileCard, RunCard, SearchCard
from deskmate.agent.transcript.serialization import encode_value
from deskmate.commands.terminal import confirm, is_interactive, print_code, print_status

_CODE_ARGUMENTS = ("", "new", "content", "code")  # "" is a candidate of the guided pipeline


def resolve_approval(event: events.Event, yes: bool) -> None:
    """Resolve an approval request. `--yes` covers sandboxed runs and the assistant's own tools."""
    match event:
        case events.RunRequested(_, run, plan, decision):
            isolation = "in the sandbox" if plan.isolated else "NOT isolated"
            print_status(f"Run with {plan.interpreter}, {isolation}:")
            print_code(run.code, run.language)
            approved = (yes and plan.isolated) or confirm("Run it?")
            if not approved and not is_interactive():
                hint = "--yes approves only sandboxed runs" if yes else "pass --yes to approve"
                print_status(f"Declined: {hint}.")
            decision.set_result(events.RunDecision(approved))
        case events.VerificationRequested():
            print_status(event.description)
            print_code(event.code, "shell")
            approved = yes or confirm("Test the changes?")
            if not approved and not is_interactive():
                print_status("Declined: pass --yes to approve.")
            event.decision.set_result("turn" if approved else "declined")
        case events.PermissionRequested(_, subject, question, granted):
            granted.set_result((yes and subject == "tool") or confirm(question))


class ProgressPrinter:
    """Prints steps, entries and streamed code to standard error."""

    def __init__(self) -> None:
        self._step = ""
        self._is_code_shown = False
        self._is_line_open = False

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.CodeReceived):
            self._print_code(event.text)
            return
        if self._is_line_open and not isinstance(event, events.TextReceived | events.RevisionChanged):
            self._print_code("\n")
        match event:
            case events.CodeStarted():
                self._is_code_shown = event.argument in _CODE_ARGUMENTS
            case events.StepStarted(text) if text != self._step:
                self._step = text
                print_status(f"> {' '.join(text.split())}")
            case events.EntryAdded(entry) if line := _format_progress(entry):
                print_status(line)

    def _print_code(self, text: str) -> None:
        """Each line has a prefix, so that code cannot pass for a question or a result."""
        for line in re.findall(r".*\n|.+", text) if self._is_code_shown else ():
            print_status(line if self._is_line_open else f"  | {line}", end="")
            self._is_line_open = not line.endswith("\n")


def print_event(event: events.Event) -> None:
    match event:
        case events.EntryAdded(entry):
            fields = encode_value(entry)
            print_json(fields.pop("kind"), **fields)
        case events.StepStarted(text):
            print_json("step", text=text)
        case events.CodeStarted(language, tool, path, argument):
            print_json("code_start", language=language, tool=tool, path=path, argument=argument)
        case events.CodeReceived(text):
            print_json("code", text=text)
        case events.TextReceived(text):
            print_json("text", text=text)
        case events.ThinkingReceived(text):
            print_json("thinking", text=text)
        case events.RunOutput(call, text):
            print_json("output", call=call.id, text=text)


def print_json(event: str, /, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}, default=encode_value), flush=True)


def _format_progress(entry: entries.Entry) -> str:
    match entry:
        case entries.ModelReply(text, _, calls, complete=is_complete) if calls or not is_complete:
            return text.strip()
        case entries.ToolResult(card=FileCard() as card):
            source = f"{card.moved_from} to " if card.moved_from else ""
            return f"· {card.action} {source}{card.path} {card.warning}".rstrip()
        case entries.ToolResult(card=SearchCard(query, matches)):
            return f"· searched for {query!r}: {len(matches)} found"
        case entries.ToolResult(card=RunCard(status="ran")):
            return entry.text
        case entries.ToolResult():
            return f"· {entry.call.name}: {entry.text[:500]}"
        case entries.DraftOffer():
            return f"Draft, not proposed ({entry.summary}):\n{entry.patch}{entry.failure}"
        case entries.Critique():
            return f"Critic, round {entry.round}: {entry.text}"
        case entries.FrameChange(frames, for_model) if for_model:
            return "· " + " > ".join(["start", *(frame.title for frame in frames)])
        case entries.Notice() if entry.level == "error" or entry.text == entries.STOP_MESSAGE:
            return ""  # `cli.main` prints it as the last line
        case entries.Notice() | entries.Compaction():
            return entry.text
    return ""
