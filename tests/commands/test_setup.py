import io
import os
import pty
import subprocess
import sys

import pytest

from deskmate.cli import main
from deskmate.storage.settings import Settings
from tests.support.fake_hub import make_gguf_model, make_safetensors_model
from tests.support.setup_fixtures import hub, no_ollama
from tests.support.stopped_ollama import write_program

__all__ = ["hub", "no_ollama"]


@pytest.fixture
def type_lines(monkeypatch):
    def type_lines(*lines):
        monkeypatch.setattr("deskmate.commands.setup.is_interactive", lambda: True)
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))

    return type_lines


def test_yes_installs_ollama_and_a_model(no_ollama, db, capsys):
    assert main(["setup", "--yes"]) == 0
    assert Settings(db).get("model") == "qwen3.5:9b"
    captured = capsys.readouterr()
    assert captured.out == ""
    assert "Download qwen3.5:9b (6.6 GB)" in captured.err
    assert "about 25 MB" in captured.err


def test_ollama_is_not_downloaded_without_consent(no_ollama, capsys):
    assert main(["setup"]) == 1
    assert no_ollama == []
    assert "--yes" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["new", "qwen3.5:4b", "maker/model"])
def test_a_model_is_not_downloaded_without_consent(fake_ollama, hub, capsys, name):
    hub.repositories["maker/model"] = make_safetensors_model()
    assert main(["setup", "--model", name]) == 1
    assert "--yes" in capsys.readouterr().err
    assert "/api/pull" not in [path for _, path, _ in fake_ollama.log]
    assert hub.downloads == []


@pytest.mark.parametrize("answers", [["new", "n"], ["new"]])
def test_refusal_or_end_of_input_installs_nothing(fake_ollama, type_lines, capsys, answers):
    fake_ollama.library["new"], fake_ollama.hold_pulls = 2_500_000_000, True
    type_lines(*answers)
    assert main(["setup"]) == 1
    assert "Download new (2.5 GB)" in capsys.readouterr().err
    assert "new" not in fake_ollama.models


def test_an_installed_model_is_chosen_by_number(fake_ollama, type_lines, db):
    type_lines("2")
    assert main(["setup"]) == 0
    assert Settings(db).get("model") == "tiny"


def test_local_embedding_model_needs_no_consent_and_is_not_selected(fake_ollama, tmp_path, db, capsys):
    (tmp_path / "mine.gguf").write_bytes(make_gguf_model())
    fake_ollama.library["all-minilm"] = 1000
    assert main(["setup", "--model", str(tmp_path / "mine.gguf")]) == 0
    assert main(["setup", "--model", "all-minilm", "--yes"]) == 0
    assert Settings(db).get("model") == "mine"
    assert "guided dialect" in capsys.readouterr().err


def test_fallback_replaces_a_suggestion_but_not_a_named_model(fake_ollama, hub, db, capsys):
    fake_ollama.models.clear()
    hub.repositories["HuggingFaceTB/SmolLM2-1.7B-Instruct"] = make_safetensors_model()
    assert main(["setup", "--yes", "--model", "qwen3.5:4b"]) == 1
    assert "has no model qwen3.5:4b" in capsys.readouterr().err
    assert main(["setup", "--yes"]) == 0
    assert Settings(db).get("model") == "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def test_run_offers_setup_on_a_terminal_and_then_answers(no_ollama, home, project_root):
    write_program(home / "ollama/bin", empty=True)
    master_fd, terminal = pty.openpty()
    os.write(master_fd, b"\n\n")  # the recommended model, and yes
    command = [sys.executable, "-c", "import sys, deskmate.cli; sys.exit(deskmate.cli.main())", "run", "Hi"]
    done = subprocess.run(command, cwd=project_root, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE)
    shown = os.read(master_fd, 65536).decode()
    os.close(master_fd)
    os.close(terminal)
    assert (done.returncode, done.stdout) == (0, b"Hello from a started Ollama.\n"), shown
    assert "] Downloading: " in shown


@pytest.mark.parametrize("version", ["0.24.0", "0.40.0"])
def test_gguf_fallback_replaces_an_unavailable_default(fake_ollama, hub, db, version):
    repository = "HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF"
    fake_ollama.version, fake_ollama.models = version, {}
    fake_ollama.library[f"hf.co/{repository}:latest"] = 1000
    hub.repositories[repository] = {"smollm2-1.7b-instruct-q4_k_m.gguf": make_gguf_model()}
    assert main(["setup", "--yes"]) == 0
    assert Settings(db).get("model") == f"hf.co/{repository}:latest"


def test_safetensors_are_not_offered_on_a_server_that_cannot_convert(fake_ollama, hub, capsys):
    fake_ollama.version, fake_ollama.models = "0.40.0", {}
    hub.repositories["HuggingFaceTB/SmolLM2-1.7B-Instruct"] = make_safetensors_model()
    assert main(["setup", "--yes"]) == 1
    assert main(["setup", "--model", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]) == 1
    assert "Download HuggingFaceTB" not in capsys.readouterr().err
    assert hub.downloads == []
