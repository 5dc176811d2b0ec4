import re

import pytest

from deskmate.cli import main
from tests.support.setup_fixtures import no_ollama

__all__ = ["no_ollama"]


@pytest.fixture
def doctor(capsys):
    def doctor():
        code = main(["doctor"])
        return code, re.sub(" +", " ", capsys.readouterr().out)

    return doctor


def test_working_installation_passes(fake_ollama, doctor, monkeypatch, home):
    monkeypatch.setattr("deskmate.commands.doctor.find_sandbox_problem", lambda: None)
    code, report = doctor()
    assert code == 0, report
    assert f"ok Ollama 0.24.0 at {fake_ollama.url}" in report
    assert "tiny: 500 MB, 8,192 tokens, guided dialect" in report
    assert f"ok Data folder {home}" in report


def test_each_missing_dependency_gets_a_fix(no_ollama, doctor, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")
    code, report = doctor()
    assert code == 1
    assert re.search("problem Ollama .*deskmate setup", report)
    assert re.search("problem Sandbox .*Install the package bubblewrap", report)
    assert re.search("problem Qt .*Check the display", report)


def test_unusable_data_directory_does_not_skip_other_checks(fake_ollama, doctor, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DESKMATE_HOME", str(tmp_path / "file"))
    fake_ollama.models.clear()
    fake_ollama.version = "0.9.0"
    code, report = doctor()
    assert code == 1
    assert re.search("problem Data folder .*DESKMATE_HOME", report)
    assert "Update Ollama" in report
    assert "No chat model" in report
