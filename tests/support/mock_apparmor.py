"""A mock Ubuntu 24.04: PATH holds only mock programs, and every system path is a temporary file."""

import shutil
from types import SimpleNamespace

import pytest

from deskmate.execution.sandbox import apparmor


@pytest.fixture
def ubuntu(tmp_path, monkeypatch):
    root = tmp_path / "ubuntu"
    root.mkdir()

    def write_program(name, code):
        (root / name).write_text(f'#!/bin/sh\ncd "{root}"\n{code}\n')
        (root / name).chmod(0o755)

    write_program("bwrap", '[ -e loaded ] || { echo "setting up uid map: Permission denied" >&2; exit 1; }')
    write_program("apt-get", 'case "$*" in *apparmor-profiles*) echo profile >packaged; esac')
    write_program("apparmor_parser", '[ -e "$2" ] && echo "$2" >loaded')
    for name in "sudo", "pkexec":
        write_program(name, f'echo {name} >elevated; exec "$@"')
    (root / "install").symlink_to(shutil.which("install"))
    (root / "sysctl").write_text("1\n")
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.setattr(apparmor, "RESTRICTION_SYSCTL", root / "sysctl")
    monkeypatch.setattr(apparmor, "PACKAGED_PROFILE", root / "packaged")
    monkeypatch.setattr(apparmor, "INSTALLED_PROFILE", root / "installed")
    monkeypatch.setattr(apparmor, "SYSTEM_BWRAP", root / "bwrap")
    return SimpleNamespace(root=root, write_program=write_program)
