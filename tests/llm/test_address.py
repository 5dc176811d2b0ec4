import pytest

from deskmate.llm.errors import ModelError
from deskmate.llm.providers.ollama import OllamaProvider


@pytest.mark.parametrize(
    ("given", "url", "is_local"),
    [
        ("", "http://127.0.0.1:11434", True),
        ("0.0.0.0", "http://127.0.0.1:11434", True),
        ("'0.0.0.0:8080' ", "http://127.0.0.1:8080", True),
        ("::", "http://[::1]:11434", True),
        ("[::]:9", "http://[::1]:9", True),
        ("::1", "http://[::1]:11434", True),
        ("11435", "http://127.0.0.1:11435", True),
        (":11435", "http://127.0.0.1:11435", True),
        ("http://localhost", "http://localhost:80", True),
        ("HTTP://LocalHost:11434/v1/", "http://localhost:11434", True),
        ("192.0.2.7", "http://192.0.2.7:11434", False),
        ("localhost.example", "http://localhost.example:11434", False),
        ("https://box.example/ollama/api", "https://box.example:443/ollama", False),
    ],
)
def test_address_formats(given, url, is_local, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert (OllamaProvider().url, OllamaProvider().is_local) == (url, is_local)
    assert OllamaProvider(url).url == url
    assert OllamaProvider("chosen.example").url == "http://chosen.example:11434"


@pytest.mark.parametrize("given", ["ftp://box", "box:port", "box:99999", "two words", "[::1", "a..b"])
def test_invalid_address_is_rejected(given):
    with pytest.raises(ModelError, match="not an address"):
        OllamaProvider(given)
