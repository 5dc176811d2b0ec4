import json

import pytest

from deskmate.agent.transcript.events import CodeReceived, CodeStarted, StepStarted, TextReceived
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import record_events

CODE = 'def greet():\n    return "é <b>"\n'
JSON_CALL = json.dumps({"name": "write_file", "arguments": {"path": "a.py", "content": CODE}})
XML_CALL = (
    "<function=write_file>\n<parameter=path>\na.py\n</parameter>\n"
    f"<parameter=content>\n{CODE}</parameter>\n</function>"
)


@pytest.mark.parametrize("call", [JSON_CALL, XML_CALL])
async def test_a_call_that_is_written_as_text_streams_its_code(conversation, fake_ollama, call):
    events = record_events(conversation)
    fake_ollama.queue_replies(
        make_text_reply(f"<tool_call>{call}</tool_call>", chunk=3), make_text_reply("Done.")
    )
    await conversation.send("Write it")
    start = max(index for index, event in enumerate(events) if isinstance(event, CodeStarted))
    deltas = [event.text for event in events[start:] if isinstance(event, CodeReceived)]
    assert events[start] == CodeStarted("python", "write_file", "a.py", "content")
    assert "".join(deltas) == CODE and len(deltas) > 5
    assert "".join(event.text for event in events if isinstance(event, TextReceived)) == "Done."
    steps = [event.text for event in events if isinstance(event, StepStarted)]
    assert steps[:3] == ["Asking the model", "Writing a.py", "Asking the model"]
