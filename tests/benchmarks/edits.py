"""Score the edit tools: python -m tests.benchmarks.edits [CASES.jsonl...] [--repository PATH]...

Each line of CASES is a JSON object with `id`, `kind`, `path`, `before_b64`, `old`, `new`, `after_b64` (null
when the edit must be refused) and `may_refuse`. With --repository, the commits of a git repository are
replayed instead: each hunk as an edit, and each added or modified file as a write. Exits with 1 after any
wrong write.
"""

import argparse
import json
import time
from base64 import b64decode
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from deskmate.changes.matching.edit import compute_edit
from deskmate.errors import DeskmateError
from tests.benchmarks.edit_replay import Case, generate_commit_cases


def read_cases(path):
    for case in map(json.loads, path.read_bytes().splitlines()):
        run = partial(compute_edit, case["path"], b64decode(case["before_b64"]), case["old"], case["new"])
        expected = None if case["after_b64"] is None else b64decode(case["after_b64"])
        yield Case(f"{path.name}:{case['id']}", case["kind"], run, expected, case["may_refuse"])


def score_case(case):
    try:
        actual = case.run().data
    except DeskmateError:
        return "right" if case.expected is None or case.may_refuse else "missed"
    return "right" if actual == case.expected else "wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--repository", action="append", default=[], type=Path)
    parser.add_argument("--commits", type=int, default=500, help="number of newest commits to replay")
    arguments = parser.parse_args()
    sources = [*map(read_cases, arguments.cases)]
    sources += [generate_commit_cases(path, arguments.commits) for path in arguments.repository]
    totals, kinds, failures, durations = Counter(), Counter(), defaultdict(list), []
    for case in (case for source in sources for case in source):
        start_time = time.process_time()
        verdict = score_case(case)
        durations.append(time.process_time() - start_time)
        totals[verdict] += 1
        kinds[case.kind] += 1
        if verdict != "right":
            failures[verdict, case.kind].append(case.name)
    if not (count := totals.total()):
        parser.error("no cases: pass CASES.jsonl or --repository")
    for (verdict, kind), names in sorted(failures.items()):
        print(f"{verdict} {kind}: {len(names)} of {kinds[kind]} ({', '.join(names[:5])})")
    print(
        f"{totals['right']} of {count} right ({totals['right'] / count:.2%}), {totals['missed']} missed, "
        f"{totals['wrong']} wrong writes; median {sorted(durations)[count // 2] * 1000:.1f} ms of CPU an edit"
    )
    return bool(totals["wrong"])


if __name__ == "__main__":
    raise SystemExit(main())
