"""Speed of the project search in its real panel, against ripgrep alone on the same files.

    python -m tests.benchmarks.text_search [--files 100000] [--git] [--directory DIRECTORY]

The files are 40-line pieces of Python's standard library. `--directory` keeps them for the next run.
"""

import argparse
import asyncio
import statistics
import subprocess
import sysconfig
import tempfile
import time
from itertools import batched, cycle
from pathlib import Path

from deskmate.project.root import Project
from deskmate.search.text.ripgrep import find_ripgrep
from deskmate.ui.explorer.search_panel import SearchPanel
from tests.benchmarks.measure import StallMeter, run_benchmark

QUERIES = [
    ("no_such_identifier", False),
    ("getaddrinfo", False),
    ("raise OSError", False),
    (r"def \w+_header\(", True),
    (r"\b\d{4}-\d\d-\d\d\b", True),
    ("self", False),
    (r"(\w+\s?)+;$", True),
]
REPEAT_COUNT = 3


def generate_files(root, file_count):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("**/*.py"))
    pieces = [
        b"".join(lines)
        for source in sources
        if "site-packages" not in source.parts
        for lines in batched(source.read_bytes().splitlines(keepends=True), 40, strict=False)
    ]
    for index, piece in zip(range(file_count), cycle(pieces), strict=False):
        directory = root / f"package{index // 2500}" / f"module{index // 50}"
        if index % 50 == 0:
            directory.mkdir(parents=True)
        (directory / f"file{index}.py").write_bytes(piece)


def time_ripgrep(root, pattern, is_regex):
    command = [
        find_ripgrep(),
        "--no-config",
        "--hidden",
        "-g!.git",
        "-in",
        *["-F"] * (not is_regex),
        pattern,
        ".",
    ]
    start = time.perf_counter()
    subprocess.run(command, cwd=root, capture_output=True)
    return (time.perf_counter() - start) * 1000


async def time_panel(panel):
    """Return the milliseconds until the first row and until the end, and the longest stall."""
    times = []
    connection = panel.results.model().rowsInserted.connect(
        lambda: times or times.append(time.perf_counter())
    )
    async with StallMeter() as stall:
        start = time.perf_counter()
        panel.search_now()
        await panel.search_task.wait_finished()
        end = time.perf_counter()
    panel.disconnect(connection)
    return ((times or [end])[0] - start) * 1000, (end - start) * 1000, stall.wall_ms, stall.cpu_ms


async def measure_queries(root):
    panel = SearchPanel(Project(root), lambda: None)
    panel.resize(240, 760)
    panel.show()
    time_ripgrep(root, "warm", False)
    print("query | matches | first ms | all ms | ripgrep ms | ratio | stall ms (CPU)")
    for pattern, is_regex in QUERIES:
        panel.regex.setChecked(is_regex)
        panel.pattern.setText(pattern)
        panel.search_task.cancel()
        await asyncio.sleep(0.05)
        runs, baselines = [], []
        for _ in range(REPEAT_COUNT):
            runs.append(await time_panel(panel))
            baselines.append(time_ripgrep(root, pattern, is_regex))
        firsts, totals, stalls, cpu_stalls = zip(*runs, strict=True)
        first, total, baseline = map(statistics.median, (firsts, totals, baselines))
        print(
            f"{pattern} | {panel.results.match_count} | {first:.0f} | {total:.0f} | {baseline:.0f} | "
            f"{total / baseline:.2f} | {max(stalls):.0f} ({max(cpu_stalls):.0f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--git", action="store_true", help="track the files in a git repository")
    parser.add_argument("--directory", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = args.directory or Path(scratch, "project")
        if not root.exists():
            generate_files(root, args.files)
        if args.git and not (root / ".git").exists():
            subprocess.run(["git", "init", "-q"], cwd=root, check=True)
            subprocess.run(["git", "add", "--intent-to-add", "."], cwd=root, check=True)
        run_benchmark(lambda: measure_queries(root))


if __name__ == "__main__":
    main()
