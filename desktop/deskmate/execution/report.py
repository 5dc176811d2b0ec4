"""Format the result of a run for the model."""

import re

from deskmate.execution.effects.classification import Effects
from deskmate.execution.mirror.planner import MirrorPlan
from deskmate.execution.process import ExitStatus
from deskmate.formatting import format_list

_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Network is unreachable|Could not resolve host|EAI_AGAIN"
    r"|ENETUNREACH|Unknown host|Name or service not known"
)
_DIRECT_RUN_HINT = (
    "That part did not reach the user's files: do not report it as done. It takes effect if the user"
    " chooses Run directly on the run's card."
)


def describe_hidden_paths(code: str, excerpt: str, plan: MirrorPlan) -> list[str]:
    """Return notes on the paths and repositories that were hidden from the run."""
    notes = []
    words = set(re.findall(r"[\w.-]+", f"{code} {excerpt}"))
    if named := sorted(path for path in plan.hidden if path.rpartition("/")[2] in words):
        notes.append(f"{format_list(named)} may hold secrets, so a run can neither see nor change it.")
    # A missing source or test file changes a result without any error.
    if by_content := sorted(path for path in plan.hidden_by_content if path not in named):
        notes.append(f"Hidden from the run, as a key or token is in it: {format_list(by_content, 3)}.")
    if plan.omitted:
        notes.append(f"Too large to copy, so only Run directly can use it: {format_list(plan.omitted)}.")
    for directory, reason in list(plan.hidden_repositories.items())[:3] if "git" in words else ():
        where = f" in {format_list([directory])}" if directory else ""
        notes.append(
            f"git does not work{where} in this run: its history {reason}. The user can run it directly."
        )
    return notes


def explain_sandbox_errors(excerpt: str, network: bool, plan: MirrorPlan) -> list[str]:
    """Return hints for errors that the sandbox caused, which the model would otherwise misattribute."""
    hints = []
    if not network and _NO_NETWORK.search(excerpt):
        hints.append("The sandbox has no network. The user can allow it for one run, or run this directly.")
    if "Read-only file system" in excerpt:
        also = f", and so is {format_list(plan.bound)}, which is too large to copy" if plan.bound else ""
        hints.append(f"Everything outside the project, the home folder and /tmp is read-only{also}.")
    if plan.overlaid and re.search("Device or resource busy|EBUSY|Failed to delete", excerpt):
        hints.append(f"A run can empty {format_list(plan.overlaid)}, but not remove the folder itself.")
    return hints


def format_report(status: ExitStatus, excerpt: str, effects: Effects, image_count: int, direct: bool) -> str:
    lines = [*effects.discarded, _DIRECT_RUN_HINT] if effects.discarded and not status.reason else []
    lines += [] if status.reason else [f"Exit code {status.exit_code}."]
    lines.append(f"Output:\n{excerpt}" if excerpt.strip() else "No output.")
    if effects.changed:
        lines.append(
            f"Changed{' on disk' if direct else ', pending review'}: {format_list(effects.changed, 10)}."
        )
    if effects.outputs:
        lines.append(f"Wrote ignored files, which later runs will see: {format_list(effects.outputs, 3)}.")
    if image_count:
        lines.append(f"The user is shown {'the image' if image_count == 1 else f'{image_count} images'}.")
    return "\n".join(lines + effects.notes + (effects.discarded if status.reason else []))
