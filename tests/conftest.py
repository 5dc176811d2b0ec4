import asyncio
import os

import pytest

from deskmate.project.root import Project
from deskmate.storage.database import Database

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_asyncio_loop_factories(config, item):
    """The core is tested on the loop that `deskmate run` uses; tests/ui has Qt's."""
    return {"asyncio": asyncio.new_event_loop}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DESKMATE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DESKMATE_OLLAMA", "")  # no test starts the machine's own Ollama
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def project_root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def project(project_root):
    return Project(project_root)


@pytest.fixture
def db():
    database = Database()
    yield database
    database.close()


@pytest.fixture
def workspace(project, db):
    from deskmate.changes.workspace import Workspace
    from deskmate.storage.sessions import Sessions

    return Workspace(project, db, Sessions(db).create(project.root))


@pytest.fixture
def fake_ollama(monkeypatch):
    from tests.support.fake_ollama import FakeOllama

    with FakeOllama() as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture
async def services(project, db, fake_ollama):
    from deskmate.agent.session.services import ProjectServices

    opened = ProjectServices(project, db, host=fake_ollama.url)
    await opened.select_model("test")
    yield opened
    await opened.aclose()


@pytest.fixture
async def conversation(services):
    from deskmate.assistants.code import assistant

    return await services.open_conversation(assistant)
