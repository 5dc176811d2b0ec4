import json
import textwrap

import pytest

from deskmate.agent.transcript.events import RunDecision
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import record_events


class GuidedSession:
    """A guided conversation whose scripted model answers each question by its last line."""

    def __init__(self, conversation, server, root):
        self.conversation, self.root = conversation, root
        self.replies, self.questions = {}, []
        server.default = self._build_reply
        record_events(conversation, RunDecision(True), grant=True, verification="turn")

    def write_files(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    async def send_request(self, request, kind, attachments=(), **replies):
        """`code="x"` answers a question whose last line contains "code"; a list is answered in order."""
        replies = {"Kind": kind} | replies
        self.replies = {key: reply if isinstance(reply, list) else [reply] for key, reply in replies.items()}
        ended = await self.conversation.send(request, attachments)
        assert ended.outcome == "done", ended.text
        return ended.text

    @property
    def pending(self):
        states = self.conversation.workspace.revision.states
        return {path: state and state.data.decode() for path, state in states.items()}

    def get_added_lines(self, path):
        before = (self.root / path).read_text().splitlines()
        return [line.strip() for line in self.pending[path].splitlines() if line not in before]

    def _build_reply(self, request):
        question = next(each["content"] for each in reversed(request["messages"]) if each["role"] == "user")
        self.questions.append(question)
        options = (request.get("format") or {}).get("enum")
        key = next((key for key in self.replies if key in question.split("\n")[-1]), None)
        replies = self.replies[key] if key else [options[0] if options else ""]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if options:
            reply = next((option for option in sorted(options, key=len) if reply in option), reply)
        return make_text_reply(json.dumps(reply) if request.get("format") else reply)


@pytest.fixture
async def session(services, conversation, fake_ollama, project_root):
    await services.select_model("tiny")
    return GuidedSession(conversation, fake_ollama, project_root)
