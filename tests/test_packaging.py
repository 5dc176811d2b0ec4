"""The start scripts, run in a copy of the checkout. pip and the system package tools are mocks."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BASE_PYTHON = os.path.realpath(sys._base_executable)
VERSION = (ROOT / ".python-version").read_text().strip()
TOOLS = "bash", "cat", "cksum", "dirname", "grep", "readlink", "rm", "touch"
MOCK_PIP = """
import pathlib, sys
with open("pip.log", "a") as log:
    print(*sys.argv[1:], file=log)
program = pathlib.Path(".venv/bin/deskmate")
program.write_text('#!/bin/sh\\necho started "$@"\\n')
program.chmod(0o755)
"""
# Creates a real virtual environment, but with the mock pip.
MOCK_VENV = f"""
import os, pathlib, sys
sys.path.remove(os.getcwd())
import venv
venv.create(".venv", symlinks=True)
packages = pathlib.Path(".venv/lib/python{VERSION}/site-packages")
(packages / "pip").mkdir()
(packages / "pip/__main__.py").write_text({MOCK_PIP!r})
(packages / "deskmate/commands").mkdir(parents=True)
(packages / "deskmate/commands/sandbox_setup.py").write_text("print('offered')")
"""


def write_script(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)


def link_python(path):
    write_script(path, f'exec "{BASE_PYTHON}" "$@"')


@pytest.fixture
def checkout(tmp_path):
    directory = tmp_path / "my checkout"
    shutil.copytree(ROOT / "packaging", directory / "packaging")
    for name in ".python-version", "pyproject.toml":
        shutil.copy(ROOT / name, directory)
    (directory / "desktop").mkdir()
    (directory / "venv.py").write_text(MOCK_VENV)
    write_script(tmp_path / "bin/uname", "echo Other")  # skips the system packages
    link_python(tmp_path / "bin/python3")
    for name in TOOLS:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return directory


def run_script(checkout, *arguments, terminal=None, **variables):
    return subprocess.run(
        [checkout / "packaging/run.sh", *arguments],
        cwd=checkout.parent,
        env={"PATH": str(checkout.parent / "bin"), "HOME": str(checkout.parent), **variables},
        stdin=terminal or subprocess.DEVNULL,
        stderr=terminal or subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_first_start_installs_wheels_and_second_start_installs_nothing(checkout):
    assert run_script(checkout, "doctor").stdout == "started doctor\n"
    result = run_script(checkout)
    assert (result.stdout, result.stderr) == ("started\n", "")
    [pip_call] = (checkout / "pip.log").read_text().splitlines()
    assert "--only-binary :all:" in pip_call


@pytest.mark.parametrize("defect", ["old Python", "dangling link", "no pip", "moved"])
def test_unusable_venv_is_replaced(checkout, defect):
    run_script(checkout)
    python = checkout / ".venv/bin/python"
    if defect == "old Python":
        write_script(python, f'exec "{BASE_PYTHON}" -c "import sys; sys.version_info = (3, 11)\n$3"')
    elif defect == "dangling link":
        python.unlink()
        python.symlink_to("missing")
    elif defect == "no pip":
        shutil.rmtree(checkout / f".venv/lib/python{VERSION}/site-packages/pip")
    else:
        checkout = checkout.rename(checkout.with_name("renamed"))
    result = run_script(checkout)
    assert "Replacing .venv" in result.stderr
    assert result.stdout == "started\n"


@pytest.mark.parametrize(
    "directory", [f".pyenv/versions/{VERSION}.1", f".local/share/uv/python/cpython-{VERSION}.1-linux-gnu"]
)
def test_python_from_pyenv_or_uv_is_found_behind_a_failing_shim(checkout, tmp_path, directory):
    for name in "python3", f"python{VERSION}":
        write_script(tmp_path / "bin" / name, "exit 127")
    link_python(tmp_path / directory / "bin/python3")
    assert run_script(checkout).stdout == "started\n"


def test_missing_python_prints_instructions_and_keeps_the_venv(checkout, tmp_path):
    (tmp_path / "bin/python3").unlink()
    (checkout / ".venv").mkdir()
    result = run_script(checkout)
    assert result.returncode == 1
    assert f"uv python install {VERSION}" in result.stderr
    assert (checkout / ".venv").exists()


def test_python_variable_may_be_relative_and_is_never_ignored(checkout):
    assert run_script(checkout, PYTHON="bin/python3").stdout == "started\n"
    result = run_script(checkout, PYTHON="python2")
    assert result.returncode == 1
    assert "PYTHON=python2 is not" in result.stderr


def test_apparmor_offer_runs_once_and_only_in_a_terminal(checkout):
    assert run_script(checkout).stdout == "started\n"
    controller, terminal = pty.openpty()
    outputs = [run_script(checkout, terminal=terminal).stdout for _ in range(2)]
    os.close(controller)
    os.close(terminal)
    assert outputs == ["offered\nstarted\n", "started\n"]
