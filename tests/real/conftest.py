"""Tests against a real Ollama, at DESKMATE_TEST_OLLAMA, that has smollm2:135m and all-minilm."""

import os

import pytest

from deskmate.llm.providers.ollama import OllamaProvider


@pytest.fixture
async def ollama():
    if not (host := os.environ.get("DESKMATE_TEST_OLLAMA")):
        pytest.skip("DESKMATE_TEST_OLLAMA names no real Ollama")
    client = OllamaProvider(host)
    yield client
    await client.aclose()
