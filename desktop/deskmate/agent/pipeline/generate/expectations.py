"""Updates the tests that assert a value which the request itself replaces."""

import asyncio
import re

from deskmate.agent.pipeline.localize import contains_word, read_sources
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.verify import VerificationResult, get_verifier
from deskmate.execution.testing.results import FileTexts

_TOKEN = re.compile(r"\w+(?:\.\d+)*|\S")
_MAX_ASSERTIONS = 10


async def update_expected_values(
    step: Step, texts: FileTexts, result: VerificationResult
) -> tuple[FileTexts, VerificationResult]:
    """Repeat the candidate's replacement of one token in each assertion that it breaks.

    This applies only if the new token is in the request, and only if all tests then pass.
    """
    sources = await asyncio.to_thread(read_sources, step.turn.workspace, texts)
    old = [token for source in sources for token in _TOKEN.findall(source.text)]
    new = [token for text in texts.values() for token in _TOKEN.findall(text or "")]
    replacements = {pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]}
    if len(old) != len(new) or len(replacements) != 1:
        return texts, result
    ((old_token, new_token),) = replacements
    verifier, updated = get_verifier(step.turn), dict(texts)
    for _ in range(_MAX_ASSERTIONS * contains_word(step.request, new_token)):
        report = await verifier.run_tests(updated, result.broken_tests)
        if report and not report.failures:
            if (updated_result := await verifier.verify(updated, example=step.example)).passed:
                return updated, updated_result
            break
        failure = report.failures[0] if report else None
        numbers = [line for path, line in failure.frames if path == failure.path] if failure else []
        if not failure or not numbers:
            break
        text = updated.get(failure.path) or await asyncio.to_thread(
            step.turn.workspace.read_text, failure.path
        )
        lines, row = text.split("\n"), numbers[-1] - 1
        if not contains_word(lines[row], old_token):
            break
        lines[row] = _TOKEN.sub(lambda token: new_token if token[0] == old_token else token[0], lines[row])
        updated[failure.path] = "\n".join(lines)
    return texts, result
