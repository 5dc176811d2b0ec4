"""How often the pipeline's first stage ranks the right code first. It needs no model.

    python -m tests.benchmarks.localization [PROJECT...]

requests.jsonl holds model-labelled requests on real libraries, each with the line that it is about.
"""

import asyncio
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import aclosing, closing
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

from deskmate.agent.pipeline.localize import localize
from deskmate.agent.session.services import ProjectServices
from deskmate.assistants.code import assistant
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.syntax.languages import get_file_role
from tests.benchmarks.tasks import projects
from tests.support.fake_ollama import FakeOllama

REQUESTS = Path(__file__).with_name("requests.jsonl")


def classify_miss(request, ranked):
    if not ranked:
        return "without a result"
    if (path := ranked[0].source.path) == request["path"]:
        return "in the right file"
    return f"in another {get_file_role(path)} file"


async def score_project(requests, db, host, scores):
    project = Project(projects.get_project_directory(Path(projects.__file__), requests[0]["project"]))
    async with (
        aclosing(ProjectServices(project, db, host)) as services,
        aclosing(await services.open_conversation(assistant)) as conversation,
    ):
        services.index.pause()
        await services.index.wait_until_current(60)
        turn = SimpleNamespace(
            workspace=conversation.workspace, index=services.index, project=project, attachments=()
        )
        for request in requests:
            ranked = (await localize(turn, request["text"])).ranked
            hits = [
                each.source.path == request["path"] and request["line"] - 1 in each.rows for each in ranked
            ]
            counts = {"requests": 1, "first": any(hits[:1]), "in the top 3": any(hits[:3])}
            counts["file first"] = bool(ranked) and ranked[0].source.path == request["path"]
            if not counts["first"]:
                counts[f"misses {classify_miss(request, ranked)}"] = 1
            for kind in request["kind"], "total":
                scores[kind].update({name: int(count) for name, count in counts.items()})


async def main():
    requests = [json.loads(line) for line in REQUESTS.read_text(encoding="utf-8").splitlines()]
    scores = defaultdict(Counter)
    with closing(Database()) as db, FakeOllama() as server:
        for name, group in groupby(requests, lambda request: request["project"]):
            if name in (sys.argv[1:] or [name]):
                await score_project(list(group), db, server.url, scores)
    for kind, counts in sorted(scores.items()):
        print(f"{kind}: " + ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["DESKMATE_HOME"] = home
        asyncio.run(main())
