"""Selects and records the tests of any runner that is built on unittest, such as Django's."""

import re
import sys
import types
import unittest

from deskmate_python import Recorder, exit_process, get_project_path, run_program


def get_test_id(test):
    """Return `path::Class::method`, or the path of a module that failed to import or to set up."""
    if isinstance(test, unittest.loader._FailedTest):
        suffix = test._testMethodName.replace(".", "/")
        paths = filter(None, map(get_project_path, re.findall(r'File "(.+)", line', str(test._exception))))
        return next((path for path in paths if f"{suffix}." in path or f"{suffix}/" in path), suffix + ".py")
    names = re.sub(r"^\w+ \((.*)\)$", r"\1", test.id()).split(".")  # as in `setUpClass (module.Class)`
    for index in range(len(names), 0, -1):
        path = get_project_path(getattr(sys.modules.get(".".join(names[:index])), "__file__", None) or "")
        if path:
            return "::".join([path, *names[index:]])
    return test.id()


def install_hooks():
    recorder, outer_results = Recorder(), []

    def add_hook(method_name, hook):
        original = getattr(unittest.TestResult, method_name)

        def method(result, test, *arguments):
            if result in outer_results:  # not a TestResult that a test creates
                is_outside_test = method_name.startswith("add") and not recorder.record
                if is_outside_test:
                    recorder.start_test(get_test_id(test))
                hook(test, *arguments)
                if is_outside_test:
                    recorder.finish_test()
            return original(result, test, *arguments)

        setattr(unittest.TestResult, method_name, method)

    def is_selected(test):
        if isinstance(test, unittest.TestSuite):
            return True
        test_id = get_test_id(test)
        is_parent = any(selector.startswith(f"{test_id}::") for selector in recorder.selectors)
        return is_parent or recorder.is_selected(test_id)

    def run_suite(suite, result, *arguments, run=unittest.TestSuite.run):
        if not recorder.record:
            outer_results[:] = [result]
            result.failfast = recorder.options["fail_fast"]
            suite._tests = list(filter(is_selected, suite._tests))
        return run(suite, result, *arguments)

    def record_error(test, error):
        if isinstance(test, unittest.loader._FailedTest):  # its message is a formatted traceback
            recorder.set_status("failed", message=str(error[1]).strip().split("\n")[-1], trace=str(error[1]))
        elif error:
            recorder.record_error(error[1])

    unittest.TestSuite.run = run_suite
    add_hook("startTest", lambda test: recorder.start_test(get_test_id(test)))
    add_hook("stopTest", lambda test: recorder.finish_test())
    add_hook("addError", record_error)
    add_hook("addFailure", record_error)
    add_hook("addSubTest", lambda test, subtest, error: record_error(test, error))
    add_hook("addSkip", lambda test, reason: recorder.set_status("skipped"))
    add_hook("addExpectedFailure", lambda test, error: recorder.set_status("skipped"))
    add_hook("addUnexpectedSuccess", lambda test: recorder.set_status("failed", message="Unexpected success"))


def warm_up():
    """unittest imports many modules only to parse its arguments and to format a failure."""
    import unittest.mock

    module = types.ModuleType("warm_up")
    module.case = unittest.TestSuite(
        [unittest.FunctionTestCase(lambda: unittest.TestCase().assertEqual([1], [2]))]
    )
    unittest.main(module, "case", ["unittest"], exit=False)


def run_tests(arguments):
    install_hooks()
    exit_process(run_program(arguments))


if __name__ == "__main__":
    run_tests(sys.argv[1:])
