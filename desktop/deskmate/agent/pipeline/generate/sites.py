"""The rewrite of one site of a bulk edit. What worked at an earlier site is tried first."""

import asyncio
import re
from collections.abc import Sequence

from deskmate.agent.pipeline.generate.rewrites import accept_rewrite, rewrite_region, validate_rewrite
from deskmate.agent.pipeline.localize import compile_word_pattern, remove_paths
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.prompts import choose_option, fence_code, get_profile, write_code
from deskmate.agent.pipeline.regions import CodeRegion
from deskmate.agent.pipeline.verify import get_verifier
from deskmate.agent.prompting.tokens import count_tokens
from deskmate.refactoring.scopes import get_operator, get_text
from deskmate.refactoring.text_edits import TextEdit, apply_text_edits
from deskmate.syntax.source_file import SourceFile

_MAX_SAMPLES = 3
_NO_WORD = "none"


class SiteRewriter:
    def __init__(self, step: Step, token: str) -> None:
        self._step, self._token = step, token
        self._pattern = compile_word_pattern(token)
        self._rewrites: dict[str, str] = {}  # code before and after
        self._words: dict[str, None] = {}  # replacements of the token alone, in the model's order

    async def rewrite(self, region: CodeRegion) -> SourceFile | None:
        """None if no rewrite passes verification."""
        step, profile, parts = self._step, get_profile(self._step.turn), self._pattern.split(region.text)
        step.failure = ""
        if result := await self.replace_token(region):
            return result
        code = self._rewrites.get(region.text)
        if code and await self._verify(result := region.merge_rewrite(code)):
            return result
        if await self._verify(replaced := await self._rewrite_operations(region)):
            return replaced
        samples = profile.temperatures[:_MAX_SAMPLES] if len(region.rows) <= profile.region_lines else ()
        for index, temperature in enumerate(samples):
            rewritten = await rewrite_region(step, region, temperature)
            if rewritten and len(rewritten.locations) == len(region.source.locations):
                stop = region.rows[-1] + 1 + len(rewritten.lines) - len(region.source.lines)
                code = CodeRegion(rewritten, rewritten.get_code_rows(range(region.rows[0], stop))).text
                if len(parts) == 2 and (
                    match := re.fullmatch(r"([\w$.]+)".join(map(re.escape, parts)), code)
                ):
                    self._words[match[1]] = None
                if await self._verify(rewritten):
                    self._rewrites[region.text] = code
                    return rewritten
            if index == 0 and self._words and len(parts) == 2 and (chosen := await self._choose_word(region)):
                return chosen
        return None

    async def replace_token(self, region: CodeRegion) -> SourceFile | None:
        """Try the words that replaced the token at other sites. No model request is made."""
        parts = self._pattern.split(region.text)
        for word in self._words if len(parts) == 2 else ():
            if await self._verify(result := region.merge_rewrite(word.join(parts))):
                return result
        return None

    async def _choose_word(self, region: CodeRegion) -> SourceFile | None:
        """A model repeats a word that fails, so it is offered the request's words that pass instead."""
        step, variants = self._step, dict[str, SourceFile]()
        failure, parts = step.failure, self._pattern.split(region.text)
        for word in dict.fromkeys(re.findall(r"[\w$]+", remove_paths(step.request))):
            variant = await asyncio.to_thread(accept_rewrite, region, word.join(parts))
            if variant and word not in self._words and await self._verify(variant):
                variants[word] = variant
        step.failure, options = failure, [*variants, _NO_WORD]
        problem = f"{next(iter(self._words))} is not possible here."
        choice = f"Which of {', '.join(options)} replaces {self._token}?"
        question = f"{region.markdown}\nRequest: {step.request}\n{problem} {choice}"
        word = await choose_option(step.turn, question, options) or _NO_WORD
        if word in variants:
            self._words[word] = None
        return variants.get(word)

    async def _rewrite_operations(self, region: CodeRegion) -> SourceFile | None:
        """For a binary operator, the model is shown only its expressions, so it cannot harm the rest."""
        step, source, edits = self._step, region.source, list[TextEdit]()
        for node in await asyncio.to_thread(lambda: source.nodes):
            is_operation = node.start_point.row in region.rows and get_operator(node) == self._token
            if is_operation and not (edits and node.start_byte < edits[-1].stop):
                if (code := get_text(node)) not in self._rewrites:
                    question = f"{fence_code(code, source.language)}\nRequest: {step.request}\nChanged code?"
                    max_tokens = 2 * count_tokens(code) + 20
                    self._rewrites[code] = await write_code(step.turn, question, source.language, max_tokens)
                edits.append(TextEdit(node.start_byte, node.end_byte, self._rewrites[code].removesuffix(";")))
        return await asyncio.to_thread(_replace_expressions, source, edits) if edits else None

    async def _verify(self, source: SourceFile | None) -> bool:
        if source is None:
            return False
        texts = await self._step.complete_imports({source.path: source.text})
        result = await get_verifier(self._step.turn).verify(texts)
        self._step.failure = result.failure
        return result.passed


def _replace_expressions(source: SourceFile, edits: Sequence[TextEdit]) -> SourceFile | None:
    """None unless each new text is one operand of the code around it, which precedence may prevent."""
    result, offset = SourceFile(source.path, apply_text_edits(source.text, edits)), 0
    spans = {(node.start_byte, node.end_byte) for node in result.nodes if "statement" not in node.type}
    for start, stop, text in edits:
        if not text or (start + offset, start + offset + len(text.encode())) not in spans:
            return None
        offset += len(text.encode()) - (stop - start)
    return validate_rewrite(source, result)
