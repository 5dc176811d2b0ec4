"""The controls that approve or decline a code run. They never take the focus automatically."""

from PySide6.QtCore import QEvent, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from deskmate.execution.spec import RunOptions, RunPlan
from deskmate.ui.chat.cards.sandbox_offer import SandboxOffer
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import APPROVE_KEYS, DECLINE_KEYS, create_decision_button, create_menu_button
from deskmate.ui.widgets import (
    Banner,
    Handler,
    escape_tooltip,
    make_button,
    make_column,
    make_icon_button,
    make_row,
    spawn_task,
)
from deskmate.ui.widgets.dialogs import ask_confirmation
from deskmate.ui.widgets.row_list import is_escape_override

_DIRECT_RUN_WARNING = (
    "The code runs on your real folder, with no sandbox and with the network. It can read and change"
    " whatever you can. Its changes to the project show afterwards, and can be undone,"
    " except those to ignored files, secret files and git."
)
_NOT_ISOLATED = (
    "Not isolated. It runs on a copy of the project, but can reach your other files and the network."
)


async def confirm_direct_run(context: ChatContext, banner: Banner) -> bool:
    """Ask for confirmation. While changes are pending, report that in `banner` and return False."""
    has_pending = bool(context.conversation.workspace.revision)
    banner.set_message("Accept or reject the pending changes before a direct run." * has_pending, "warning")
    question = "Run without a sandbox?", _DIRECT_RUN_WARNING, "Run directly"
    return not has_pending and await ask_confirmation(banner.window(), *question, danger=True)


class _ReasonField(QLineEdit):
    def event(self, event: QEvent) -> bool:
        if is_escape_override(event):
            event.accept()
            self.hide()
            return True
        return super().event(event)


class RunControls(QWidget):
    approved = Signal(RunOptions)
    declined = Signal(str)
    edit_requested = Signal()

    def __init__(self, context: ChatContext, plan: RunPlan, decline_label: str) -> None:
        super().__init__()
        self._context, self._plan = context, plan
        self.run_button = create_decision_button(
            "Run", self.approve, APPROVE_KEYS, kind="primary", icon="play"
        )
        edit_button = make_button("Edit", self.edit_requested.emit)
        decline_button = create_decision_button(decline_label, self.decline, DECLINE_KEYS)
        self.network = QCheckBox("Allow the network")
        self.network.setToolTip(escape_tooltip("For this run only."))
        self.reason = _ReasonField(placeholderText="Why not? Enter declines.")
        self.reason.setAccessibleName("Reason")
        self.reason.returnPressed.connect(self.decline)
        reason_button = make_icon_button("chat", "Add a reason", self._ask_reason)
        self.error_banner = Banner("", "warning", make_button("Review", lambda: context.open_review.emit("")))
        self.sandbox_offer = SandboxOffer()
        more = create_menu_button("More ways to run", self._get_menu_items)
        warning = Banner("" if plan.isolated else _NOT_ISOLATED, "warning")
        banners = warning, self.sandbox_offer, self.error_banner
        buttons = make_row(self.run_button, edit_button, decline_button, reason_button, None, more)
        self.setLayout(make_column(*banners, self.network, self.reason, buttons))
        self.reason.hide()
        self.network.setVisible(plan.isolated)
        reason_button.setVisible(decline_label == "Decline")
        if not plan.isolated:
            spawn_task(self.sandbox_offer.detect_restriction(), self)

    def approve(self) -> None:
        self.approved.emit(RunOptions(network=self.network.isChecked()))

    def decline(self) -> None:
        self.declined.emit(self.reason.text().strip())

    def approve_always(self) -> None:
        self._context.conversation.auto_approve = True
        self.approve()

    async def run_directly(self) -> None:
        if await confirm_direct_run(self._context, self.error_banner):
            self.approved.emit(RunOptions(network=True, direct=True))

    def _ask_reason(self) -> None:
        self.reason.show()
        self.reason.setFocus()

    def _get_menu_items(self) -> dict[str, Handler]:
        items: dict[str, Handler] = {}
        if self._plan.isolated:
            items["Run, and auto-approve sandboxed runs in this session"] = self.approve_always
        return items | {"Run directly, without a sandbox…": self.run_directly}
