import subprocess
import sys

import pytest


@pytest.fixture
def run_program(tmp_path):
    """Write `texts` to disk, run the Python or JavaScript file `main_path` and return its output."""

    def run_program(texts, main_path):
        for path, text in texts.items():
            if text is not None:
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(text, encoding="utf-8")
        command = [sys.executable, "-B"] if main_path.endswith(".py") else ["node"]
        process = subprocess.run([*command, main_path], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, (process.stderr, texts)
        return process.stdout

    return run_program
