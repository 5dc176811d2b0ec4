"""Detect AppArmor's user namespace restriction, and install Ubuntu's profile that exempts bubblewrap."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Literal

from deskmate.errors import DeskmateError
from deskmate.programs import find_program, get_trusted_directories

RESTRICTION_SYSCTL = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PACKAGED_PROFILE = Path("/usr/share/apparmor/extra-profiles/bwrap-userns-restrict")
INSTALLED_PROFILE = Path("/etc/apparmor.d/bwrap-userns-restrict")
SYSTEM_BWRAP = Path("/usr/bin/bwrap")  # the only executable that the profile attaches to

PROBLEM = "AppArmor blocks bubblewrap, so code runs are not isolated."
_PROBE_TIMEOUT_SECONDS = 20


def is_bubblewrap_blocked() -> bool:
    """Return whether the restriction is on and bubblewrap fails with a permission error. Blocks."""
    try:
        if RESTRICTION_SYSCTL.read_text().strip() != "1" or not (bwrap := find_program("bwrap")):
            return False
        result = subprocess.run(
            [bwrap, "--unshare-all", "--ro-bind", "/", "/", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.TimeoutExpired:
        return False
    # bubblewrap never sets a locale, so the texts of EACCES and EPERM are not translated.
    messages = b"Permission denied", b"Operation not permitted"
    return result.returncode != 0 and any(message in result.stderr for message in messages)


def get_install_commands() -> list[str]:
    """Return the shell commands that root must run. An existing profile is loaded, never overwritten."""
    is_installed = INSTALLED_PROFILE.exists()
    packages = [] if SYSTEM_BWRAP.exists() else ["bubblewrap"]
    if not (is_installed or PACKAGED_PROFILE.exists()):
        packages.append("apparmor-profiles")
    commands = [["apt-get", "update"], ["apt-get", "install", "-y", *packages]] if packages else []
    # Loaded before it is copied, so that a profile that does not parse is not left for the next boot.
    commands.append(["apparmor_parser", "-r", str(INSTALLED_PROFILE if is_installed else PACKAGED_PROFILE)])
    if not is_installed:
        commands.append(["install", "-m", "0644", str(PACKAGED_PROFILE), str(INSTALLED_PROFILE)])
    return [shlex.join(command) for command in commands]


def describe_installation(commands: list[str]) -> str:
    return (
        "Ubuntu's bwrap-userns-restrict profile lets bubblewrap create user namespaces, and denies "
        "capabilities to the programs that it starts. It applies to every user of bubblewrap on this "
        "computer; the restriction stays on for other programs. These commands install it, as root:\n\n"
        + "\n".join(commands)
    )


def install_profile(commands: list[str], elevation_program: Literal["sudo", "pkexec"]) -> None:
    """Run `commands` as root, then verify that bubblewrap starts. Needs the user's consent. Blocks."""
    if not (program := find_program(elevation_program)):
        raise DeskmateError(f"{elevation_program} is not installed. Run as root: {' && '.join(commands)}")
    result = subprocess.run(
        [program, "/bin/sh", "-c", " && ".join(commands)],
        # Without secure_path, sudo passes PATH on, and it may name a project's directory.
        env=os.environ | {"PATH": os.pathsep.join(get_trusted_directories())},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise DeskmateError(f"The AppArmor profile was not installed: {reason}")
    if is_bubblewrap_blocked():
        raise DeskmateError(
            f"The AppArmor profile is installed, but {find_program('bwrap')} is still blocked. "
            f"The profile applies only to {SYSTEM_BWRAP}, which must come first on PATH."
        )
