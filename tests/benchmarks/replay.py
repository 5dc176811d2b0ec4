"""Time the same chat requests on a model server, to compare servers and their settings.

    python -m tests.benchmarks.replay REQUESTS.jsonl HOST MODEL

Each line has the `messages` of one request, and optionally its `stop` and `max_tokens`.
"""

import asyncio
import json
import sys
import time
from contextlib import aclosing
from pathlib import Path

from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.deltas import TextDelta
from deskmate.llm.providers.factory import create_provider


async def time_request(model, request):
    """Return the seconds to the first token, the seconds after it, and the reply."""
    start_time, first_token_time, text = time.monotonic(), None, ""
    options = {key: request[key] for key in ("stop", "max_tokens") if key in request}
    async for delta in model.stream(request["messages"], temperature=0, think=False, **options):
        if isinstance(delta, TextDelta):
            first_token_time, text = first_token_time or time.monotonic(), text + delta.text
    end_time = time.monotonic()
    return (first_token_time or end_time) - start_time, end_time - (first_token_time or end_time), text


async def main(requests, host, model_name):
    async with aclosing(create_provider(host)) as provider:
        info = next(each for each in await provider.list_chat_models() if each.name == model_name)
        model = ChatModel(provider, info, ModelOptions())
        await model.warm_up([*requests[0]["messages"][:1], {"role": "user", "content": "?"}], (), think=False)
        for request in requests:
            prompt_seconds, reply_seconds, text = await time_request(model, request)
            print(f"prompt {prompt_seconds:5.1f} s, reply {reply_seconds:5.1f} s, {len(text)} characters")


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    asyncio.run(main([*map(json.loads, lines)], *sys.argv[2:]))
