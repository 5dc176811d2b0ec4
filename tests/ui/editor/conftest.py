import pytest

from deskmate.ui.editor.features.file_commands import FileCommands
from deskmate.ui.editor.file_viewer import FileViewer
from tests.ui.helpers import activate_window


@pytest.fixture
async def viewer(project, db):
    widget = FileViewer(project, db)
    FileCommands(widget)
    widget.resize(600, 400)
    widget.show()
    await activate_window(widget)
    return widget
