"""The critic, whose prompt contains only the request, the answer, the diff and the evidence."""

import asyncio
import re
from typing import Any

from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.prompting.tokens import TokenEstimator, truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.transcript.entries import Critique, Notice
from deskmate.changes.patch import format_patch
from deskmate.directories import RESOURCES
from deskmate.llm.errors import ModelError

_CRITIQUE_TOKENS = 300
_VERDICT = re.compile(r"(?:verdict:)?[\s*_`]*<OK>[\s*_`.!]*", re.IGNORECASE)
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s", re.MULTILINE)


def is_approval(critique: str) -> bool:
    """Return whether `<OK>` is alone on the last line, and is neither quoted nor preceded by a list."""
    before, _, last_line = critique.strip().rpartition("\n")
    return bool(_VERDICT.fullmatch(last_line)) and not (
        _LIST_ITEM.search(before) or before.rstrip().endswith(":") or "<OK>" in before
    )


async def request_critique(
    turn: Turn, resources: ProjectResources[Any], round_number: int, evidence: str
) -> bool:
    """Return whether the critic requests a revision. If the critic fails, the draft is the answer."""
    turn.report_step(f"Reflecting, round {round_number}")
    try:
        critic = await _create_critic(turn, resources)
        prompt = await asyncio.to_thread(_build_prompt, turn, evidence, critic.model.num_ctx // 4)
        reply = await critic.request_reply(
            prompt, max_tokens=_CRITIQUE_TOKENS, think=False, allow_truncation=True
        )
    except ModelError as error:
        await turn.record(Notice(f"The critic could not review this answer. {error}", "warning"))
        return False
    text = reply.text.strip()
    if not text:
        await turn.record(Notice("The critic gave no verdict.", "warning"))
        return False
    critique = Critique(round_number, text, is_approval(text), critic.model.info.name)
    await turn.conversation.record(critique, critic.take_requests())
    turn.feedback = "" if critique.approved else text
    return not critique.approved


async def _create_critic(turn: Turn, resources: ProjectResources[Any]) -> ModelClient:
    name = resources.project_settings.get("critic_model")
    if not name or name == turn.model.info.name:
        return ModelClient(turn.model, turn.client.estimator, turn.emit)
    return ModelClient(await resources.load_chat_model(name), TokenEstimator(), turn.emit)


def _build_prompt(turn: Turn, evidence: str, max_tokens: int) -> list[dict[str, str]]:
    changes = turn.workspace.revision.changes.values()
    visible = [c for c in changes if not any(map(turn.project.is_withheld, (c.path, c.source)))]
    parts = {
        "Request": truncate_middle(turn.request, max_tokens // 2),
        "Answer": truncate_middle(turn.final_answer or "", max_tokens),
        "Changes": truncate_middle(format_patch(visible).decode(errors="replace"), max_tokens),
        "Checks": evidence,
    }
    return [
        {"role": "system", "content": (RESOURCES / "prompts/critic.md").read_text(encoding="utf-8").strip()},
        {
            "role": "user",
            "content": "\n\n".join(f"{title}:\n{text}" for title, text in parts.items() if text),
        },
    ]
