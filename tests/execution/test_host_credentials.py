import pytest

from deskmate.execution.environment import build_variables


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("host", ["ann:s3cret@127.0.0.1", "https://:s3cret@127.0.0.1"], ids=["bare", "url"])
def test_a_run_does_not_inherit_the_credentials_in_ollama_host(project, monkeypatch, host, everything):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert "s3cret" not in str(build_variables(project, None, network=True, inherit_all=everything))
