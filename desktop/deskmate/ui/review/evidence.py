"""The line that says how changes were verified, in the review and in the chat."""

from deskmate.agent.transcript.entries import Evidence
from deskmate.control_characters import escape_controls
from deskmate.ui.widgets.banners import Banner


class EvidenceBanner(Banner):
    def show_evidence(self, evidence: Evidence | None, is_stale: bool) -> None:
        if evidence is None:
            return self.set_message("Not tested.")
        text = escape_controls(evidence.text)
        if is_stale:
            return self.set_message(f"Stale: the changes have changed since. {text}", "warning")
        is_qualified = evidence.changed_tests or evidence.still_failing_tests
        tone = "warning" if is_qualified else "success" if evidence.tested else "info"
        return self.set_message(text, tone if evidence.passed else "danger")
