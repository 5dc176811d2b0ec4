"""How well and how fast search works, on Django's source distribution (fetched once with pip).

    python -m tests.benchmarks.search                    50 model-labelled questions, by keywords
    python -m tests.benchmarks.search --host HOST        and again with that Ollama's embedding model
    python -m tests.benchmarks.search --files 100000     speed, on that many files cut from Django's code

A question counts if a labelled file is among the first three files of the results.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

from platformdirs import user_cache_path

from deskmate.changes.workspace import Workspace
from deskmate.directories import get_project_data
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.project.root import Project
from deskmate.search.project_index import ProjectIndex
from deskmate.search.project_summary import summarize_project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from tests.benchmarks.measure import StallMeter, run_benchmark

VERSION = "5.1.4"
KEYWORDS = [
    "password", "get_user_model", "QuerySet.filter", "self", "return self", "import django", "csrf token",
    "def get_queryset", "raise ValueError", "migration autodetector", "time zone", "HttpResponse",
]  # fmt: skip


def get_django():
    cache = user_cache_path("deskmate-benchmarks", ensure_exists=True)
    if not (cache / f"Django-{VERSION}").is_dir():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "django"]
        subprocess.run([*pip, f"Django=={VERSION}"], cwd=cache, check=True)
        shutil.unpack_archive(cache / f"Django-{VERSION}.tar.gz", cache)
    return cache / f"Django-{VERSION}"


def load_questions():
    lines = Path(__file__).with_name("search_questions.jsonl").read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


@asynccontextmanager
async def build_index(directory, host):
    with closing(Database()) as db:
        project, ollama = Project(directory), OllamaProvider(host)
        workspace = Workspace(project, db, Sessions(db).create(project.root))
        index = ProjectIndex(project, ollama, db)
        began, before = time.perf_counter(), os.times()
        async with StallMeter() as stall:
            assert await index.wait_until_current(3600)
        seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        megabytes = sum(file.stat().st_size for file in get_project_data(project.root).iterdir()) >> 20
        count = sum(1 for _ in project.walk())
        print(f"{count} files indexed in {seconds:.0f} s ({cpu:.0f} s of CPU), {megabytes} MB; {stall}")
        index.pause()  # searches happen in a turn, whose scan starts before the model calls a tool
        assert await index.wait_until_current(3600)
        yield index, workspace
        began = time.perf_counter()
        await index.aclose()
        print(f"closed in {(time.perf_counter() - began) * 1000:.0f} ms")
        await ollama.aclose()


async def time_queries(label, index, workspace, queries):
    results, wall, cpu = [], [], []
    for query in queries:
        began = time.perf_counter(), time.process_time()
        results.append(await index.search(query, workspace))
        wall.append((time.perf_counter() - began[0]) * 1000)
        cpu.append((time.process_time() - began[1]) * 1000)
    print(
        f"{label}: median {statistics.median(wall):.0f} ms, worst {max(wall):.0f} ms "
        f"(CPU {statistics.median(cpu):.0f} and {max(cpu):.0f} ms)"
    )
    return results


async def answer_questions(label, index, workspace):
    cases, first, top_three = load_questions(), 0, 0
    answers = await time_queries(label, index, workspace, [case["question"] for case in cases])
    for case, results in zip(cases, answers, strict=True):
        right = [path in case["files"] for path in dict.fromkeys(hit.path for hit in results.hits)]
        first, top_three = first + any(right[:1]), top_three + any(right[:3])
        if not any(right[:3]):
            print(f"  missed: {case['question']}")
    print(f"  of {len(cases)}: first for {first}, in the top 3 for {top_three}")


async def measure_quality(host):
    async with build_index(get_django(), host) as (index, workspace):
        await answer_questions("keywords", index, workspace)
        if host:
            began = time.perf_counter()
            await index.embeddings.embed_missing()
            print(f"embedded in {time.perf_counter() - began:.0f} s")
            await answer_questions("keywords and embeddings", index, workspace)


def create_files(directory, count):
    """Files of 30 consecutive lines each, so that words are as common as in real code."""
    chance = random.Random(1)
    sources = [(path.stem, path.read_bytes().splitlines(True)) for path in sorted(get_django().rglob("*.py"))]
    drawn = chance.choices(sources, [len(lines) for _, lines in sources], k=count)
    for number, (stem, lines) in enumerate(drawn):
        file = directory / f"part{number // 2500}/group{number // 50}/{stem.removeprefix('test')}{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        starts = [n for n, line in enumerate(lines) if line.lstrip().startswith((b"def ", b"class "))]
        file.write_bytes(b"".join(lines[chance.choice([0, *starts]) :][:30]))


async def measure_speed(count):
    with tempfile.TemporaryDirectory() as folder:
        create_files(Path(folder), count)
        async with build_index(folder, None) as (index, workspace):
            await time_queries("keyword queries", index, workspace, KEYWORDS)
            await time_queries("questions", index, workspace, [case["question"] for case in load_questions()])
            Path(folder, "fresh.py").write_text("def just_saved_zyzzyva(): ...\n")
            (results,) = await time_queries("a file saved just now", index, workspace, ["just_saved_zyzzyva"])
            print(f"  first hit: {results.hits[0].path}, partial: {results.partial}")
            began = time.perf_counter()
            summarize_project(workspace)
            print(f"overview in {(time.perf_counter() - began) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--host")
    parser.add_argument("--files", type=int)
    args = parser.parse_args()
    run_benchmark(lambda: measure_speed(args.files) if args.files else measure_quality(args.host))


if __name__ == "__main__":
    main()
