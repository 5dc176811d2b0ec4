import io

import pytest

from deskmate.cli import main
from deskmate.errors import DeskmateError
from deskmate.execution.sandbox import apparmor
from tests.support.mock_apparmor import ubuntu

__all__ = ["ubuntu"]


@pytest.mark.parametrize(
    ("sysctl", "stderr", "expected"),
    [
        ("1", "bwrap: setting up uid map: Permission denied", True),
        ("1", "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", True),
        ("1", "bwrap: Creating new namespace failed: No space left on device", False),
        ("0", "bwrap: setting up uid map: Permission denied", False),
        (None, "bwrap: setting up uid map: Permission denied", False),
    ],
)
def test_detection_needs_the_sysctl_and_a_permission_error(ubuntu, sysctl, stderr, expected):
    (ubuntu.root / "sysctl").unlink()
    if sysctl:
        (ubuntu.root / "sysctl").write_text(sysctl)
    ubuntu.write_program("bwrap", f'echo "{stderr}" >&2; exit 1')
    assert apparmor.is_bubblewrap_blocked() == expected


@pytest.mark.parametrize(
    ("is_terminal", "answer", "expected"),
    [(True, "y\n", True), (True, "\n", False), (True, "", False), (False, "y\n", False)],
)
def test_doctor_installs_only_with_consent(
    ubuntu, fake_ollama, monkeypatch, capsys, is_terminal, answer, expected
):
    monkeypatch.setattr("deskmate.commands.terminal.is_interactive", lambda: is_terminal)
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    monkeypatch.setattr("deskmate.commands.terminal._discard_typeahead", lambda: None)  # needs a terminal
    assert main(["doctor"]) == (0 if expected else 1)
    assert (ubuntu.root / "elevated").exists() == (ubuntu.root / "installed").exists() == expected
    captured = capsys.readouterr()
    assert "apt-get install -y apparmor-profiles" in captured.err
    assert ("AppArmor blocks bubblewrap" in captured.out) != expected


def test_existing_profile_is_loaded_and_not_overwritten(ubuntu):
    (ubuntu.root / "installed").write_text("customized")
    apparmor.install_profile(apparmor.get_install_commands(), "sudo")
    assert (ubuntu.root / "installed").read_text() == "customized"
    assert (ubuntu.root / "loaded").read_text() == f"{ubuntu.root / 'installed'}\n"


@pytest.mark.parametrize("program", ["sudo", "apt-get", "apparmor_parser"])
def test_failed_command_is_reported_and_leaves_no_profile(ubuntu, program):
    ubuntu.write_program(program, "echo refused >&2; exit 1")
    with pytest.raises(DeskmateError, match="not installed: refused"):
        apparmor.install_profile(apparmor.get_install_commands(), "sudo")
    assert not (ubuntu.root / "installed").exists()


def test_bubblewrap_that_stays_blocked_is_reported(ubuntu):
    ubuntu.write_program("apparmor_parser", ":")
    with pytest.raises(DeskmateError, match="still blocked"):
        apparmor.install_profile(apparmor.get_install_commands(), "sudo")


def test_program_in_the_current_directory_never_runs_as_root(ubuntu, project_root, monkeypatch):
    for name in "bwrap", "sudo", "apt-get":
        (project_root / name).write_text(f'#!/bin/sh\necho >"{project_root}/executed"\n')
        (project_root / name).chmod(0o755)
    monkeypatch.chdir(project_root)
    monkeypatch.setenv("PATH", f"{project_root}:{ubuntu.root}")
    apparmor.install_profile(apparmor.get_install_commands(), "sudo")
    assert not (project_root / "executed").exists()
