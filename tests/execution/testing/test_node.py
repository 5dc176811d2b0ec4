import json
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed.")

SOURCE = """\
exports.add = (a, b) => {
  return a - b;
};
exports.double = (a) => {
  return a * 2;
};
"""
FIXED = {"calc.js": SOURCE.replace("-", "+")}
FILES = {
    "package.json": json.dumps({"scripts": {"test": "node --test --test-reporter=spec test/*.js"}}),
    "calc.js": SOURCE,
    "test/suite.js": """\
const { describe, it } = require("node:test"), assert = require("node:assert"), calc = require("../calc");
describe("calc", () => {
  it("doubles", () => assert.equal(calc.double(2), 4));
  it("adds", () => assert.deepStrictEqual([calc.add(2, 3)], [5]));
  it.skip("later", () => {});
});
""",
    "test/script.js": 'require("node:assert").ok(\n  require("../calc").add(1, 1) === 2\n);\n',
}
DOUBLES, ADDS, LATER = (f"test/suite.js::calc::{name}" for name in ("doubles", "adds", "later"))


async def test_results_have_values_frames_and_coverage(open_tests):
    results = (await open_tests("npm test", FILES).run_tests(coverage=True, timeout_seconds=60)).results
    statuses = {test_id: result.status for test_id, result in results.items()}
    assert statuses == {DOUBLES: "passed", ADDS: "failed", LATER: "skipped", "test/script.js": "failed"}
    assert results[ADDS].message.endswith("actual: [ -1 ]\nexpected: [ 5 ]")
    assert results[ADDS].frames[-1] == ("test/suite.js", 4)
    assert (results[ADDS].covered_lines["calc.js"], results[DOUBLES].covered_lines["calc.js"]) == ({2}, {5})
    assert "add(1, 1) === 2" in results["test/script.js"].message
    assert {2, 5} & results["test/script.js"].covered_lines["calc.js"] == {2}


@pytest.mark.parametrize("test_ids", [[ADDS], ["test/script.js"], [ADDS, "test/script.js"]])
async def test_only_selected_tests_are_reported(open_tests, test_ids):
    tests = open_tests("npm test", FILES)
    candidate = {"calc.js": FIXED["calc.js"].replace("* 2", "* 3")}
    report = await tests.run_tests(candidate, test_ids=test_ids, timeout_seconds=60)
    assert (set(report.results), report.exit_code, report.failures) == (set(test_ids), 0, [])
    report = await tests.run_tests({"calc.js": "\n)"}, test_ids=test_ids, timeout_seconds=60)
    assert "SyntaxError" in report.failures[0].message
    assert ("calc.js", 2) in report.failures[0].frames


async def test_a_looping_test_fails_with_its_frames_and_coverage(open_tests):
    tests = open_tests("npm test", FILES | {"calc.js": SOURCE.replace("return a - b", "while (a) a += b")})
    report = await tests.run_tests(coverage=True, timeout_seconds=60, test_timeout_seconds=1)
    assert {failure.id for failure in report.failures} == {ADDS, "test/script.js"}
    for failure in report.failures:
        assert (failure.timed_out, failure.frames[-1]) == (True, ("calc.js", 2))
        assert 2 in failure.covered_lines["calc.js"]


async def test_code_runs_against_the_candidate(open_tests):
    code = "console.log(require('./calc').add(2, 3))"
    assert (await open_tests(None, FILES).run_code(FIXED, "js", code, timeout_seconds=60)).output == "5"
