"""Offer the AppArmor profile for bubblewrap in a terminal. `doctor` and packaging/run.sh call this."""

import sys

from deskmate.commands.terminal import confirm, print_status
from deskmate.errors import DeskmateError
from deskmate.execution.sandbox import apparmor


def offer_profile() -> bool:
    """Show the commands and run them if the user consents. Return whether bubblewrap now starts."""
    commands = apparmor.get_install_commands()
    print_status(f"{apparmor.PROBLEM}\n{apparmor.describe_installation(commands)}\n")
    if not confirm("Run these commands with sudo?"):
        print_status("Nothing was changed. `deskmate doctor` in a terminal offers this again.")
        return False
    try:
        apparmor.install_profile(commands, "sudo")
    except DeskmateError as error:
        print_status(str(error))
        return False
    print_status("The AppArmor profile is installed.")
    return True


if __name__ == "__main__" and apparmor.is_bubblewrap_blocked():
    try:
        offer_profile()
    except KeyboardInterrupt:
        sys.exit(130)
