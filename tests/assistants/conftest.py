import json

import pytest

from tests.support.fake_ollama import make_text_reply


@pytest.fixture
async def guided(services, fake_ollama):
    """Select the guided model. Return a function that runs a turn with scripted JSON or text replies."""
    await services.select_model("tiny")

    async def turn(conversation, text, *replies):
        before, reply_type = len(fake_ollama.requests), type(make_text_reply(""))
        fake_ollama.queue_replies(
            *(r if isinstance(r, reply_type) else make_text_reply(json.dumps(r)) for r in replies)
        )
        ended = await conversation.send(text)
        assert ended.outcome == "done", ended.text
        assert len(fake_ollama.requests) - before == len(replies), ended.text
        return ended.text

    return turn
