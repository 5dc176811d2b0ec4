import pytest

from deskmate.execution.testing import session as session_module

SOURCE = """\
def add(a, b):
    return a - b
def double(a):
    return a * 2
"""
FIXED = {"calc.py": SOURCE.replace("-", "+")}
LOOP = {"calc.py": SOURCE.replace("return a - b", "while a: a += b")}
TESTS = """\
import unittest
import calc
class TestCalc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
    def test_double(self):
        for number in (0, 2):
            with self.subTest(number):
                self.assertEqual(calc.double(number), number + number)
    @unittest.skip("later")
    def test_later(self):
        pass
"""
ADD, DOUBLE, LATER = (f"test_calc.py::TestCalc::test_{name}" for name in ("add", "double", "later"))


@pytest.fixture(params=["python -m pytest", "python -m unittest"])
def tests(request, open_tests):
    return open_tests(request.param, {"calc.py": SOURCE, "test_calc.py": TESTS})


def get_statuses(report):
    return {test_id: result.status for test_id, result in report.results.items()}


async def test_results_have_values_frames_and_coverage(tests):
    report = await tests.run_tests(coverage=True, timeout_seconds=60)
    assert get_statuses(report) == {ADD: "failed", DOUBLE: "passed", LATER: "skipped"}
    failure = report.results[ADD]
    assert (report.exit_code, failure.path, failure.frames) == (1, "test_calc.py", (("test_calc.py", 5),))
    assert "-1 != 5" in failure.message
    assert (failure.covered_lines["calc.py"], report.results[DOUBLE].covered_lines["calc.py"]) == ({2}, {4})


async def test_same_size_candidates_never_run_stale_bytecode(tests, project_root):
    for candidate, status in [({}, "failed"), (FIXED, "passed")] * 2 + [({}, "failed")]:
        report = await tests.run_tests(candidate, test_ids=[ADD], fail_fast=True, timeout_seconds=60)
        assert get_statuses(report) == {ADD: status}
    assert sorted(path.name for path in project_root.iterdir()) == ["calc.py", "test_calc.py"]
    assert (project_root / "calc.py").read_text() == SOURCE


async def test_failed_subtests_imports_exits_and_missing_tests_are_failures(tests):
    async def get_failures(source, **options):
        report = await tests.run_tests({"calc.py": source}, timeout_seconds=60, **options)
        return {failure.id: failure for failure in report.failures}

    assert list(await get_failures(FIXED["calc.py"].replace("* 2", "* 3"))) == [DOUBLE]
    failure = (await get_failures("x = 1\ndef add(:\n"))["test_calc.py"]
    assert "SyntaxError" in failure.message and failure.frames[-1] == ("calc.py", 2)
    assert await get_failures(None, test_ids=[ADD])
    assert list(await get_failures("import os\ndef add(a, b): os._exit(0)")) == [ADD]
    assert await get_failures(FIXED["calc.py"], test_ids=[ADD, f"{ADD}_missing"])


async def test_a_looping_test_fails_with_its_frames_and_the_others_still_run(tests, write):
    write(LOOP)
    report = await tests.run_tests(coverage=True, timeout_seconds=60, test_timeout_seconds=0.3)
    assert get_statuses(report) == {ADD: "failed", DOUBLE: "passed", LATER: "skipped"}
    failure = report.results[ADD]
    assert (failure.timed_out, failure.frames) == (True, (("test_calc.py", 5), ("calc.py", 2)))
    assert failure.covered_lines["calc.py"] == {2}


async def test_a_candidate_is_killed_at_the_time_and_memory_limits(open_tests, monkeypatch):
    monkeypatch.setattr(session_module, "MIN_CANDIDATE_MEMORY_BYTES", 0)
    tests = open_tests("python -m unittest", {"calc.py": SOURCE, "test_calc.py": TESTS})
    await tests.run_tests(timeout_seconds=60)
    report = await tests.run_tests(LOOP, timeout_seconds=0.2)
    assert (report.timed_out, report.exit_code, bool(report.failures)) == (True, None, True)
    allocation = "import time\ndef add(a, b):\n    data = b'x' * 200_000_000\n    time.sleep(600)\n"
    report = await tests.run_tests({"calc.py": allocation}, timeout_seconds=60)
    assert "memory limit" in report.results[ADD].message
    assert not (await tests.run_tests(FIXED, timeout_seconds=60)).failures


async def test_pytest_reports_compared_values_and_selects_one_parameter(open_tests):
    source = (
        "import pytest\n@pytest.mark.parametrize('s', ['a b', 'c::d'])\ndef test_len(s): assert len(s) == 3"
    )
    tests = open_tests("pytest tests", {"tests/test_a.py": source, "tests/test_b.py": "import missing"})
    report = await tests.run_tests(timeout_seconds=60)
    test_id = "tests/test_a.py::test_len[c::d]"
    assert [failure.id for failure in report.failures] == ["tests/test_b.py", test_id]
    assert "assert 4 == 3" in report.results[test_id].message
    assert list((await tests.run_tests(test_ids=[test_id], timeout_seconds=60)).results) == [test_id]
    report = await tests.run_tests({"tests/test_b.py": "def test_b(): pass"}, timeout_seconds=60)
    assert report.get_status("tests/test_b.py") == "passed"


@pytest.mark.parametrize("files", [{}, {"conftest.py": "import calc"}])
async def test_a_candidate_replaces_modules_and_settings_that_pytest_loads_early(open_tests, files):
    tests = open_tests("pytest", {"calc.py": SOURCE, "test_calc.py": TESTS, **files})
    assert (await tests.run_tests(FIXED, timeout_seconds=60)).get_status(ADD) == "passed"
    candidate = {"calc.py": "'>>> 1 + 1\\n3'", "pytest.ini": "[pytest]\naddopts = --doctest-modules calc.py"}
    (failure,) = (await tests.run_tests(candidate, timeout_seconds=60)).failures
    assert "Expected:\n    3\nGot:\n    2" in failure.message


async def test_pytest_below_another_command_has_per_test_results(open_tests):
    tests = open_tests("true && python -m pytest", {"calc.py": SOURCE, "test_calc.py": TESTS})
    assert [failure.id for failure in (await tests.run_tests(timeout_seconds=60)).failures] == [ADD]


async def test_a_project_module_is_not_hidden_by_a_preloaded_one(open_tests):
    tests = open_tests("python -m pytest", {"calc.py": FIXED["calc.py"], "test_calc.py": TESTS})
    report = await tests.run_tests({"json.py": "raise SystemExit('shadowed')"}, timeout_seconds=60)
    assert "shadowed" in report.failures[0].message


async def test_code_runs_against_the_candidate(tests):
    code = "import calc\nassert calc.add(2, 3) == 5, 'wrong sum'\nprint('right')"
    assert (await tests.run_code(FIXED, "python", code, timeout_seconds=60)).output == "right"
    (failure,) = (await tests.run_code({}, "python", code, timeout_seconds=60)).failures
    assert failure.message.endswith("AssertionError: wrong sum")
