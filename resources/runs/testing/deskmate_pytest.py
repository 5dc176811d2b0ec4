"""A pytest plugin that selects and records tests. PYTEST_PLUGINS loads it, also below `make test`.

PYTEST_DONT_REWRITE, as the server imports this module before pytest starts.
"""

import os
import re

import pytest
from deskmate_python import Recorder, get_project_path

recorder, fork_points = None, {}


def get_test_id(node):
    """A node id is relative to pytest's rootdir, which may not be the project's root."""
    path = str(getattr(node, "path", None) or node.fspath)
    return (get_project_path(path) or path) + "".join(node.nodeid.partition("::")[1:])


def set_fork_point(serve_jobs, has_conftest):
    """Fork as late as possible: just before pytest would import the first project module."""
    fork_points["conftest" if has_conftest else "collection"] = serve_jobs
    os.environ["PYTEST_PLUGINS"] = __name__


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config, args):
    os.environ.pop("PYTEST_PLUGINS", None)  # a pytest that a test starts is not recorded
    if early_config.pluginmanager.hasplugin("pytest_cov"):  # slow, and its threshold fails any selection
        early_config.known_args_namespace.cov_source = []
    if early_config.pluginmanager.hasplugin("xdist"):
        args.append("-n0")
    if "conftest" in fork_points:
        fork_points.pop("conftest")()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection(session):
    global recorder
    config = session.config
    if "collection" in fork_points:
        fork_points.pop("collection")()
        if config.pluginmanager.hasplugin("capturemanager"):  # all forks share its files
            config.pluginmanager.getplugin("capturemanager").read_global_capture()
    recorder = Recorder()
    fail_fast = recorder.options["fail_fast"]
    config.option.continue_on_collection_errors = not fail_fast
    config.option.maxfail = int(fail_fast)
    config.option.tbstyle = "line" if fail_fast else "short"  # "short" parses each source file
    if recorder.selectors:
        paths = dict.fromkeys(selector.partition("::")[0] for selector in recorder.selectors)
        config.args[:] = [os.path.join(os.environ["DESKMATE_ROOT"], path) for path in paths]
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name):
    """Skip the parametrization of functions that are not selected."""
    if not recorder.selectors:
        return None
    test_id = f"{get_test_id(collector)}::{name}"
    is_parent = any(selector.startswith(test_id) for selector in recorder.selectors)
    return None if is_parent or recorder.is_selected(test_id) else []


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if recorder.is_selected(get_test_id(item))]


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    if not isinstance(collector, (pytest.File, pytest.Class)) or os.path.isdir(get_test_id(collector)):
        yield
        return
    recorder.start_test(get_test_id(collector), has_time_limit=False)  # imports may be slow
    report = (yield).get_result()
    if report.failed:
        error = report.call.excinfo.value
        is_wrapper = isinstance(error, collector.CollectError)
        recorder.record_error((is_wrapper and error.__context__) or error)
    recorder.set_status("skipped" if report.skipped else "collected")
    recorder.finish_test()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    recorder.start_test(get_test_id(item))
    outcome = yield
    if outcome.excinfo:
        recorder.record_error(outcome.excinfo[1])
    recorder.finish_test()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if report.failed and call.excinfo and "doctest" not in call.excinfo.type.__module__:
        recorder.record_error(call.excinfo.value)
    elif report.failed:
        message = re.sub(r"(?m)^\d+ (?! *>>>).*\n", "", report.longreprtext)  # drops a doctest's prose
        recorder.set_status("failed", message=message, trace=report.longreprtext)
    elif report.skipped:
        recorder.set_status("skipped")
