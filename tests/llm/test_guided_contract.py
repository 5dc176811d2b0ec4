"""The guided pipeline, with verification in the real sandbox, on OpenAI-compatible servers."""

import asyncio
import re
from dataclasses import replace

import pytest

from deskmate.agent.transcript.entries import Critique
from tests.agent.pipeline.conftest import GuidedSession
from tests.support.fake_openai import FakeOpenAI
from tests.support.replies import make_endless_reply, make_text_reply
from tests.support.turns import get_entries, get_prompt_text
from tests.support.verification import FILES, FIXED, SOURCE
from tests.support.waiting import wait_until

LIMITS = {"limits.py": "MAX_ITEMS = 5\nRETRY_COUNT = 2\n"}


class OpenAISession(GuidedSession):
    """The scripted model starts its reply again unless the request continues the prefill."""

    preamble = ""  # code that the model writes above the prefilled line when it starts again

    def _build_reply(self, request):
        schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
        reply = super()._build_reply(request | {"format": schema})
        last_message, text = request["messages"][-1], reply.text
        if last_message["role"] == "assistant":
            prefill = last_message["content"]
            is_code = prefill.startswith("```")
            text += "\n```\nThis is the requested code." * is_code
            if not request.get("continue_final_message"):
                prefill = re.sub(r"^(```.*\n)(?=def )", rf"\1{self.preamble}", prefill)
                text = "Here it is:\n\n" * is_code + prefill + text
        for stop in request.get("stop", ()):
            text = text.partition(stop)[0]
        return replace(reply, text=text)


@pytest.fixture(params=["llama.cpp", "LM Studio"])  # with and without prefill support
def server(request):
    with FakeOpenAI(request.param) as fake:
        yield fake


@pytest.fixture
async def session(services, conversation, server, project_root):
    await services.select_model("tiny")
    return OpenAISession(conversation, server, project_root)


async def test_prefilled_setting_is_completed_and_a_follow_up_changes_it(session, server):
    session.write_files(LIMITS)
    await session.send_request("Set RETRY_COUNT to 4", "change", code=" 4")
    assert session.get_added_lines("limits.py") == ["RETRY_COUNT = 4"]
    assert any("response_format" in request for request in server.requests)
    await session.send_request("make that 6", "same", code=" 6")
    assert session.get_added_lines("limits.py") == ["RETRY_COUNT = 6"]


@pytest.mark.parametrize("preamble", ["", "# units.py\n\n"])
async def test_prefilled_signature_is_written_once(session, preamble):
    session.preamble = preamble
    await session.send_request("Create units.py with to_kg(grams)", "new file", code="(grams):\n    return 1")
    assert session.pending == {"units.py": "def to_kg(grams):\n    return 1\n"}


async def test_prefill_in_a_block_without_a_language_is_written_once(session):
    head = "/**\n * @param {string} text\n"
    session.write_files({"pad.js": f"{head} */\nfunction pad(text) {{\n  return text.padEnd(8);\n}}\n"})
    code = "function pad(text, min_width) {\n  return text.padEnd(min_width);\n}"
    await session.send_request("Give pad a min_width", "change", code=code, line=" {number} min_width")
    assert session.pending["pad.js"] == f"{head} * @param {{number}} min_width\n */\n{code}\n"


async def test_repair_proposes_the_candidate_that_passes_the_tests(session):
    session.write_files(FILES | {"calc.py": SOURCE.replace("a - b", "None")})
    bodies = ["    return str(a)", "    return a + b"]
    codes = [f"def add(a, b):\n{body}" for body in bodies]
    answer = await session.send_request("The tests fail", "fix tests", function=bodies, code=codes)
    assert session.pending == {"calc.py": FIXED} and "now pass" in answer


async def test_stop_closes_the_connection_and_proposes_nothing(session, server):
    session.write_files(LIMITS)
    server.default = make_endless_reply()
    turn = asyncio.ensure_future(session.conversation.send("Set RETRY_COUNT to 4"))
    await wait_until(lambda: server.requests)
    session.conversation.stop()
    assert (await turn).outcome == "stopped" and not session.pending
    await wait_until(lambda: server.disconnects)


async def test_critic_receives_the_change(session, server):
    session.write_files(LIMITS)
    session.replies = {"Kind": ["change"], "code": [" 4"]}
    build_reply = server.default
    server.default = lambda body: make_text_reply("<OK>") if "Changes:" in str(body) else build_reply(body)
    await session.conversation.send("Set RETRY_COUNT to 4", reflect=1)
    assert [critique.approved for critique in get_entries(session.conversation, Critique)] == [True]
    assert "+RETRY_COUNT = 4" in get_prompt_text(server.requests[-1])
