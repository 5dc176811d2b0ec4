import pytest
from PySide6.QtWidgets import QLabel, QPlainTextEdit, QTextEdit

from deskmate.agent.transcript.entries import UserMessage
from deskmate.ui.chat.panel import ChatPanel
from tests.support.waiting import wait_until
from tests.ui.helpers import activate_window, press_keys, type_text


class ChatDriver:
    """Drives a real ChatPanel and records its signals."""

    def __init__(self, conversation):
        self.conversation = conversation
        self.panel = ChatPanel(conversation.services)
        self.prompt = self.panel.prompt
        self.locations, self.reviews, self.alerts, self.sessions = [], [], [], []
        self.panel.open_location.connect(lambda path, line: self.locations.append((path, line)))
        self.panel.open_review.connect(self.reviews.append)
        self.panel.needs_attention.connect(self.alerts.append)
        self.panel.session_requested.connect(self.sessions.append)
        self.panel.set_conversation(conversation)
        self.panel.resize(480, 720)

    @property
    def transcript(self):
        return self.panel.page.transcript

    @property
    def requests(self):
        return [entry.text for entry in self.conversation.entries if isinstance(entry, UserMessage)]

    def get_text(self):
        labels = [item.text() for item in self.panel.findChildren(QLabel) if item.isVisible()]
        views = self.panel.findChildren(QPlainTextEdit) + self.panel.findChildren(QTextEdit)
        return "\n".join(labels + [item.toPlainText() for item in views if item.isVisible()])

    async def open(self):
        self.panel.show()
        await activate_window(self.panel)
        self.panel.focus_prompt()
        return self

    async def wait_for_text(self, text):
        await wait_until(lambda: text in self.get_text())

    def submit(self, text):
        self.panel.focus_prompt()
        type_text(text)
        press_keys("Return")

    async def run_turn(self, text):
        before = len(self.alerts)
        self.submit(text)
        await wait_until(lambda: len(self.alerts) > before)

    async def wait_until_idle(self):
        await wait_until(lambda: not self.conversation.busy)

    async def wait_for_request(self):
        await wait_until(
            lambda: (
                self.transcript.pending_request
                and not self.transcript.pending_request.visibleRegion().isEmpty()
            )
        )
        return self.transcript.pending_request


@pytest.fixture
async def open_chat(themed, conversation):
    opened = []

    async def make():
        opened.append(ChatDriver(conversation))
        return await opened[-1].open()

    yield make
    conversation.stop()
    await wait_until(lambda: not conversation.busy)
    for item in opened:
        await item.panel.aclose()


@pytest.fixture
async def chat(open_chat):
    return await open_chat()
