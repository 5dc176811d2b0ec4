import pytest

from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.search import project_index as index_module
from deskmate.search.project_index import ProjectIndex


@pytest.fixture
def write(project_root):
    def write(files):
        for path, content in files.items():
            (project_root / path).parent.mkdir(parents=True, exist_ok=True)
            (project_root / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
async def ollama(fake_ollama):
    client = OllamaProvider(fake_ollama.url)
    yield client
    await client.aclose()


@pytest.fixture
async def open_index(project, ollama, db, monkeypatch):
    # On a loaded machine, a search must not give up on the scan.
    monkeypatch.setattr(index_module, "SCAN_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(index_module, "GREP_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(index_module, "EMBED_TIMEOUT_SECONDS", 60)
    opened = []

    def open_index():
        opened.append(ProjectIndex(project, ollama, db))
        return opened[-1]

    yield open_index
    for index in opened:
        await index.aclose()


@pytest.fixture
def index(open_index):
    return open_index()


@pytest.fixture
def search(index, workspace):
    """Searches, and gives "path" or "path:name" for each hit."""

    async def search(query, **filters):
        hits = (await index.search(query, workspace, **filters)).hits
        return [f"{hit.path}:{hit.qualified_name}".rstrip(":") for hit in hits]

    return search
