import os
import sys
from pathlib import Path

import pytest

from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.testing.session import TestSession


@pytest.fixture
def mode():
    if problem := find_sandbox_problem():
        pytest.skip(problem)
    return "sandbox"


@pytest.fixture
async def open_tests(session, write, tmp_path, monkeypatch):
    """Write `files`, and return a TestSession whose Python environment has pytest and no plugin."""
    prefix = tmp_path / "environment"
    packages = prefix / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    packages.mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python").symlink_to(python := os.path.realpath(sys.executable))
    (prefix / "pyvenv.cfg").write_text(f"home = {Path(python).parent}\n")
    installed = Path(pytest.__file__).parents[1]
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py"):
        (packages / name).symlink_to(installed / name)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{installed}")  # exposes the link targets
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    opened = []

    def open_test_session(command, files):
        write(files)
        opened.append(TestSession(session.runner, command))
        return opened[-1]

    yield open_test_session
    for tests in opened:
        await tests.aclose()
