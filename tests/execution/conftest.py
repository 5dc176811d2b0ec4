import os
import sys
from pathlib import Path

import pytest

from deskmate.changes.workspace import Workspace
from deskmate.execution import launcher
from deskmate.execution import runner as runner_module
from deskmate.execution.mirror import planner
from deskmate.execution.runner import Runner
from deskmate.execution.sandbox import bubblewrap
from deskmate.execution.spec import CodeRun, RunOptions
from deskmate.storage.sessions import Sessions


class Session:
    """A workspace and its runner."""

    def __init__(self, project, db, session_id=None):
        self.id = session_id or Sessions(db).create(project.root)
        self.workspace = Workspace(project, db, self.id)
        self.runner = Runner(self.workspace, db, self.id)
        self.streamed = []

    async def run(self, code, language="shell", **options):
        return await self.runner.run_code(
            CodeRun(language, code), RunOptions(**options), self.streamed.append
        )

    async def get_output(self, code, language="shell", **options):
        result = await self.run(code, language, **options)
        assert result.exit_code == 0, result.report
        return result.output.strip()

    @property
    def pending(self):
        return {path: state and state.data for path, state in self.workspace.revision.states.items()}


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """A home directory of the test's own, and a PATH with a plain Python rather than a slow shim."""
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(bubblewrap, "_get_user_name", lambda: "")  # the account's home is then HOME too
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture(params=["sandbox", "copy"])
def mode(request, monkeypatch, tmp_path):
    """The real bubblewrap, the same on a system that allows no overlays, or no sandbox."""
    if request.param == "copy":
        monkeypatch.setattr(runner_module, "find_sandbox_problem", lambda: "There is no sandbox.")
    elif problem := bubblewrap.find_sandbox_problem():
        pytest.skip(problem)
    elif request.param == "no-overlay":
        for module in (runner_module, launcher):
            monkeypatch.setattr(module, "supports_overlay", lambda directory: False)
    return request.param


@pytest.fixture
def open_session(project, db, mode):
    opened = []

    def open_one(session_id=None, project=project):
        opened.append(Session(project, db, session_id))
        return opened[-1]

    yield open_one
    for session in opened:
        session.runner.close()


@pytest.fixture
def session(open_session):
    return open_session()


@pytest.fixture
def write(project_root):
    def write_files(files, root=project_root):
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
            if text.startswith("#!"):
                (root / path).chmod(0o755)

    return write_files


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """With "large", every ignored directory counts as too large to mirror like the rest."""
    if request.param == "large":
        monkeypatch.setattr(planner, "MAX_MIRRORED_DIRECTORY", (0, 0))
        monkeypatch.setattr(planner, "MAX_MIRRORED_PACKAGES", (0, 0))
    return request.param
