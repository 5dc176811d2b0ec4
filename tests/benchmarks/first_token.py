"""Time to first token of a native turn after the warm-up, compared with two direct requests.

One has the same prompt, equally cached; the other has only the question.

python -m tests.benchmarks.first_token HOST MODEL PROJECT
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import aclosing, closing

from deskmate.agent.session.services import ProjectServices
from deskmate.assistants.code import assistant
from deskmate.project.root import Project
from deskmate.storage.database import Database

QUESTIONS = [
    "Without using any tool, say in one sentence what a unit test is good for.",
    "Before we begin, explain briefly how a list differs from a dictionary.",
    "Just from memory, tell me why people keep their source code under version control.",
]


def limit_to_first_token(stream, sent):
    """Ollama buffers a token that may begin a call, so the reply is limited to one."""

    def limited(messages, **options):
        return stream(messages, **options | {"max_tokens": 1, "on_request": sent.append})

    return limited


async def main(host, name, directory):
    with closing(Database()) as db:
        async with aclosing(ProjectServices(Project(directory), db, host)) as services:
            services.dialect_override = "native"
            model = await services.select_model(name)
            turn_times, sent = [], []
            model.stream = limit_to_first_token(model.stream, sent)
            for question in QUESTIONS:
                async with aclosing(await services.open_conversation(assistant)) as conversation:
                    await conversation.warm_up()
                    start = time.perf_counter()
                    await conversation.send(question)
                    turn_times.append(time.perf_counter() - start)
            answer = await services.provider.request_json(
                "POST", "/api/chat", sent[-1] | {"stream": False}, None
            )
            print(f"the whole prompt, with the question: {answer['prompt_eval_count']} tokens")
            system, tools = sent[-1]["messages"][:1], sent[-1]["tools"]
            for label, start in (("the same prompt", system), ("the question alone", [])):
                direct_times = []
                for question in ["?", *QUESTIONS]:
                    start_time = time.perf_counter()
                    await model.warm_up([*start, {"role": "user", "content": question}], start and tools)
                    direct_times.append(time.perf_counter() - start_time)
                turn_time, direct_time = statistics.median(turn_times), statistics.median(direct_times[1:])
                print(f"{turn_time * 1000:.0f} ms; direct, with {label}, {direct_time * 1000:.0f} ms")
                print(f"ratio {turn_time / direct_time:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["DESKMATE_HOME"] = home
        asyncio.run(main(*sys.argv[1:]))
