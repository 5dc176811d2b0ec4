"""A banner that offers the AppArmor profile where AppArmor blocks the sandbox."""

import asyncio

from deskmate.errors import DeskmateError
from deskmate.execution.sandbox import apparmor
from deskmate.ui.widgets import Banner, make_button, spawn_task
from deskmate.ui.widgets.dialogs import ask_confirmation


class SandboxOffer(Banner):
    """Hidden until `detect_restriction` finds that AppArmor is the cause."""

    def __init__(self) -> None:
        install_button = make_button("Enable the sandbox…")
        super().__init__("", "info", install_button)
        self.install_button = install_button
        install_button.clicked.connect(lambda: spawn_task(self._offer_profile(), self))

    async def detect_restriction(self) -> None:
        if await asyncio.to_thread(apparmor.is_bubblewrap_blocked):
            self.set_message(apparmor.PROBLEM)

    async def _offer_profile(self) -> None:
        commands = apparmor.get_install_commands()
        question = "Install the profile?", apparmor.describe_installation(commands)
        if not await ask_confirmation(self.window(), *question, "Install", danger=True):
            return
        self.install_button.hide()
        self.set_message("Installing the AppArmor profile…")
        try:
            await asyncio.to_thread(apparmor.install_profile, commands, "pkexec")
        except DeskmateError as error:
            self.install_button.show()
            self.set_message(str(error), "danger")
        else:
            self.set_message("The profile is installed. Restart Deskmate to isolate code runs.", "success")
