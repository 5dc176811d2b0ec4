import gc

import pytest
import pytestqt.plugin
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from deskmate.ui import theme
from deskmate.ui.shell.event_loop import QT_ARGUMENTS, create_event_loop
from deskmate.ui.widgets import cancel_tasks, input_guard

# pytest-qt processes events between test phases, when no asyncio loop is running (no opt-out).
# A task that is resumed there never continues. qasync processes the pending events after each phase anyway.
pytestqt.plugin._process_events = lambda: None


def pytest_asyncio_loop_factories(config, item):
    return {"qt": create_event_loop}


def pytest_runtest_setup(item):
    if item.get_closest_marker("hypothesis"):
        gc.unfreeze()  # a window freezes the heap, and Hypothesis then finds no referrer of its own generator


def pytest_runtest_logfinish():
    gc.collect()  # fixture garbage: collected later on a server thread, it would crash Qt


@pytest.fixture(autouse=True)
async def themed(qapp):
    """Every test starts in the light theme, and leaves no task or window behind."""
    theme.apply_theme("light")
    yield
    await cancel_tasks()
    for widget in QApplication.topLevelWidgets():
        if widget.parent() is None:
            widget.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(autouse=True)
def disable_input_guard(monkeypatch):
    """Tests press keys as soon as content appears. test_input_guard.py covers the guard."""
    monkeypatch.setattr(input_guard, "REACTION_SECONDS", 0)


@pytest.fixture
async def windows(themed, db, fake_ollama):
    from deskmate.ui.shell.app import WindowManager

    opened = WindowManager(db)
    yield opened
    if opened.open_windows:
        opened.all_closed.clear()
        opened.close_all()
        await opened.all_closed.wait()
    await cancel_tasks()


@pytest.fixture
async def window(windows, project_root, db):
    """The real window on `project_root`, with the model "test"."""
    from deskmate.storage.settings import Settings
    from tests.ui.helpers import activate_window, wait_until_ready

    Settings(db).set("model", "test")
    opened = await wait_until_ready(windows.open(project_root))
    await activate_window(opened)
    return opened


@pytest.fixture(scope="session")
def qapp_args():
    return QT_ARGUMENTS
