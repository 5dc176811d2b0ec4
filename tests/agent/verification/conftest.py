import sys

import pytest

from tests.support.verification import FILES


@pytest.fixture
def library(project_root, services):
    """A project with one failing test, and an environment that has pytest."""
    for path, text in FILES.items():
        (project_root / path).write_text(text)
    services.project_settings.set("environment", sys.prefix)
